"""The functions of tf.keras.backend that are more than another name for an op."""

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import nest
from evergraph.base.old_signatures import also_called
from evergraph.gradients import gradients as _gradients
from evergraph.graph import GraphKeys, SparseTensor, Tensor, convert_to_tensor, is_tensor
from evergraph.keras import state
from evergraph.keras.layers.phases import by_phase
from evergraph.keras.state import epsilon, floatx
from evergraph.train.moving_averages import assign_moving_average
from evergraph.variables import Variable


def backend() -> str:
    return "tensorflow"


def variable(value: Any, dtype: Any = None, name: Any = None, constraint: Any = None) -> Variable:
    made = Variable(
        value, name=name, dtype=dtype or floatx(), constraint=constraint, use_resource=True
    )
    state.graph_state().unchecked_variables.append(made)
    return made


def constant(value: Any, dtype: Any = None, shape: Any = None, name: Any = None) -> Tensor:
    return ops.constant(value, dtype or floatx(), shape, name)


def placeholder(
    shape: Any = None, ndim: Any = None, dtype: Any = None, sparse: bool = False, name: Any = None
) -> Any:
    shape = [None] * ndim if shape is None and ndim else shape
    return (ops.sparse_placeholder if sparse else ops.placeholder)(dtype or floatx(), shape, name)


def _filled(builder: str) -> Callable[..., Any]:
    def make(shape: Any, dtype: Any = None, name: Any = None) -> Any:
        value = getattr(ops, builder)(shape, dtype=dtype or floatx())
        can_be_kept = value.shape.is_fully_defined() and not value.graph.state.block
        return variable(value, dtype, name) if can_be_kept else value

    return make


zeros, ones = map(_filled, ("zeros", "ones"))
eye = also_called(_filled("eye"), size="shape")


def cast_to_floatx(x: Any) -> Any:
    return np.asarray(x, floatx())


def int_shape(x: Any) -> Any:
    return x.shape.sizes


def ndim(x: Any) -> Any:
    return x.shape.rank


def dtype(x: Any) -> str:
    return x.dtype.base_dtype.name


def count_params(x: Any) -> int:
    return x.shape.num_elements()


def is_sparse(tensor: Any) -> bool:
    return isinstance(tensor, SparseTensor)


def to_dense(tensor: Any) -> Tensor:
    return ops.sparse_tensor_to_dense(tensor) if is_sparse(tensor) else tensor


def get_value(x: Any) -> Any:
    return state.get_session([x]).run(x) if hasattr(x, "graph") else x


def set_value(x: Any, value: Any) -> None:
    state.batch_set_value([(x, value)])


def function(
    inputs: Any, outputs: Any, updates: Any = None, name: Any = None, **session_kwargs: Any
) -> Callable[..., Any]:
    extra = [ops.assign(*each) if isinstance(each, tuple) else each for each in updates or ()]
    holders, settings = nest.flatten(inputs), state.RunSettings(**session_kwargs)

    def run(values: Any) -> Any:
        # Trailing inputs that have defaults, such as the learning phase, may be left out.
        named = inputs[: len(values)] if isinstance(inputs, list | tuple) else inputs
        given = nest.flatten_up_to(named, values, check_types=False)
        feed = {x: value for x, value in zip(holders, given) if hasattr(x, "graph")}
        session = state.get_session(holders)
        if symbolic := {x: value for x, value in feed.items() if hasattr(value, "graph")}:
            feed |= session.run(symbolic)
        return settings.run(session, [outputs, extra], feed)[0]

    return run


def gradients(loss: Any, variables: Any) -> list[Any]:
    return _gradients(loss, variables, colocate_gradients_with_ops=True)


def moving_average_update(x: Any, value: Any, momentum: Any) -> Tensor:
    """An average of only the values that were given, so the first update replaces `x`."""
    variables = x.graph.get_collection_ref(GraphKeys.GLOBAL_VARIABLES)
    earlier, update = len(variables), assign_moving_average(x, value, momentum, zero_debias=True)
    for helper in variables[earlier:]:
        helper._may_be_absent = True  # From the checkpoints of earlier releases.
        state.graph_state(x.graph).unchecked_variables.append(helper)
    return update


def _numeric(x: Any) -> Tensor:
    x = convert_to_tensor(x)
    return ops.cast(x, floatx()) if x.dtype.is_bool else x


