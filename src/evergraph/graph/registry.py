"""The op types and gradient functions that exist, by name."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evergraph.graph.op_def import OpDef
    from evergraph.graph.operation import Operation

GradientFunction = Callable[..., Any]

OP_DEFS: dict[str, "OpDef"] = {}
GRADIENTS: dict[str, GradientFunction | None] = {}
_registered_by_users: set[str] = set()


class RegisterGradient:
    """A decorator that names a gradient function, for an op type or `gradient_override_map`."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError("op_type must be a string")
        self._op_type = op_type

    def __call__(self, function: GradientFunction) -> GradientFunction:
        # Programs register gradients that their release lacked and that are built in here.
        if self._op_type in _registered_by_users:
            raise KeyError(f"Registering two gradient with name '{self._op_type}'!")
        _registered_by_users.add(self._op_type)
        GRADIENTS[self._op_type] = function
        return function


def NotDifferentiable(op_type: str) -> None:
    GRADIENTS[op_type] = None


def get_gradient_function(op: "Operation") -> GradientFunction | None:
    if custom := op.attrs.get("_gradient_function"):
        return custom
    name = op.attrs.get("_gradient_op_type", op.definition.type)
    if name not in GRADIENTS:
        raise LookupError(
            f"No gradient defined for operation '{op.name}' (op type: {name}). Wrap it in "
            f"tf.stop_gradient if none is wanted. It was built at:\n{op.call_site}"
        )
    return GRADIENTS[name]


def get_registered_ops() -> dict[str, Any]:
    """Each op type's OpDef message."""
    return {name: definition.as_proto() for name, definition in OP_DEFS.items()}
