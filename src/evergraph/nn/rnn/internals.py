"""TensorFlow's private helpers that programs import for recurrences of their own."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, is_tensor
from evergraph.nn.rnn import stepping
from evergraph.nn.rnn.base import assert_like_rnncell
from evergraph.variables import variable_scope

_WEIGHTS_VARIABLE_NAME, _BIAS_VARIABLE_NAME = "kernel", "bias"


def _like_rnncell(cell: Any) -> bool:
    try:
        assert_like_rnncell("cell", cell)
    except TypeError:
        return False
    return True


def _checked_scope(cell: Any, scope: Any, reuse: Any = None, **options: Any) -> Any:
    return variable_scope(scope, reuse=reuse, **options)


def _state_size_with_prefix(state_size: Any, prefix: list[Any] | None = None) -> list[Any]:
    return [*(prefix or []), *TensorShape(state_size).as_list()]


def _maybe_tensor_shape_from_tensor(shape: Any) -> Any:
    return TensorShape(ops.constant_value(shape)) if isinstance(shape, Tensor) else shape


def _concat(prefix: Any, suffix: Any, static: bool = False) -> Any:
    """Two sizes or shapes joined: a tensor, or with `static` a list of what is known."""
    if static:
        first, second = (TensorShape(_maybe_tensor_shape_from_tensor(x)) for x in (prefix, suffix))
        return (
            first.concatenate(second).as_list() if None not in (first.rank, second.rank) else None
        )
    parts = [x if is_tensor(x) else TensorShape(x).as_list() for x in (prefix, suffix)]
    return ops.concat([ops.reshape(convert_to_tensor(x, dtypes.int32), [-1]) for x in parts], 0)


def _infer_state_dtype(explicit_dtype: Any, state: Any) -> Any:
    return stepping.output_dtype(state, explicit_dtype)


def _create_zero_outputs(size: Any, dtype: Any, batch_size: Any) -> Any:
    return nest.map_structure(lambda n, kind: ops.zeros(_concat(batch_size, n), kind), size, dtype)


def _rnn_step(
    time: Any, sequence_length: Any, min_sequence_length: Any, max_sequence_length: Any,
    zero_output: Any, state: Any, call_cell: Any, state_size: Any, skip_conditionals: bool = False,
) -> tuple[Any, Any]:  # fmt: skip
    """One step, in which a row that has ended gives `zero_output` and keeps its state."""
    finished = stepping.as_lengths(sequence_length) <= time
    return stepping.kept_where(finished, (zero_output, state), tuple(call_cell()))
