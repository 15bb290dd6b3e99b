"""Slots: the variables that an optimizer or an average keeps beside another variable."""

import contextlib
from typing import Any

from evergraph import ops
from evergraph.base import releases
from evergraph.graph import TensorShape, convert_to_tensor, name_scope
from evergraph.variables import SaveSliceInfo, Variable, get_variable, variable_scope
from evergraph.variables.scopes import get_variable_scope, unique_scope_name
from evergraph.variables.state import variable_store


def is_blocked_by_reuse(name: str) -> bool:
    """Whether a leaked `reuse_variables()`, which is forgiven, keeps `name` from being made."""
    scope = get_variable_scope()
    is_missing = scope.full_name(name) not in variable_store().shared
    return scope.effective_reuse is True and is_missing and releases.SLOTS_UNDER_REUSE.accepted


def _make(primary: Any, name: str, initializer: Any, shape: Any, dtype: Any, known: bool) -> Any:
    label = f"{primary.op.name}/{name}"
    is_resource = isinstance(primary, Variable) and not primary.dtype.is_ref
    options: dict[str, Any] = {
        "trainable": False,
        "validate_shape": known,
        "use_resource": is_resource,
    }
    if releases.SLOTS_ARE_PLAIN_VARIABLES.meant or is_blocked_by_reuse(
        unique_scope_name(label) + "/"
    ):
        with name_scope(label) as exact:
            source = initializer if shape is None else lambda: initializer(shape.as_list(), dtype)
            return Variable(source, name=exact, **options)
    with variable_scope(None, label) as scope:
        scope.set_partitioner(None)
        return get_variable("", shape, dtype, initializer, **options)


def _create(
    primary: Any, name: str, colocate: bool, initializer: Any, shape: Any = None, dtype: Any = None
) -> Variable:
    if shape is None:
        initializer = convert_to_tensor(initializer)
        dtype = initializer.dtype.base_dtype
    known = (initializer.shape if shape is None else shape).is_fully_defined()
    with (
        primary.graph.as_default(),
        primary.graph.colocate_vars_with(primary) if colocate else contextlib.nullcontext(),
    ):
        slot = _make(primary, name, initializer, shape, dtype, known)
    part = getattr(primary, "_save_slice_info", None)
    if part is not None and slot.shape == primary.shape:
        suffix = slot.op.name[len(primary.op.name) + 1 :]
        whole = f"{part.full_name}/{suffix}"
        slot._set_save_slice_info(
            SaveSliceInfo(whole, part.full_shape, part.var_offset, part.var_shape)
        )
    return slot


def create_slot(primary: Any, val: Any, name: str, colocate_with_primary: bool = True) -> Variable:
    return _create(primary, name, colocate_with_primary, val)


def create_slot_with_initializer(
    primary: Any,
    initializer: Any,
    shape: Any,
    dtype: Any,
    name: str,
    colocate_with_primary: bool = True,
) -> Variable:
    if not callable(initializer):
        return create_slot(primary, initializer, name, colocate_with_primary)
    shape, dtype = TensorShape(shape), dtype.base_dtype
    return _create(primary, name, colocate_with_primary, initializer, shape, dtype)


def create_filled_slot(
    primary: Any, value: Any, name: str, dtype: Any = None, colocate_with_primary: bool = True
) -> Variable:
    """A slot with `primary`'s shape, even if that is known only when the graph runs."""

    def filled(shape: Any, dtype: Any) -> Any:
        return ops.fill(
            convert_to_tensor(shape, "int32"),
            ops.cast(convert_to_tensor(value, None, None, dtype), dtype),
        )

    dtype = (dtype or primary.dtype).base_dtype
    if primary.shape.is_fully_defined():
        return _create(primary, name, colocate_with_primary, filled, primary.shape, dtype)
    start = primary.initialized_value() if isinstance(primary, Variable) else primary
    return create_slot(primary, filled(ops.shape(start), dtype), name, colocate_with_primary)


def create_zeros_slot(
    primary: Any, name: str, dtype: Any = None, colocate_with_primary: bool = True
) -> Variable:
    return create_filled_slot(primary, 0, name, dtype, colocate_with_primary)
