"""Defun: a function of tensors with a gradient of its own. Each call builds its body in place."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.gradients.custom import with_gradient
from evergraph.graph import Tensor, convert_to_tensor, name_scope
from evergraph.variables import AUTO_REUSE, get_variable_scope, variable_scope

# These tell TensorFlow how to name or compile a function, and change no result.
_HINTS = {"out_names", "noinline", "compiled", "separate_compiled_gradients", "capture_by_value"}


class Defun:
    def __init__(
        self,
        *input_types: Any,
        func_name: str | None = None,
        grad_func: Callable[..., Any] | None = None,
        python_grad_func: Callable[..., Any] | None = None,
        shape_func: Callable[..., Any] | None = None,
        **hints: Any,
    ) -> None:
        if unknown := [
            each for each in hints if each not in _HINTS and "experimental_" not in each
        ]:
            raise ValueError(f"Unknown keyword arguments: {unknown}")
        self._types: list[Any] = [dtypes.as_dtype(each) for each in input_types]
        self._name = func_name
        self._grad_func, self._python_grad_func = grad_func, python_grad_func
        self._shape_func = shape_func

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(func):
            raise ValueError(f"function {func} must be callable")
        label = self._name or getattr(func, "__name__", "function").strip("_<>") or "function"
        scopes: dict[Any, Any] = {}

        @functools.wraps(func)
        def call(*args: Any, name: str | None = None, **hints: Any) -> Any:
            if unknown := set(hints) - _HINTS:
                raise ValueError(f"Unknown keyword arguments: {sorted(unknown)}")
            types: list[Any] = self._types or [None] * len(args)
            if len(args) != len(types):
                raise ValueError(f"Expected number of arguments: {len(types)}, got: {len(args)}")
            with name_scope(name, label, args):
                inputs = [convert_to_tensor(each, dtype) for each, dtype in zip(args, types)]
                # TensorFlow builds the body once, so all calls share the variables that it makes.
                key = inputs[0].graph if inputs else None
                scope = scopes.setdefault(key, get_variable_scope())
                with variable_scope(scope, reuse=AUTO_REUSE, auxiliary_name_scope=False):
                    result = func(*map(ops.identity, inputs))
                if result is None:
                    return ops.no_op()
                outputs = self._finished(inputs, list(map(convert_to_tensor, nest.flatten(result))))
                return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return call

    def _finished(self, inputs: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
        op = SimpleNamespace(inputs=inputs, outputs=outputs)
        if self._python_grad_func is not None:
            op.outputs = with_gradient(
                outputs, inputs, functools.partial(self._python_grad_func, op)
            )
        elif self._grad_func is not None:
            op.outputs = with_gradient(outputs, inputs, functools.partial(self._grad_func, *inputs))
        for output, shape in zip(op.outputs, self._shape_func(op) if self._shape_func else ()):
            output.set_shape(shape)
        return op.outputs
