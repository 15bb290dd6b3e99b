"""`tf.function` in a graph: each call builds the body in place, with its effects in order."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import (
    Effect,
    Operation,
    Operators,
    control_dependencies,
    convert_to_tensor,
    get_default_graph,
    graph_of,
)


def _has_effect(op: Operation) -> bool:
    is_random = "seed2" in op.attrs
    acts = op.definition.effect is not Effect.NONE and not is_random
    return acts or any(_has_effect(each) for block in op.blocks for each in block.ops)


def in_program_order(build: Callable[[], Any]) -> Any:
    """What `build` gives, once every effect that it built has happened, each after the last."""
    graph = get_default_graph()
    first = graph.version
    # This marks the ops of the call itself: not those inside its loops, nor initializers.
    marker = ops.no_op("call")
    with control_dependencies([marker]):
        result = build()
    latest: list[Operation] = []
    for op in graph.all_operations()[first:]:
        if marker in op.control_inputs:
            op.control_inputs.remove(marker)
            if op.type != "Const":
                op.control_inputs += latest
            latest = [op] if _has_effect(op) else latest

    def finished(value: Any) -> Any:
        if isinstance(value, Operation):
            return ops.group(value)
        is_dense = isinstance(
            value, Operators | np.ndarray | np.generic | int | float | str | bytes
        )
        return ops.identity(value) if is_dense else value

    with control_dependencies(latest):
        if result is None:
            return ops.no_op()
        return nest.map_structure(finished, result, expand_composites=True)


class TracedFunction:
    def __init__(self, python_function: Callable[..., Any], input_signature: Any = None) -> None:
        self.python_function, self.input_signature = python_function, input_signature
        functools.update_wrapper(self, python_function, updated=())

    def __get__(self, instance: Any, owner: Any = None) -> "TracedFunction":
        if instance is None or not hasattr(self.python_function, "__get__"):
            return self
        return TracedFunction(self.python_function.__get__(instance, owner), self.input_signature)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with graph_of(args).as_default():
            if self.input_signature is not None:
                bound = inspect.signature(self.python_function).bind(*args, **kwargs)
                specs = tuple(self.input_signature)
                count, kwargs = len(specs), bound.kwargs
                typed = nest.map_structure_up_to(
                    specs, _as_declared, specs, bound.args[:count], check_types=False
                )
                args = (*typed, *bound.args[count:])
            args = tuple(map(_as_argument, args))
            kwargs = {name: _as_argument(value) for name, value in kwargs.items()}
            return in_program_order(lambda: self.python_function(*args, **kwargs))


def _as_argument(value: Any) -> Any:
    return convert_to_tensor(value) if isinstance(value, np.ndarray) else value


def _as_declared(spec: Any, value: Any) -> Any:
    tensor = convert_to_tensor(value, spec.dtype)
    if not spec.is_compatible_with(tensor):
        raise ValueError(f"Python inputs incompatible with input_signature: {tensor} for {spec}")
    return tensor


def function(
    func: Any = None, input_signature: Any = None, autograph: bool = True, **hints: Any
) -> Any:
    """The hints say how to trace and compile, and change no result."""
    if unknown := [n for n in hints if not n.startswith(("experimental_", "jit_", "reduce_"))]:
        raise TypeError(f"function() got an unexpected keyword argument {unknown[0]!r}")
    wrap = functools.partial(TracedFunction, input_signature=input_signature)
    return wrap if func is None else wrap(func)


def do_not_convert(func: Any = None) -> Any:
    """AutoGraph converts nothing here."""
    return do_not_convert if func is None else func


def compile(computation: Callable[..., Any], inputs: Any = None) -> Any:
    """`xla.compile`. Every run is compiled anyway."""
    result = in_program_order(lambda: computation(*(inputs or ())))
    return result if nest.is_sequence(result) else [result]


class CriticalSection:
    """A run executes the functions one after another. Other threads are not kept out meanwhile."""

    def __init__(
        self, name: str | None = None, shared_name: str | None = None,
        critical_section_def: Any = None, import_scope: Any = None,
    ) -> None:  # fmt: skip
        self.name = name or "CriticalSection"
        self._exits: list[Operation] = []

    def execute(
        self, fn: Callable[[], Any], exclusive_resource_access: bool = True, name: str | None = None
    ) -> Any:
        entry = ops.no_op("enter")
        entry.attrs["_if_running"] = tuple(
            each for each in self._exits if each.block is entry.block
        )
        with control_dependencies([entry]):
            result = in_program_order(fn)
        leaves = nest.flatten(result, expand_composites=True)
        self._exits += [getattr(x, "op", x) for x in leaves if isinstance(x, Operation | Operators)]
        return result
