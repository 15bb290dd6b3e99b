"""Binds an op's kernel into a function of its flat inputs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from evergraph.base import dtypes, errors
from evergraph.graph import Operation
from evergraph.graph.op_def import keywords_for
from evergraph.ops.context import Context
from evergraph.ops.values import as_array, from_numpy, to_numpy

Bound = Callable[..., Any]


def bind(op: Operation, context: Context | None, on_arrays: bool = False) -> Bound:
    """A function of one value an input. It gives the value of an op defined with a single
    output, and otherwise a flat sequence of values. With `on_arrays`, which is for an op that is
    `on_host`, the values are NumPy's."""
    definition = op.definition
    moves_strings = definition.moves_data and any(
        tensor.dtype.base_dtype is dtypes.string for tensor in op.inputs
    )
    kernel = definition.kernel_function
    if kernel is None:
        return functools.partial(_no_kernel, op.type)
    if keywords := keywords_for(kernel, op, context):
        kernel = functools.partial(kernel, **keywords)
    if definition.has_list_input:
        kernel = _taking_flat_inputs(kernel, op)
    if len(definition.outputs) > 1 and any(each.is_list for each in definition.outputs):
        kernel = _giving_flat_outputs(kernel, op)
    if on_arrays:
        kernel = _giving_typed_arrays(kernel, op)
    elif definition.on_host:
        kernel = _on_arrays(kernel, op)
    elif moves_strings:
        kernel = _moving_strings(kernel, op)
    arguments = definition.input_arguments(op.attrs)
    if places := [index for index, argument in enumerate(arguments) if argument.as_python]:
        kernel = _with_python_inputs(kernel, places)
    return kernel


def _no_kernel(op_type: str, *inputs: Any) -> None:
    raise errors.UnimplementedError.of(f"Evergraph has no kernel for op type {op_type}")


def _taking_flat_inputs(kernel: Bound, op: Operation) -> Bound:
    places = op.definition.group_inputs(op.attrs, range(len(op.inputs)))
    picks = [p if isinstance(p, int) else slice(p[0], p[-1] + 1) if p else slice(0) for p in places]

    def call(*inputs: Any) -> Any:
        flat = list(inputs)
        return kernel(*[flat[pick] for pick in picks])

    return call


def _giving_flat_outputs(kernel: Bound, op: Operation) -> Bound:
    def call(*inputs: Any) -> list[Any]:
        groups = zip(op.definition.outputs, kernel(*inputs), strict=True)
        return [value for each, group in groups for value in (group if each.is_list else [group])]

    return call


def _with_python_inputs(kernel: Bound, places: list[int]) -> Bound:
    def call(*inputs: Any) -> Any:
        values = list(inputs)
        for place in places:
            values[place] = values[place].tolist()
        return kernel(*values)

    return call


def _each_output(op: Operation, results: Any, convert: Callable[[Any, Any], Any]) -> Any:
    if op.definition.has_one_output:
        return convert(results, op.outputs[0].dtype)
    if not op.outputs:
        return ()
    return [convert(value, output.dtype) for value, output in zip(results, op.outputs, strict=True)]


def _on_arrays(kernel: Bound, op: Operation) -> Bound:
    return lambda *inputs: _each_output(op, kernel(*map(to_numpy, inputs)), from_numpy)


def _giving_typed_arrays(kernel: Bound, op: Operation) -> Bound:
    if any(each.dtype.kind == "o" for each in op.outputs) or not op.outputs:
        return lambda *inputs: _each_output(op, kernel(*inputs), as_array)
    types, asarray = [each.dtype.as_numpy_dtype for each in op.outputs], np.asarray
    if op.definition.has_one_output:
        return lambda *inputs: asarray(kernel(*inputs), types[0])
    return lambda *inputs: map(asarray, kernel(*inputs), types)


def _moving_strings(kernel: Bound, op: Operation) -> Bound:
    """Runs the kernel on each string's place in a pool. Place 0, what padding gives, is b""."""

    def call(*inputs: Any) -> Any:
        pool: list[Sequence[bytes] | np.ndarray] = [np.array([b""], object)]
        places, start = list(inputs), 1
        for index, value in enumerate(inputs):
            if isinstance(value, np.ndarray):
                places[index] = torch.arange(start, start + value.size).reshape(value.shape)
                pool.append(value.reshape(-1))
                start += value.size
        strings = np.concatenate(pool)

        def restore(value: Any, dtype: dtypes.DType) -> Any:
            if dtype is not dtypes.string:
                return value
            return strings[to_numpy(value).astype(np.int64).reshape(-1)].reshape(value.shape)

        return _each_output(op, kernel(*places), restore)

    return call
