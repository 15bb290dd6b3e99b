"""Conditional accumulators: they sum the gradients that are not stale, until enough are taken."""

import collections
import threading
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.base.threads import Condition
from evergraph.graph import (
    Effect,
    IndexedSlices,
    OpDef,
    Operation,
    Tensor,
    TensorShape,
    attr,
    convert_to_tensor,
)
from evergraph.ops.context import Context
from evergraph.ops.values import Value

__all__ = ["ConditionalAccumulator", "ConditionalAccumulatorBase", "SparseConditionalAccumulator"]

_invalid = errors.InvalidArgumentError.of


def _define(signature: str, effect: Effect = Effect.STATE, **attrs: Any) -> OpDef:
    definition = OpDef(signature, effect=effect, **attrs)
    definition.no_gradient()
    return definition


DENSE, SPARSE = (
    _define(
        f"{kind}ConditionalAccumulator() -> resource",
        dtype=attr.TYPE,
        shape=attr.SHAPE,
        container=attr.STRING(""),
        shared_name=attr.STRING(""),
        reduction_type=attr.STRING("MEAN"),
    )
    for kind in ("", "Sparse")
)
APPLY = _define("AccumulatorApplyGradient(handle: resource, #local_step: int64, gradient: dtype)")
APPLY_SPARSE = _define(
    "SparseAccumulatorApplyGradient(handle: resource, #local_step: int64, gradient_indices: int64, "
    "gradient_values: dtype, #gradient_shape: int64)",
    has_known_shape=attr.BOOL,
)
TAKE = _define(
    "AccumulatorTakeGradient(handle: resource, #num_required: int32) -> dtype", Effect.WAITS
)
TAKE_SPARSE = _define(
    "SparseAccumulatorTakeGradient(handle: resource, #num_required: int32) "
    "-> indices: int64, values: dtype, shape: int64",
    Effect.WAITS,
)
COUNT = _define("AccumulatorNumAccumulated(handle: resource) -> int32")
SET_STEP = _define("AccumulatorSetGlobalStep(handle: resource, #new_global_step: int64)")

for _each in (DENSE, SPARSE, COUNT):
    _each.shape(lambda *inputs: [])
TAKE_SPARSE.shape(lambda handle, count: [[None], None, [None]])


class _Accumulator:
    def __init__(self, op: Operation) -> None:
        self.op = op
        self.dtype, self.shape = op.attrs["dtype"], op.attrs["shape"]
        self.averages = op.attrs["reduction_type"] == "MEAN"
        self.changed = Condition()
        self.step = self.count = 0
        self.held: list[Any] = []

    def is_fresh(self, local_step: Any) -> bool:
        if not isinstance(local_step, int):
            raise _invalid(f"Argument local_step must be scalar, but is {local_step}")
        return local_step >= self.step

    def check_type(self, dtype: dtypes.DType) -> None:
        if dtype is not self.dtype:
            raise _invalid(f"Signature mismatch: {self.op.name} holds {self.dtype}, not {dtype}")

    def added(self) -> None:
        self.count += 1
        self.changed.notify_all()

    def take(self, context: Context, required: Any) -> tuple[list[Any], int]:
        if not isinstance(required, int) or required <= 0:
            raise _invalid(f"Argument num_required must be positive, but was {required}")
        stopped = self.stop_flag(context)
        with self.changed:
            context.wait(self.changed, lambda: self.count >= required or stopped.is_set())
            if stopped.is_set():
                raise errors.CancelledError.of("TakeGrad operation was cancelled")
            taken, self.held, self.count = (self.held, self.count), [], 0
            self.step += 1
            return taken

    def stop_flag(self, context: Context) -> threading.Event:
        return context.private(self.op, threading.Event)


@DENSE.kernel
@SPARSE.kernel
def _(*, op: Operation, context: Context, shared_name: str) -> _Accumulator:
    found = context.resource(op, lambda: _Accumulator(op))
    if found.dtype is not op.attrs["dtype"] or not found.shape.is_compatible_with(
        op.attrs["shape"]
    ):
        raise _invalid(
            f"Shared accumulator '{shared_name}' holds {found.dtype.name} of shape {found.shape}, "
            f"but this graph declares {op.attrs['dtype'].name} of shape {op.attrs['shape']}."
        )
    return found