def mean(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return ops.reduce_mean(_numeric(x), axis, keepdims)


def var(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return mean(ops.square(_numeric(x) - mean(x, axis, True)), axis, keepdims)


def std(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return ops.sqrt(var(x, axis, keepdims))


def any(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return ops.reduce_any(ops.cast(x, "bool"), axis, keepdims)


def all(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return ops.reduce_all(ops.cast(x, "bool"), axis, keepdims)


def argmax(x: Any, axis: Any = -1) -> Tensor:
    return ops.argmax(x, axis)


def argmin(x: Any, axis: Any = -1) -> Tensor:
    return ops.argmin(x, axis)


def sqrt(x: Any) -> Tensor:
    return ops.sqrt(ops.maximum(x, 0.0))


def clip(x: Any, min_value: Any, max_value: Any) -> Tensor:
    x = x if max_value is None else ops.minimum(x, max_value)
    return x if min_value is None else ops.maximum(x, min_value)


def dot(x: Any, y: Any) -> Tensor:
    if is_sparse(x):
        return ops.sparse_tensor_dense_matmul(x, y)
    x, y = convert_to_tensor(x), convert_to_tensor(y)
    if builtins.max(x.shape.rank or 2, y.shape.rank or 2) == 2:
        return ops.matmul(x, y)
    return ops.tensordot(x, y, [[len(x.shape) - 1], [len(y.shape) - 2]])


def batch_dot(x: Any, y: Any, axes: Any = None) -> Tensor:
    """Contracts an axis of each, example by example. All but the last two axes are batches."""
    x, y = convert_to_tensor(x), convert_to_tensor(y)
    ranks = len(x.shape), len(y.shape)
    axes = (ranks[0] - 1, builtins.max(ranks[1] - 2, 1)) if axes is None else axes
    first, second = (axis % rank for axis, rank in zip(np.broadcast_to(axes, 2).tolist(), ranks))
    if ranks == (2, 2):
        aligned = x if first == second else ops.transpose(x)
        return ops.expand_dims(ops.reduce_sum(aligned * y, second), 1)
    left, right = "abcdefgh"[: ranks[0]], "aijklmno"[: ranks[1]]
    if builtins.min(first, second) >= (batches := builtins.max(ranks) - 2):
        right = left[:batches] + right[batches:]
    right = right.replace(right[second], left[first])
    result = "".join(dict.fromkeys(left + right)).replace(left[first], "")
    return ops.einsum(f"{left},{right}->{result}", x, y)


def concatenate(tensors: Any, axis: int = -1) -> Tensor:
    return ops.concat([to_dense(each) for each in tensors], axis)


def permute_dimensions(x: Any, pattern: Any) -> Tensor:
    return ops.transpose(x, pattern)


def expand_dims(x: Any, axis: int = -1) -> Tensor:
    return ops.expand_dims(x, axis)


def squeeze(x: Any, axis: int) -> Tensor:
    return ops.squeeze(x, [axis])


def flatten(x: Any) -> Tensor:
    return ops.reshape(x, [-1])


def batch_flatten(x: Any) -> Tensor:
    return ops.reshape(x, [-1, ops.reduce_prod(ops.shape(x)[1:])])


def repeat(x: Any, n: Any) -> Tensor:
    return ops.tile(ops.expand_dims(x, 1), [1, n, 1])


def tile(x: Any, n: Any) -> Tensor:
    return ops.tile(x, [n] if isinstance(n, int) else n)


def reverse(x: Any, axes: Any) -> Tensor:
    return ops.reverse(x, [axes] if isinstance(axes, int) else axes)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = "int32") -> Tensor:
    """The default `dtype` leaves the type to the bounds. A lone negative bound gives nothing."""
    if stop is None:
        start = ops.maximum(start, 0) if is_tensor(start) else builtins.max(start, 0)
    numbers = ops.range(start, stop, step)
    return numbers if isinstance(dtype, str) and dtype == "int32" else ops.cast(numbers, dtype)


def one_hot(indices: Any, num_classes: Any) -> Tensor:
    return ops.one_hot(indices, num_classes)


def stop_gradient(variables: Any) -> Any:
    return nest.map_structure(ops.stop_gradient, variables)


def _called(value: Any) -> Any:
    return value() if callable(value) else value


def switch(condition: Any, then_expression: Any, else_expression: Any) -> Tensor:
    condition = ops.cast(condition, "bool")
    if not condition.shape.rank:
        return ops.cond(
            condition, lambda: _called(then_expression), lambda: _called(else_expression)
        )
    chosen, other = convert_to_tensor(_called(then_expression)), _called(else_expression)
    for _ in range(len(chosen.shape) - len(condition.shape)):
        condition = ops.expand_dims(condition, -1)
    return ops.where(ops.broadcast_to(condition, ops.shape(chosen)), chosen, other)


def in_train_phase(x: Any, alt: Any, training: Any = None) -> Any:
    return by_phase(training, lambda: _called(x), lambda: _called(alt))


def in_test_phase(x: Any, alt: Any, training: Any = None) -> Any:
    return in_train_phase(alt, x, training)


def dropout(x: Any, level: Any, noise_shape: Any = None, seed: Any = None) -> Tensor:
    return ops.dropout(x, noise_shape=noise_shape, seed=state.seed_or_drawn(seed), rate=level)


def _random(
    builder: str, first: float, second: float, names: tuple[str, str]
) -> Callable[..., Tensor]:
    def draw(shape: Any, *args: Any, **kwargs: Any) -> Tensor:
        given = (
            dict(zip(names, (first, second))) | dict(zip((*names, "dtype", "seed"), args)) | kwargs
        )
        given["seed"] = state.seed_or_drawn(given.get("seed"))
        return getattr(ops, builder)(shape, **given | {"dtype": given.get("dtype") or floatx()})

    return draw


random_normal = _random("random_normal", 0.0, 1.0, ("mean", "stddev"))
truncated_normal = _random("truncated_normal", 0.0, 1.0, ("mean", "stddev"))
random_uniform = _random("random_uniform", 0.0, 1.0, ("minval", "maxval"))


def random_binomial(shape: Any, p: Any = 0.0, dtype: Any = None, seed: Any = None) -> Tensor:
    return ops.cast(random_uniform(shape, seed=seed) <= p, dtype or floatx())


def _is_keras_2s(output: Tensor) -> bool:
    """Keras 2.2 takes a cross-entropy of the clipped probabilities, and never of their logits."""
    return hasattr(output, "_keras_shape")


def _logits_of(output: Tensor, activation: str) -> Tensor | None:
    """What went into the activation, if that is what made `output`: logits lose no precision."""
    if _is_keras_2s(output):
        return None
    while output.op.type == "Identity":
        output = output.op.inputs[0]
    return output.op.inputs[0] if output.op.type == activation else None


def _clipped(output: Tensor) -> Tensor:
    return ops.clip_by_value(output, epsilon(), 1 - epsilon())


def categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    output = convert_to_tensor(output)
    logits = output if from_logits else _logits_of(output, "Softmax")
    if logits is not None:
        return ops.softmax_cross_entropy_with_logits_v2(target, logits, axis)
    shares = _clipped(output / ops.reduce_sum(output, axis, keepdims=True))
    return -ops.reduce_sum(target * ops.log(shares), axis)


def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    output = convert_to_tensor(output)
    logits = output if from_logits else _logits_of(output, "Softmax")
    logits = ops.log(_clipped(output)) if logits is None else logits
    if axis != -1:
        order = list(range(len(logits.shape)))
        logits = ops.transpose(logits, [*np.delete(order, axis).tolist(), order[axis]])
    labels = ops.reshape(ops.cast(target, "int64"), ops.shape(logits)[:-1])
    return ops.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Tensor:
    output = convert_to_tensor(output)
    logits = output if from_logits else _logits_of(output, "Sigmoid")
    if logits is not None:
        return ops.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)
    slack = 0 if _is_keras_2s(output) else epsilon()
    output, target = _clipped(output), ops.cast(target, output.dtype)
    return -(target * ops.log(output + slack) + (1 - target) * ops.log(1 - output + slack))


def random_normal_variable(
    shape: Any, mean: Any, scale: Any, dtype: Any = None, name: Any = None, seed: Any = None
) -> Variable:
    seed = state.seed_or_drawn(seed, 10**9)
    return variable(random_normal(shape, mean, scale, dtype, seed), dtype, name)


def random_uniform_variable(
    shape: Any, low: Any, high: Any, dtype: Any = None, name: Any = None, seed: Any = None
) -> Variable:
    seed = state.seed_or_drawn(seed, 10**9)
    return variable(random_uniform(shape, low, high, dtype, seed), dtype, name)


def print_tensor(x: Any, message: str = "") -> Tensor:
    return ops.Print(x, [x], message)
