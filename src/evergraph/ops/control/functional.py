"""map_fn, scan and the folds: loops over the first axis of tensors."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.base.old_signatures import name_was_at
from evergraph.graph import SparseTensor, Tensor, TensorShape, convert_to_tensor, name_scope
from evergraph.ops.control import carried
from evergraph.ops.control.loops import while_loop
from evergraph.ops.control.tensor_array import TensorArray

__all__ = ["foldl", "foldr", "map_fn", "scan", "vectorized_map"]


class _Rows:
    """Nested tensors, to be read one row at a time."""

    def __init__(self, fn: Any, elems: Any) -> None:
        if not callable(fn):
            raise TypeError("fn must be callable.")
        if isinstance(elems, SparseTensor):
            raise TypeError("To map over a SparseTensor, map over its `values` and rebuild it.")
        if isinstance(elems, list) and all(isinstance(each, int | float) for each in elems):
            elems = convert_to_tensor(elems)  # As the folds of early releases took them.
        self._structure = elems
        self.tensors = [convert_to_tensor(each, name="elem") for each in nest.flatten(elems)]
        self.leading = TensorShape([None])
        for tensor in self.tensors:
            if tensor.shape.rank == 0:
                raise ValueError(
                    "elems must be a 1+ dimensional Tensor, not a scalar. A Python list counts as "
                    "several tensors: convert it with tf.constant or tf.stack."
                )
            self.leading = self.leading.merge_with(tensor.shape[:1])
        self.count = self.leading[0].value or ops.shape(self.tensors[0])[0]
        self._arrays = [TensorArray(each.dtype, self.count).unstack(each) for each in self.tensors]

    def at(self, index: Any) -> Any:
        return nest.pack_sequence_as(self._structure, [each.read(index) for each in self._arrays])

    def position(self, step: Any, backwards: bool) -> Any:
        return self.count - 1 - step if backwards else step

    def new_arrays(self, types: list[Any], infer_shape: bool) -> list[TensorArray]:
        return [TensorArray(dtype, self.count, infer_shape=infer_shape) for dtype in types]

    def stacked(self, structure: Any, arrays: list[TensorArray]) -> Any:
        results = [array.stack() for array in arrays]
        for result in results:
            result.set_shape(self.leading + result.shape[1:])
        return nest.pack_sequence_as(structure, results)

    def loop(self, body: Any, start: int, state: list[Any], **options: Any) -> Any:
        return while_loop(lambda step, *_: step < self.count, body, [start, *state], **options)[1:]


def _written(arrays: list[TensorArray], index: Tensor, like: Any, values: Any) -> list[TensorArray]:
    nest.assert_same_structure(like, values, check_types=False)
    return [array.write(index, value) for array, value in zip(arrays, nest.flatten(values))]


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
) -> Any:
    """`fn` of each row of `elems`, stacked. Give `dtype` if it changes the types."""
    with name_scope(name, "map", nest.flatten(elems)):
        rows = _Rows(fn, elems)
        if dtype is None:
            dtype = nest.pack_sequence_as(elems, [each.dtype for each in rows.tensors])
        (arrays,) = rows.loop(
            lambda step, arrays: (step + 1, _written(arrays, step, dtype, fn(rows.at(step)))),
            0,
            [rows.new_arrays(nest.flatten(dtype), infer_shape)],
            parallel_iterations=parallel_iterations or 10,
            back_prop=back_prop,
        )
        return rows.stacked(dtype, arrays)


@name_was_at(7)
def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Every value that `fn(previous, row)` takes along the rows of `elems`, stacked."""
    with name_scope(name, "scan", nest.flatten(elems)):
        rows = _Rows(fn, elems)
        if initializer is None:
            first = rows.at(rows.position(0, reverse))
        else:
            first = nest.map_structure(convert_to_tensor, initializer)
        arrays = rows.new_arrays([each.dtype for each in nest.flatten(first)], infer_shape)
        if initializer is None:
            arrays = _written(arrays, rows.position(0, reverse), first, first)

        def body(step: Tensor, state: list[Tensor], arrays: list[TensorArray]) -> Any:
            index = rows.position(step, reverse)
            result = fn(nest.pack_sequence_as(first, state), rows.at(index))
            return step + 1, nest.flatten(result), _written(arrays, index, first, result)

        _, arrays = rows.loop(
            body,
            int(initializer is None),
            [nest.flatten(first), arrays],
            parallel_iterations=parallel_iterations,
            back_prop=back_prop,
        )
        return rows.stacked(first, arrays)


def _fold(fn: Any, elems: Any, initializer: Any, backwards: bool, **options: Any) -> Any:
    rows = _Rows(fn, elems)
    if initializer is None:
        first = rows.at(rows.position(0, backwards))
    else:
        first = nest.map_structure(carried.converted, initializer)

    def body(step: Tensor, state: Any) -> Any:
        return step + 1, fn(state, rows.at(rows.position(step, backwards)))

    return rows.loop(body, int(initializer is None), [first], **options)[0]


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    with name_scope(name, "foldl", nest.flatten(elems)):
        options = {"parallel_iterations": parallel_iterations, "back_prop": back_prop}
        return _fold(fn, elems, initializer, False, **options)


def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    with name_scope(name, "foldr", nest.flatten(elems)):
        options = {"parallel_iterations": parallel_iterations, "back_prop": back_prop}
        return _fold(fn, elems, initializer, True, **options)


def vectorized_map(fn: Callable[[Any], Any], elems: Any) -> Any:
    """`map_fn` for a function whose result types are not stated, so one trial call finds them."""
    with name_scope(None, "vectorized_map", nest.flatten(elems)):
        elems = nest.map_structure(convert_to_tensor, elems)
        trial = fn(nest.map_structure(lambda each: each[0], elems))
        return map_fn(fn, elems, nest.map_structure(lambda each: each.dtype, trial))