def _check_shape(expected: TensorShape, shape: Any) -> None:
    if not expected.is_compatible_with(given := TensorShape(tuple(shape))):
        raise _invalid(f"Shape mismatch: expected {expected.bracketed()}, got {given.bracketed()}")


def _check_leading(expected: Any, shape: Any, what: str, first: int) -> None:
    if len(shape) < len(expected):
        raise _invalid(
            f"Shape mismatch: expected {what} rank at least {len(expected)}, got {len(shape)}"
        )
    for axis in range(first, len(expected)):
        if expected[axis] not in (None, shape[axis]):
            raise _invalid(
                f"Shape mismatch: expected {what} dim {axis} to be {expected[axis]}, "
                f"got {shape[axis]}"
            )


@APPLY.kernel
def _(store: _Accumulator, local_step: int, gradient: Value, *, dtype: dtypes.DType) -> tuple:
    store.check_type(dtype)
    with store.changed:
        if store.is_fresh(local_step):
            if store.held:
                _check_shape(TensorShape(tuple(store.held[0].shape)), gradient.shape)
                store.held[0].add_(gradient)
            else:
                _check_shape(store.shape, gradient.shape)
                store.held = [gradient.clone(memory_format=torch.contiguous_format)]
            store.added()
    return ()


@TAKE.kernel
def _(store: _Accumulator, required: int, *, context: Context, dtype: dtypes.DType) -> Value:
    store.check_type(dtype)
    (total,), count = store.take(context, required)
    return total.div_(count) if store.averages else total


def _summed_rows(indices: Value, values: Value) -> tuple[Value, Value, Value]:
    """The distinct indices, the sum of each one's rows, and how many rows that was."""
    rows, places, counts = indices.unique(return_inverse=True, return_counts=True)
    return (
        rows,
        values.new_zeros(len(rows), *values.shape[1:]).index_add_(0, places, values),
        counts,
    )


@APPLY_SPARSE.kernel
def _(
    store: _Accumulator,
    local_step: int,
    indices: Value,
    values: Value,
    shape: list[int],
    *,
    dtype: dtypes.DType,
    has_known_shape: bool,
) -> tuple:
    store.check_type(dtype)
    if indices.ndim != 1:
        raise _invalid(f"Input indices should be vector but received shape: {list(indices.shape)}")
    if not values.ndim:
        raise _invalid("Values cannot be 0-dimensional.")
    if len(values) != len(indices):
        raise _invalid(f"Expected {len(indices)} non-empty input values, got {len(values)}")
    # The accumulator's shape binds only as many leading axes as it has.
    bound = store.shape.sizes or ()
    if has_known_shape:
        _check_leading(bound, shape, "shape", 0)
    _check_leading(bound, values.shape, "values", 1)
    limit = store.shape.sizes[0] if store.shape.sizes else None
    if limit is not None and len(indices) and (index := int(indices.max())) >= limit:
        raise _invalid(
            f"Shape mismatch: index of slice exceeded limits of shape: {index} is not below {limit}"
        )
    gradient = _summed_rows(indices, values)[:2]
    with store.changed:
        if store.is_fresh(local_step):
            for _, earlier in store.held[:1]:
                if earlier.ndim != values.ndim:
                    raise _invalid(
                        f"Shape mismatch: expected values rank {earlier.ndim}, got {values.ndim}"
                    )
                _check_leading(earlier.shape, values.shape, "values", 1)
            store.held.append(gradient)
            store.added()
    return ()


@TAKE_SPARSE.kernel
def _(store: _Accumulator, required: int, *, context: Context, dtype: dtypes.DType) -> tuple:
    """A row's mean is over the gradients that had that row."""
    store.check_type(dtype)
    gradients, _ = store.take(context, required)
    rows, sums, counts = _summed_rows(*map(torch.cat, zip(*gradients)))
    if store.averages:
        sums /= counts.view(-1, *[1] * (sums.ndim - 1))
    length = store.shape.sizes[0] if store.shape.sizes else None
    return rows, sums, torch.tensor([-1 if length is None else length, *sums.shape[1:]])


@COUNT.kernel
def _(store: _Accumulator, *, op: Operation, context: Context) -> Value:
    with store.changed:
        if op.attrs.get("_stops_takes"):
            store.stop_flag(context).set()
            store.changed.notify_all()
        return torch.tensor(
            store.step if op.attrs.get("_gives_step") else store.count, dtype=torch.int32
        )


@SET_STEP.kernel
def _(store: _Accumulator, step: int) -> tuple:
    with store.changed:
        store.is_fresh(step)
        store.step = step
    return ()


