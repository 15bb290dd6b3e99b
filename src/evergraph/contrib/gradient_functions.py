"""The gradient functions, as attribution libraries reach them: by name, and in the registry."""

from collections import UserDict
from types import SimpleNamespace
from typing import Any

from evergraph.graph.registry import GRADIENTS
from evergraph.graphdef import gen_ops


def _unlisted(function: Any) -> Any:
    """TensorFlow's give a lone gradient bare."""

    def gradient(op: Any, *grads: Any) -> Any:
        found = function(op, *grads)
        return found[0] if isinstance(found, list | tuple) and len(found) == 1 else found

    vars(gradient)["listed"] = function
    return function and gradient


class _Entry:
    """`entry["type"]` is the function."""

    def __init__(self, op_type: str) -> None:
        self._op_type = op_type

    def __getitem__(self, _: str) -> Any:
        return _unlisted(GRADIENTS[self._op_type])

    def __setitem__(self, _: str, function: Any) -> None:
        GRADIENTS[self._op_type] = getattr(function, "listed", function)


class _Entries(UserDict[str, Any]):
    def __getitem__(self, op_type: str) -> _Entry:
        if op_type not in self.data:
            raise KeyError(op_type)
        return _Entry(op_type)


gradient_registry = SimpleNamespace(_registry=_Entries(), list=lambda: list(GRADIENTS))
gradient_registry._registry.data = GRADIENTS


def __dir__() -> list[str]:
    return ["gen_array_ops", "gen_math_ops", "gen_nn_ops"]


def __getattr__(name: str) -> Any:
    """Such as `ReluGrad`."""
    if name in __dir__():
        return gen_ops
    if name.endswith("Grad") and (found := GRADIENTS.get(name.removesuffix("Grad"))):
        return _unlisted(found)
    raise AttributeError(name)
