"""TensorFlow's own stacks and TensorArrays, which only imported graphs hold.

They are objects that ops change in place. A float, the flow, orders those ops and carries
gradients: the gradient of an array is a second array, found through the first.
"""

from typing import Any

import torch

from evergraph.base import errors
from evergraph.base.dtypes import DType
from evergraph.graph import (
    Effect,
    OpDef,
    Operation,
    Tensor,
    TensorShape,
    attr,
    get_name_scope,
)
from evergraph.ops.control import lists
from evergraph.ops.control.list_value import TensorList

_invalid = errors.InvalidArgumentError.of


def _stateful(signature: str, **attrs: Any) -> OpDef:
    definition = OpDef(signature, effect=Effect.STATE, **attrs)
    definition.no_gradient()
    return definition


class _Stack:
    def __init__(self) -> None:
        self.items: list[Any] = []


STACK = _stateful(
    "StackV2(max_size: int32) -> resource", elem_type=attr.TYPE, stack_name=attr.STRING("")
)
STACK.kernel(lambda max_size: _Stack())
PUSH = _stateful("StackPushV2(handle: resource, elem: T) -> T", swap_memory=attr.BOOL(False))
PUSH.shape(lambda stack, item: item.shape)
POP = _stateful("StackPopV2(handle: resource) -> elem_type")
_stateful("StackCloseV2(handle: resource)").kernel(lambda stack: ())


@PUSH.kernel
def _(stack: _Stack, item: Any) -> Any:
    stack.items.append(item)
    return item


@POP.kernel
def _(stack: _Stack) -> Any:
    if not stack.items:
        raise _invalid("Stack is empty when calling Pop().")
    return stack.items.pop()


@POP.gradient
def _(op: Operation, grad: Tensor) -> None:
    raise TypeError(
        "Second-order gradient for while loops not supported where TensorFlow built the first."
    )


class _Array:
    """With `primal`, it holds that array's gradient: writes add up, and the rest reads as zero."""

    def __init__(
        self, size: int, grows: bool, shape: TensorShape, primal: "_Array | None" = None
    ) -> None:
        self.items = TensorList(size)
        self.grows = grows
        self.shape = shape
        self.primal = primal
        self.gradients: dict[str, TensorList] = {}
        self.source = ""

    def __len__(self) -> int:
        return len(self.items if self.primal is None else self.primal)

    def contents(self) -> TensorList:
        if self.primal is None:
            return self.items
        return self.primal.gradients.get(self.source, TensorList()).resized(len(self))

    def sizes(self, index: int, hint: TensorShape | None = None) -> Any:
        """The shape that an element has, written or not, as the list kernels take it."""
        if self.primal is not None:
            return self.primal.sizes(index, hint)
        if (item := self.items.get(index)) is not None:
            return list(item.shape)
        shape = self.shape.merge_with(hint)
        return -1 if shape.sizes is None else [-1 if n is None else n for n in shape.sizes]

    def write(self, items: dict[int, Any]) -> None:
        for index in items:
            if index < 0 or (index >= len(self) and not self.grows):
                raise _invalid(
                    f"Tried to write to index {index} but array is not resizeable and size is: "
                    f"{len(self)}"
                )
            if self.primal is None and self.items.get(index) is not None:
                raise _invalid(
                    f"Could not write to TensorArray index {index} because it has already been "
                    "written to."
                )
        if self.primal is None:
            self.items = self.items.with_items(items)
        else:
            self.primal.gradients[self.source] = self.contents() + TensorList().with_items(items)

    def gather(self, indices: Any, hint: TensorShape | None, dtype: DType) -> Any:
        contents = self.contents()
        for index in indices:
            lists.check_read(contents, index)
        return lists.stacked(
            contents, indices, self.sizes(indices[0] if indices else 0, hint), dtype
        )


def _flow() -> torch.Tensor:
    return torch.zeros((), dtype=torch.float32)


ARRAY = _stateful(
    "TensorArrayV3(#size: int32) -> handle: resource, flow: float32",
    dtype=attr.TYPE,
    element_shape=attr.SHAPE(None),
    dynamic_size=attr.BOOL(False),
    clear_after_read=attr.BOOL(True),
    identical_element_shapes=attr.BOOL(False),
    tensor_array_name=attr.STRING(""),
)
GRADIENT = _stateful(
    "TensorArrayGradV3(handle: resource, flow_in: float32)"
    " -> grad_handle: resource, flow_out: float32",
    source=attr.STRING,
)
SIZE = _stateful("TensorArraySizeV3(handle: resource, flow_in: float32) -> int32")
READ = _stateful("TensorArrayReadV3(handle: resource, #index: int32, flow_in: float32) -> dtype")
GATHER = _stateful(
    "TensorArrayGatherV3(handle: resource, #indices: int32, flow_in: float32) -> dtype",
    element_shape=attr.SHAPE(None),
)
CONCAT = _stateful(
    "TensorArrayConcatV3(handle: resource, flow_in: float32) -> value: dtype, lengths: int64",
    element_shape_except0=attr.SHAPE(None),
)
WRITE = _stateful(
    "TensorArrayWriteV3(handle: resource, #index: int32, value: T, flow_in: float32) -> float32"
)
SCATTER = _stateful(
    "TensorArrayScatterV3(handle: resource, #indices: int32, value: T, flow_in: float32) -> float32"
)
SPLIT = _stateful(
    "TensorArraySplitV3(handle: resource, value: T, #lengths: int64, flow_in: float32) -> float32"
)
_stateful("TensorArrayCloseV3(handle: resource)").kernel(lambda array: ())