def _as_int64(value: Any) -> Tensor:
    return ops.cast(value, dtypes.int64)


class ConditionalAccumulatorBase:
    def __init__(self, dtype: Any, shape: Any, accumulator_ref: Tensor) -> None:
        self._dtype = dtypes.as_dtype(dtype).base_dtype
        self._shape = TensorShape(shape)
        self._accumulator_ref = accumulator_ref

    accumulator_ref = property(lambda self: self._accumulator_ref)
    dtype = property(lambda self: self._dtype)
    name = property(lambda self: self._accumulator_ref.op.name.split("/")[-1])

    def num_accumulated(self, name: str | None = None) -> Tensor:
        return COUNT(self._accumulator_ref, name=name or f"{self.name}_NumAccumulated")

    def set_global_step(self, new_global_step: Any, name: str | None = None) -> Operation:
        return SET_STEP(self._accumulator_ref, _as_int64(new_global_step), name=name)

    def _step(self) -> Tensor:
        """The step below which gradients are dropped as stale."""
        return COUNT(self._accumulator_ref, _gives_step=True, name="step")

    def _stop_takes(self) -> Tensor:
        """Cancels the takes of the session that runs it, now and later, so that it can close."""
        return COUNT(self._accumulator_ref, _stops_takes=True, name="stop_takes")


def _open(kind: OpDef, dtype: Any, shape: Any, shared_name: Any, name: str, reduction: str) -> Any:
    if reduction not in ("MEAN", "SUM"):
        raise ValueError(
            f"Attr 'reduction_type' of '{kind.type}' Op passed string '{reduction}' not in: "
            '"MEAN", "SUM".'
        )
    dtype = dtypes.as_dtype(dtype).base_dtype
    if not dtype.is_floating:
        raise TypeError(f"An accumulator averages floating-point gradients, not {dtype.name}.")
    shape = TensorShape(shape)
    return kind(
        dtype=dtype, shape=shape, shared_name=shared_name, reduction_type=reduction, name=name
    )


class ConditionalAccumulator(ConditionalAccumulatorBase):
    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        super().__init__(
            dtype, shape, _open(DENSE, dtype, shape, shared_name, name, reduction_type)
        )

    def apply_grad(self, grad: Any, local_step: Any = 0, name: str | None = None) -> Operation:
        grad = convert_to_tensor(grad, self._dtype)
        grad.shape.assert_is_compatible_with(self._shape)
        return APPLY(self._accumulator_ref, _as_int64(local_step), grad, name=name)

    def take_grad(self, num_required: Any, name: str | None = None) -> Tensor:
        average = TAKE(self._accumulator_ref, num_required, dtype=self._dtype, name=name)
        average.set_shape(self._shape)
        return average


_SparseGradient = collections.namedtuple("_SparseGradient", ["indices", "values", "shape"])


class SparseConditionalAccumulator(ConditionalAccumulatorBase):
    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "sparse_conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        handle = _open(SPARSE, dtype, shape, shared_name, name, reduction_type)
        super().__init__(dtype, shape, handle)

    def apply_grad(
        self,
        grad_indices: Any,
        grad_values: Any,
        grad_shape: Any = None,
        local_step: Any = 0,
        name: str | None = None,
    ) -> Operation:
        return APPLY_SPARSE(
            self._accumulator_ref,
            _as_int64(local_step),
            _as_int64(grad_indices),
            convert_to_tensor(grad_values, self._dtype),
            _as_int64([] if grad_shape is None else grad_shape),
            has_known_shape=grad_shape is not None,
            name=name,
        )

    def apply_indexed_slices_grad(
        self, grad: Any, local_step: Any = 0, name: str | None = None
    ) -> Operation:
        return self.apply_grad(grad.indices, grad.values, grad.dense_shape, local_step, name)

    def take_grad(self, num_required: Any, name: str | None = None) -> Any:
        parts = TAKE_SPARSE(self._accumulator_ref, num_required, dtype=self._dtype, name=name)
        if self._shape.sizes:
            parts[1].set_shape([None, *self._shape.sizes[1:]])
        return _SparseGradient(*parts)

    def take_indexed_slices_grad(self, num_required: Any, name: str | None = None) -> IndexedSlices:
        indices, values, shape = self.take_grad(num_required, name)
        return IndexedSlices(values, indices, shape)
