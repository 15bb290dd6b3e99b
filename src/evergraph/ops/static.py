"""What is known of a tensor's value while the graph is built. Shape rules lean on this."""

import weakref
from typing import Any

import numpy as np

from evergraph.base import errors
from evergraph.graph import Effect, Operation, Tensor, TensorShape, is_tensor, unknown_shape
from evergraph.ops import kernels
from evergraph.ops.values import from_numpy, to_numpy

_MOST_ELEMENTS = 4096
_MOST_OPS = 256
_MOST_DEPTH = 16
_FED_OR_BOUND = {"Placeholder", "PlaceholderWithDefault", "BlockParameter"}
_known: "weakref.WeakKeyDictionary[Tensor, np.ndarray]" = weakref.WeakKeyDictionary()


def static_value(tensor: Tensor) -> Any:
    """The value as an array that must not be changed, or None if only a run can tell."""
    return _value(tensor, _MOST_DEPTH)


def constant_value(tensor: Any, partial: bool = False) -> Any:
    """`static_value` for builders: they go on to rely on it, so the tensor can no longer be fed."""
    if not isinstance(tensor, Tensor):
        return None if is_tensor(tensor) else tensor
    value = static_value(tensor)
    if value is None:
        items = static_ints(tensor) if partial and tensor.shape.rank == 1 else None
        return None if items is None else np.array(items, object)
    tensor.graph.prevent_feeding(tensor)
    return value.copy()[()] if value.ndim == 0 else value.copy()


def static_int(tensor: Tensor) -> int | None:
    """The value of an integer tensor of one element, such as an axis."""
    value = static_value(tensor)
    return None if value is None else int(value.item())


def static_ints(tensor: Tensor) -> list[Any] | None:
    """The elements of an integer vector or scalar, None for each unknown one.

    None in place of the list means that not even the length is known.
    """
    return _elements(tensor, _MOST_DEPTH)


def static_shape(tensor: Tensor) -> TensorShape:
    """The shape that an integer vector describes. -1 counts as unknown."""
    sizes = static_ints(tensor)
    return (
        unknown_shape() if sizes is None else TensorShape([None if n == -1 else n for n in sizes])
    )


def _direct_value(tensor: Tensor, depth: int) -> Any:
    op = tensor.op
    if op.type == "Const":
        return op.attrs["value"]
    known: Any = None
    if op.type == "Rank":
        known = op.inputs[0].shape.rank
    elif op.type == "Size":
        known = op.inputs[0].shape.num_elements()
    elif op.type in ("Shape", "ShapeN", "StridedSlice") and tensor.dtype.is_integer:
        items = _picked_sizes(tensor, depth) if tensor.shape.rank in (0, 1) else None
        if items is not None and None not in items:
            known = items if tensor.shape.rank else items[0]
    return _known.get(tensor) if known is None else np.array(known, tensor.dtype.as_numpy_dtype)


def _can_evaluate(op: Operation) -> bool:
    if op.definition.effect is not Effect.NONE or op.blocks or op.type in _FED_OR_BOUND:
        return False
    counts = [output.shape.num_elements() for output in op.outputs]
    small = all(count is not None and count <= _MOST_ELEMENTS for count in counts)
    return small and all(output.dtype.kind != "o" for output in op.outputs)


def _value(tensor: Tensor, depth: int) -> Any:
    values: dict[Tensor, Any] = {}
    pending = [tensor]
    for _ in range(_MOST_OPS):
        top = pending[-1]
        if (direct := _direct_value(top, depth)) is not None:
            values[top] = direct
        elif not _can_evaluate(top.op):
            return None
        elif missing := [each for each in top.op.inputs if each not in values]:
            pending.append(missing[0])
            continue
        elif not _evaluate(top.op, values):
            return None
        pending.pop()
        if not pending:
            return values[tensor]
    return None


def _evaluate(op: Operation, values: dict[Tensor, Any]) -> bool:
    try:
        results = kernels.bind(op, None)(*[from_numpy(values[t], t.dtype) for t in op.inputs])
    except (errors.OpError, RuntimeError, ValueError, IndexError):
        return False  # The run reports it, if the op is ever run.
    for output, value in zip(op.outputs, [results] if op.definition.has_one_output else results):
        values[output] = _known[output] = to_numpy(value)
    return True


def _picked_sizes(tensor: Tensor, depth: int) -> list[Any] | None:
    """The elements of a Shape, or of a plain slice of a partly known vector."""
    op = tensor.op
    if op.type != "StridedSlice":
        sizes = op.inputs[tensor.value_index].shape.sizes
        return None if sizes is None else list(sizes)
    attrs = op.attrs
    if (
        op.inputs[0].shape.rank != 1
        or attrs["ellipsis_mask"]
        or attrs["new_axis_mask"]
        or not depth
    ):
        return None
    items, *bounds = (_elements(each, depth - 1) for each in op.inputs)
    if items is None or any(each is None or len(each) != 1 or None in each for each in bounds):
        return None
    begin, end, stride = (each[0] for each in bounds if each)
    if attrs["shrink_axis_mask"]:
        return [items[begin]]
    return items[
        None if attrs["begin_mask"] else begin : None if attrs["end_mask"] else end : stride
    ]


def _elements(tensor: Tensor, depth: int) -> list[Any] | None:
    op = tensor.op
    items: list[Any] | None = None
    if op.type in ("Shape", "ShapeN", "StridedSlice") and tensor.shape.rank in (0, 1):
        items = _picked_sizes(tensor, depth)
    elif op.type in ("Pack", "ConcatV2") and tensor.shape.rank == 1 and depth:
        # What is packed into a vector is a scalar, even if its own rank is unknown.
        unknown = [None] if op.type == "Pack" else None
        parts = [_elements(each, depth - 1) for each in op.inputs[: op.attrs["N"]]]
        parts = [unknown if part is None else part for part in parts]
        if all(part is not None for part in parts):
            items = [item for part in parts for item in part or ()]
    elif op.type in ("Cast", "Identity") and op.inputs[0].dtype.is_integer and depth:
        items = _elements(op.inputs[0], depth - 1)
    elif op.type == "Unpack" and tensor.shape.rank == 0 and depth:
        whole = _elements(op.inputs[0], depth - 1)
        items = whole and [whole[tensor.value_index]]
    elif (value := _value(tensor, depth)) is not None:
        items = value.reshape(-1).tolist()
    if items is None and (count := tensor.shape.num_elements()) is not None:
        return [None] * count
    return items
