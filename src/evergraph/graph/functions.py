"""Function: a block that a kernel calls, such as the one that `Dataset.map` applies."""

from evergraph.graph.blocks import Block
from evergraph.graph.tensor import Tensor


class Function(Block):
    """No op owns it: an op holds it as an attribute, and takes `captured` among its inputs.

    A call takes a value for each parameter, and then one for each captured tensor.
    """

    def __init__(self, name: str, parent: Block | None) -> None:
        super().__init__(parent, is_loop=False)
        self.name = name
        self.captured: list[Tensor] = []

    @property
    def sees_variables(self) -> bool:
        return any(each.dtype.is_ref or "_alias" in each.op.attrs for each in self.captured)

    def refuse_export(self, tensor: Tensor) -> None:
        raise ValueError(
            f"Cannot use '{tensor.op.name}' here because it belongs to a function of an input "
            "pipeline. Return it from that function, and take it from the iterator. It was built "
            f"at:\n{tensor.op.call_site}"
        )


class Factory(Function):
    """A function of nothing, whose results are tensors of the graph around it."""
