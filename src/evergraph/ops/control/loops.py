"""while_loop."""

from collections.abc import Callable, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.graph import (
    Block,
    IndexedSlices,
    SparseTensor,
    Tensor,
    TensorShape,
    convert_to_tensor,
    get_default_graph,
    name_scope,
)
from evergraph.ops.control import carried
from evergraph.ops.control.branches import as_predicate
from evergraph.ops.control.structure import add_parameter, inside, make_while
from evergraph.ops.control.tensor_array import TensorArray

__all__ = ["while_loop"]


def _part_shapes(value: Any, invariant: Any) -> list[TensorShape]:
    """The shape that each tensor of a loop variable keeps."""
    own = [part.shape for part in carried.parts(value)]
    if isinstance(value, TensorArray):
        return own
    if isinstance(value, SparseTensor):
        shape = own[2] if invariant is None else invariant
        rank = shape[0] if shape.rank == 1 else shape.rank
        if not _is_within(own[2], TensorShape([rank])):
            raise ValueError(
                f"The shape invariant {invariant} is not compatible with a SparseTensor whose "
                f"dense_shape has shape {own[2]}. For one, the invariant is TensorShape([rank])."
            )
        return [TensorShape([None, rank]), TensorShape([None]), TensorShape([rank])]
    if not isinstance(value, Tensor | IndexedSlices):  # Ragged: its values, then its row splits.
        inner = own[0][1:] if invariant is None else invariant[len(own) :]
        return [TensorShape([None]).concatenate(inner), *[TensorShape([None])] * len(own[1:])]
    if invariant is None:
        return own
    if not _is_within(own[0], invariant):
        raise ValueError(
            f"The shape invariant specified for {value.name} is not compatible with the initial "
            f"shape of the loop variable. It enters the loop with shape {own[0]}, but the "
            f"specified shape invariant is {invariant}."
        )
    if isinstance(value, IndexedSlices):
        return [invariant, TensorShape([invariant[0]]), *own[2:]]
    return [invariant]


def _is_within(shape: TensorShape, invariant: TensorShape) -> bool:
    return invariant.most_specific_compatible_shape(shape).sizes == invariant.sizes


def _invariants(loop_vars: Sequence[Any], shape_invariants: Any) -> list[TensorShape | None]:
    if shape_invariants is None:
        return [None] * len(nest.flatten(loop_vars))
    if not nest.is_sequence(shape_invariants):
        shape_invariants = [shape_invariants]
    shapes = nest.flatten_up_to(list(loop_vars), list(shape_invariants), check_types=False)
    return [None if each is None else TensorShape(getattr(each, "shape", each)) for each in shapes]


def _as_loop_vars(result: Any, loop_vars: Sequence[Any]) -> Any:
    """The body's result with one item a loop variable. A lone variable may come back bare."""
    if not isinstance(result, list | tuple) or (len(loop_vars) == 1 and len(result) != 1):
        result = [result]
    nest.assert_same_structure(list(loop_vars), list(result), check_types=False)
    return result


def _next_value(initial: Any, value: Any) -> Any:
    if isinstance(value, IndexedSlices) and isinstance(initial, Tensor):
        return convert_to_tensor(value)
    value = carried.converted(value, initial)
    if carried.kind_of(value) != carried.kind_of(initial):
        raise TypeError(
            f"A loop variable enters the loop as a {carried.kind_of(initial)}, but the body "
            f"returns a {carried.kind_of(value)} for it."
        )
    return value


def _check_result(initial: Tensor, invariant: TensorShape, result: Tensor) -> None:
    if result.dtype.base_dtype is not initial.dtype.base_dtype:
        raise ValueError(
            f"Input tensor '{initial.name}' enters the loop with type "
            f"{initial.dtype.base_dtype.name}, but has type {result.dtype.base_dtype.name} after "
            "one iteration. Convert one with tf.cast."
        )
    if not _is_within(result.shape, invariant):
        raise ValueError(
            f"Input tensor '{initial.name}' enters the loop with shape {invariant}, but has shape "
            f"{result.shape} after one iteration. If it varies, give a looser shape in the "
            "`shape_invariants` argument of tf.while_loop; if not, call set_shape on the result."
        )


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Replaces `loop_vars` by `body(*loop_vars)` as long as `cond(*loop_vars)` holds.

    Both functions are called once, now, to build the loop. A variable whose shape changes from turn
    to turn needs a looser one in `shape_invariants`.
    """
    for function, label in ((cond, "cond"), (body, "body")):
        if not callable(function):
            raise TypeError(f"{label} must be callable.")
    if not nest.is_sequence(loop_vars):
        raise TypeError(f"loop_vars must be a list or tuple, not {loop_vars!r}.")
    if not loop_vars:
        raise ValueError("No loop variables provided")
    if parallel_iterations < 1:
        raise TypeError("parallel_iterations must be a positive integer.")
    with name_scope(name, "while", nest.flatten(loop_vars)):
        graph = get_default_graph()
        values = [carried.converted(each) for each in nest.flatten(loop_vars)]
        initial = [part for value in values for part in carried.parts(value)]
        invariants = _invariants(loop_vars, shape_invariants)
        shapes = [shape for pair in zip(values, invariants) for shape in _part_shapes(*pair)]
        if maximum_iterations is not None:
            limit = convert_to_tensor(maximum_iterations, None, "maximum_iterations", dtypes.int32)
            if limit.shape.rank not in (0, None):
                raise ValueError(f"maximum_iterations must be a scalar, saw shape: {limit.shape}")
            initial.append(ops.constant(0, limit.dtype, name="iteration_counter"))
            shapes.append(TensorShape([]))

        def arguments(block: Block, label: str) -> Any:
            pairs = zip(initial, shapes)
            tensors = iter([add_parameter(graph, block, x.dtype, s, label) for x, s in pairs])
            return nest.pack_sequence_as(loop_vars, [carried.rebuilt(v, tensors) for v in values])

        test, step = (Block(graph.state.block, is_loop=True) for _ in range(2))
        with inside(graph, test):
            going = cond(*arguments(test, "Merge"))
            going = as_predicate(going[0] if isinstance(going, list | tuple) else going)
            if maximum_iterations is not None:
                going = ops.logical_and(test.parameters[-1] < limit, going)
            test.results = [going]
        with inside(graph, step):
            result = _as_loop_vars(body(*arguments(step, "Identity")), loop_vars)
            following = [_next_value(*pair) for pair in zip(values, nest.flatten(result))]
            step.results = [part for value in following for part in carried.parts(value)]
            if maximum_iterations is not None:
                step.results.append(step.parameters[-1] + 1)
        for triple in zip(initial, shapes, step.results, strict=True):
            _check_result(*triple)
        loop = make_while(
            initial, test, step, parallel_iterations=parallel_iterations, back_prop=bool(back_prop)
        )
        outputs = (ops.identity(output, "Exit") for output in loop.outputs)
        finals = [
            first.join(last, next(outputs))
            if isinstance(first, TensorArray)
            else carried.rebuilt(first, outputs)
            for first, last in zip(values, following)
        ]
    packed = nest.pack_sequence_as(result, finals)
    lone = len(loop_vars) == 1 if maximum_iterations is not None else len(finals) == 1
    return packed[0] if lone and not return_same_structure else packed
