"""Blocks: the branches of an If, and the condition and body of a While."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evergraph.graph.operation import Operation
    from evergraph.graph.tensor import Tensor


class Block:
    """Ops that run together, when and as often as the op that owns them says.

    They live in the same Graph as all others, and use tensors of enclosing blocks directly.
    """

    def __init__(self, parent: "Block | None", is_loop: bool) -> None:
        self.parent = parent
        self.is_loop = is_loop
        self.owner: Operation | None = None
        self.ops: list[Operation] = []
        self.parameters: list[Tensor] = []
        self.results: list[Tensor] = []

    def import_tensor(self, tensor: "Tensor") -> "Tensor | None":
        """A stand-in for a tensor of a block out of sight. A gradient's block has one to give."""
        return self.parent.import_tensor(tensor) if self.parent else None

    def home_for(self, op_type: str, inputs: Sequence["Tensor"]) -> "Block | None":
        """Where an op that is asked for here gets built. A gradient's block sends some away."""
        return self

    def refuse_export(self, tensor: "Tensor") -> None:
        """Raises if a tensor made within it can have no value outside."""
        if self.is_loop:
            raise ValueError(
                f"Cannot use '{tensor.op.name}' here because '{tensor.op.name}' is in a while "
                "loop. Return it from the loop's body instead. It was built "
                f"at:\n{tensor.op.call_site}"
            )

    def captures(self) -> list["Tensor"]:
        """The outside tensors that its ops and results use."""
        used = [tensor for op in self.ops for tensor in op.inputs] + self.results
        return list(dict.fromkeys(t for t in used if not encloses(self, t.op.block)))


def encloses(outer: Block | None, inner: Block | None) -> bool:
    """Whether `inner` is `outer` or lies within it. None is the top level."""
    while inner is not outer and inner is not None:
        inner = inner.parent
    return inner is outer


def visible_from(block: Block | None, tensor: "Tensor") -> "Tensor":
    """`tensor`, or what stands for it, as an input to an op of `block`."""
    if encloses(tensor.op.block, block):
        return tensor
    stand_in = block.import_tensor(tensor) if block else None
    if stand_in is not None:
        return stand_in
    home = tensor.op.block
    while home is not None and not encloses(home, block):
        home.refuse_export(tensor)
        home = home.parent
    # TensorFlow lets a branch's value out, and fails only in a run that did not take the branch.
    return tensor
