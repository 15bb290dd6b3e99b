"""Ops that pass values on or only order other ops."""

import builtins
from collections.abc import Sequence
from typing import Any

from evergraph.base import nest
from evergraph.graph import (
    IndexedSlices,
    OpDef,
    Operation,
    Tensor,
    attr,
    colocate_with,
    control_dependencies,
    convert_to_tensor,
    device,
    get_default_graph,
    name_scope,
)
from evergraph.graph.overloading import overloadable

__all__ = [
    "group", "identity", "identity_n", "no_op", "prevent_gradient", "stop_gradient", "tuple",
    "with_dependencies",
]  # fmt: skip

IDENTITY = OpDef("Identity(input: T) -> T", forwards=True)
IDENTITY_N = OpDef("IdentityN(input: *T) -> *T", forwards=True)
SNAPSHOT = OpDef("Snapshot(input: T) -> T", forwards=True)
STOP_GRADIENT = OpDef("StopGradient(input: T) -> T", forwards=True)
PREVENT_GRADIENT = OpDef("PreventGradient(input: T) -> T", forwards=True, message=attr.STRING(""))
NO_OP = OpDef("NoOp()")

for _definition in (IDENTITY, SNAPSHOT, STOP_GRADIENT, PREVENT_GRADIENT):
    _definition.shape(lambda x: x.shape)
    _definition.kernel(lambda x: x)
IDENTITY.gradient(lambda op, grad: grad)
SNAPSHOT.gradient(lambda op, grad: grad)
STOP_GRADIENT.no_gradient()
IDENTITY_N.shape(lambda xs: [x.shape for x in xs])
IDENTITY_N.kernel(lambda xs: xs)
IDENTITY_N.gradient(lambda op, *grads: grads)
NO_OP.kernel(lambda: ())


@PREVENT_GRADIENT.gradient
def _(op: Operation, grad: Tensor) -> None:
    raise LookupError(f"Gradient explicitly disabled. Reason: {op.attrs['message']}")


@overloadable
def identity(input: Any, name: str | None = None) -> Tensor:
    """The same value from a new op, which may have its own name, device or control inputs."""
    return IDENTITY(input, name=name)


def identity_n(input: Sequence[Any], name: str | None = None) -> list[Tensor]:
    return IDENTITY_N(input, name=name)


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    """The input, as a value that gradients treat as a constant."""
    return STOP_GRADIENT(input, name=name)


def prevent_gradient(input: Any, message: str = "", name: str | None = None) -> Tensor:
    return PREVENT_GRADIENT(input, message=message, name=name)


def no_op(name: str | None = None) -> Operation:
    """An op that does nothing but wait for its control inputs."""
    return NO_OP(name=name)


def group(*inputs: Any, name: str | None = None) -> Operation:
    """An op that gives nothing, and finishes when all of these have."""
    items = nest.flatten(inputs)
    for item in items:
        if not hasattr(item, "device"):
            raise TypeError(
                f"Expected tf.group() expected Tensor arguments not '{item}' with type "
                f"'{type(item)}'"
            )
    # Ops that are all on one device are joined there.
    devices = {item.device for item in items}
    with (
        name_scope(name, "group_deps", items) as scope,
        device(devices.pop() if len(devices) == 1 else ""),
        control_dependencies(items),
    ):
        return no_op(scope)


def with_dependencies(
    dependencies: Sequence[Any], output_tensor: Any, name: str | None = None
) -> Any:
    """`output_tensor`, available only once the dependencies have run."""
    values = [*dependencies, output_tensor]
    with (
        name_scope(name, "control_dependency", values) as scope,
        colocate_with(output_tensor),
        control_dependencies(dependencies),
    ):
        if isinstance(output_tensor, IndexedSlices):
            rows = identity(output_tensor.values, scope)
            return IndexedSlices(rows, output_tensor.indices, output_tensor.dense_shape)
        return identity(output_tensor, scope)


def tuple(tensors: Sequence[Any], name: str | None = None, control_inputs: Any = None) -> list[Any]:
    """The same tensors, each available only once all are."""
    with name_scope(name, "tuple", tensors):
        kept: builtins.tuple[type, ...] = (Operation, IndexedSlices, type(None))
        tensors = [t if isinstance(t, kept) else convert_to_tensor(t) for t in tensors]
        gates = [t for t in tensors if t is not None] + list(control_inputs or ())
        if not gates:
            raise ValueError(f"Must have at least one Tensor: {tensors}")
        gate = group(*map(get_default_graph().as_operation, gates))
        return [
            None
            if t is None
            else group(t, gate)
            if isinstance(t, Operation)
            else with_dependencies([gate], t)
            for t in tensors
        ]
