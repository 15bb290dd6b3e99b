"""The variable op, and whole-value writes to it."""

from collections.abc import Callable
from typing import Any

from evergraph.base import errors, releases
from evergraph.graph import (
    Effect,
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    attr,
    get_default_graph,
    has_dtype,
)
from evergraph.ops.state.cell import Cell
from evergraph.ops.values import Value

__all__ = ["assign", "assign_add", "assign_sub", "is_variable_initialized"]

# It has no kernel: the runtime puts the variable's Cell, or a read of it, where it is used.
VARIABLE = OpDef(
    "VariableV2() -> ref: &dtype",
    effect=Effect.STATE,
    shape=attr.SHAPE,
    dtype=attr.TYPE,
    container=attr.STRING(""),
    shared_name=attr.STRING(""),
)
VARIABLE.shape(lambda *, shape: shape)
VARIABLE.no_gradient()

IS_INITIALIZED = OpDef("IsVariableInitialized(ref: &dtype) -> bool", on_host=True)
IS_INITIALIZED.shape(lambda ref: [])
IS_INITIALIZED.kernel(lambda cell: cell.is_initialized)
IS_INITIALIZED.no_gradient()


def is_variable_initialized(variable: Any, name: str | None = None) -> Tensor:
    return IS_INITIALIZED(variable, name=name)


ASSIGN = OpDef(
    "Assign(ref: &T, value: T) -> &T", validate_shape=attr.BOOL(True), use_locking=attr.BOOL(True)
)
ASSIGN.no_gradient()


def mutable(ref: Any) -> Any:
    """`ref`, if it is something that can be assigned to."""
    is_plain = isinstance(ref, Tensor) and not ref.dtype.is_ref
    if is_plain and not releases.ASSIGN_TO_TENSOR_IS_TYPE_ERROR.meant:
        raise AttributeError(
            f"'Tensor' object has no attribute 'assign': {ref.name} is a computed value, and only "
            "a variable can be assigned to. Note that `v += 1` rebinds v to such a value."
        )
    return ref


def assign(
    ref: Any,
    value: TensorLike,
    validate_shape: Any = None,
    use_locking: Any = None,
    name: str | None = None,
) -> Tensor:
    """An op that sets the variable when it is run, and gives the new value."""
    if isinstance(ref, Tensor) and hasattr(ref, "assign"):  # A slice of a variable.
        return ref.assign(value, name=name)
    ref = mutable(ref)
    if has_dtype(ref) and not ref.dtype.is_ref and not ref.shape.is_fully_defined():
        # A resource variable takes any value that its declared shape allows.
        written = ASSIGN(ref, value, validate_shape=False, use_locking=use_locking, name=name)
        written.set_shape(ref.shape)
        return written
    return ASSIGN(ref, value, validate_shape=validate_shape, use_locking=use_locking, name=name)


def _same_shape(ref: Tensor, value: Tensor) -> TensorShape:
    if ref.shape and value.shape and ref.shape.rank != value.shape.rank:
        raise ValueError(
            f"Shapes must be equal rank, but are {ref.shape.rank} and {value.shape.rank}"
        )
    if not ref.shape.is_compatible_with(value.shape):
        raise ValueError(f"Dimensions must be equal. Shapes are {ref.shape} and {value.shape}")
    return ref.shape.merge_with(value.shape)


@ASSIGN.shape
def _(ref: Tensor, value: Tensor, *, validate_shape: bool) -> TensorShape:
    return _same_shape(ref, value) if validate_shape else value.shape


@ASSIGN.kernel
def _(cell: Cell, value: Any, *, op: Operation, validate_shape: bool) -> None:
    held = TensorShape(tuple(cell.value.shape)) if cell.is_initialized else op.inputs[0].shape
    if validate_shape and not held.is_compatible_with(given := TensorShape(tuple(value.shape))):
        raise errors.InvalidArgumentError.of(
            "Assign requires shapes of both tensors to match. "
            f"lhs shape= {held.bracketed()} rhs shape= {given.bracketed()}"
        )
    cell.assign(value)


def _define_accumulation(op_type: str, update: Callable[[Value, Value], Any]) -> OpDef:
    definition = OpDef(
        f"{op_type}(ref: &T, value: T) -> &T", T=attr.NUMERIC, use_locking=attr.BOOL(False)
    )
    definition.shape(_same_shape)
    definition.no_gradient()

    @definition.kernel
    def _(cell: Cell, value: Value) -> None:
        if cell.current().shape != value.shape:
            raise errors.InvalidArgumentError.of("Parameters and update must be the same size")
        update(cell.writable(), value)

    return definition


ASSIGN_ADD = _define_accumulation("AssignAdd", Value.add_)
ASSIGN_SUB = _define_accumulation("AssignSub", Value.sub_)


def _own_share(ref: Any, value: Any) -> tuple[Any, Any]:
    replica = get_default_graph().state.replica
    return mutable(ref), replica.share_of(ref, value) if replica else value


def assign_add(
    ref: Any, value: TensorLike, use_locking: Any = None, name: str | None = None
) -> Tensor:
    """An op that adds to the variable when it is run, and gives the new value."""
    return ASSIGN_ADD(*_own_share(ref, value), use_locking=use_locking, name=name)


def assign_sub(
    ref: Any, value: TensorLike, use_locking: Any = None, name: str | None = None
) -> Tensor:
    return ASSIGN_SUB(*_own_share(ref, value), use_locking=use_locking, name=name)


def variable_op(
    shape: Any, dtype: Any, name: str = "Variable", set_shape: bool = True, container: str = "",
    shared_name: str = "",
) -> Tensor:  # fmt: skip
    """A bare variable, with no initializer and in no collection."""
    shape = TensorShape(shape if set_shape else None)
    return VARIABLE(
        shape=shape, dtype=dtype, container=container, shared_name=shared_name, name=name
    )