for _definition in (ARRAY, GRADIENT):
    _definition.shape(lambda *inputs: [None, []])
for _definition in (SIZE, WRITE, SCATTER, SPLIT):
    _definition.shape(lambda *inputs: [])
GATHER.shape(lambda array, indices, flow, *, element_shape: indices.shape[:1] + element_shape)
SIZE.kernel(lambda array, flow: torch.tensor(len(array), dtype=torch.int32, device="cpu"))


@ARRAY.kernel
def _(size: int, *, dynamic_size: bool, element_shape: TensorShape) -> tuple[_Array, Any]:
    if size < 0:
        raise _invalid("Size should be >= 0.")
    return _Array(size, dynamic_size, element_shape), _flow()


@GRADIENT.kernel
def _(array: _Array, flow: Any, *, source: str) -> tuple[_Array, Any]:
    # The primal keeps the contents and not this view of them, so the two form no cycle.
    view = _Array(0, False, array.shape, array)
    if array.primal is not None:
        view.primal, source = array.primal, f"{array.source}@{source}"
    view.source = source
    return view, flow


@READ.kernel
def _(array: _Array, index: int, flow: Any, *, dtype: DType) -> Any:
    return lists.item_at(array.contents(), index, array.sizes(index), dtype)


@GATHER.kernel
def _(array: _Array, indices: Any, flow: Any, *, element_shape: TensorShape, dtype: DType) -> Any:
    return array.gather(indices, element_shape, dtype)


@CONCAT.kernel
def _(array: _Array, flow: Any, *, element_shape_except0: TensorShape, dtype: DType) -> Any:
    hint = [None] + element_shape_except0
    contents = array.contents()
    rows = [lists.item_at(contents, i, array.sizes(i, hint), dtype) for i in range(len(array))]
    return lists.joined(TensorList.of(rows), array.sizes(0, hint), [], dtype)


@WRITE.kernel
def _(array: _Array, index: int, value: Any, flow: Any) -> Any:
    array.write({index: value})
    return flow


@SCATTER.kernel
def _(array: _Array, indices: list[int], value: Any, flow: Any) -> Any:
    for index, row in zip(indices, lists.rows_of(value), strict=True):
        array.write({index: row})
    return flow


@SPLIT.kernel
def _(array: _Array, value: Any, lengths: list[int], flow: Any) -> Any:
    array.write(dict(enumerate(lists.pieces_of(value, lengths))))
    return flow


def _gradient_array(op: Operation, flow: Tensor) -> tuple[Tensor, Tensor]:
    """Each call of tf.gradients has arrays of its own, told apart by its name scope."""
    parts = get_name_scope().split("/")
    calls = [index for index, part in enumerate(parts) if part.startswith("gradients")]
    source = "/".join(parts[: calls[0] + 1] if calls else parts[:1])
    return GRADIENT(op.inputs[0], flow, source=source)


@READ.gradient
def _(op: Operation, grad: Any) -> list[Tensor | None]:
    array, flow = _gradient_array(op, op.inputs[2])
    return [None, None, WRITE(array, op.inputs[1], grad, flow)]


@GATHER.gradient
def _(op: Operation, grad: Any) -> list[Tensor | None]:
    array, flow = _gradient_array(op, op.inputs[2])
    return [None, None, SCATTER(array, op.inputs[1], grad, flow)]


@CONCAT.gradient
def _(op: Operation, grad: Any, _: Any) -> list[Tensor | None]:
    array, flow = _gradient_array(op, op.inputs[1])
    return [None, SPLIT(array, grad, op.outputs[1], flow)]


def _written_gradient(op: Operation, grad: Tensor) -> tuple[Tensor, Tensor]:
    # The write must have happened, for the element's shape, even if nothing else needs it.
    return _gradient_array(op, grad + op.outputs[0])


@WRITE.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    array, flow = _written_gradient(op, grad)
    return [None, None, READ(array, op.inputs[1], flow, dtype=op.attrs["T"]), grad]


@SCATTER.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    array, flow = _written_gradient(op, grad)
    return [None, None, GATHER(array, op.inputs[1], flow, dtype=op.attrs["T"]), grad]


@SPLIT.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    array, flow = _written_gradient(op, grad)
    return [None, CONCAT(array, flow, dtype=op.attrs["T"])[0], None, grad]


GRADIENT.gradient(lambda op, _, grad: [None, grad])
