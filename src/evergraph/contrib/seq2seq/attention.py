"""Attention mechanisms: how much of each step of a memory a query should read."""

import functools
import math
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, convert_to_tensor, name_scope
from evergraph.keras.layers.calls import map_leaves
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.nn.rnn.base import depth_of, zero_state_tensors
from evergraph.nn.scoped_layers import Dense
from evergraph.ops.arrays.common import size_along
from evergraph.variables import (
    constant_initializer,
    get_variable,
    ones_initializer,
    variable_scope,
)


class AttentionMechanism:
    """Called with a query and its own state, gives alignments and its next state."""


def _prepare_memory(
    memory: Any, memory_sequence_length: Any = None, check_inner_dims_defined: bool = True
) -> Any:
    """The memory with zeros after each row's end."""

    def prepared(x: Any) -> Tensor:
        x = convert_to_tensor(x, name="memory")
        if check_inner_dims_defined and not x.shape[2:].is_fully_defined():
            raise ValueError(
                f"Expected memory {x.name} to have fully defined inner dims, but saw shape: "
                f"{x.shape}"
            )
        if memory_sequence_length is None:
            return x
        mask = ops.sequence_mask(memory_sequence_length, size_along(x, 1), x.dtype.base_dtype)
        for _ in range((x.shape.rank or 3) - 2):
            mask = ops.expand_dims(mask, -1)
        masked = x * mask
        masked.set_shape(x.shape)
        return masked

    return map_leaves(prepared, memory)


def _maybe_mask_score(score: Tensor, memory_sequence_length: Any, score_mask_value: Any) -> Tensor:
    if memory_sequence_length is None:
        return score
    mask = ops.sequence_mask(memory_sequence_length, size_along(score, 1))
    return ops.where(mask, score, score_mask_value * ops.ones_like(score))


class _BaseAttentionMechanism(AttentionMechanism):
    def __init__(
        self, query_layer: Any, memory: Any, probability_fn: Any,
        memory_sequence_length: Any = None, memory_layer: Any = None,
        check_inner_dims_defined: bool = True, score_mask_value: Any = None,
        custom_key_value_fn: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        for label, layer in (("query_layer", query_layer), ("memory_layer", memory_layer)):
            if layer is not None and not isinstance(layer, KerasLayer):
                raise TypeError(f"{label} is not a Layer: {type(layer).__name__}")
        if not callable(probability_fn):
            raise TypeError(f"probability_fn must be callable, saw type: {type(probability_fn)}")
        self._query_layer, self._memory_layer, self._name = query_layer, memory_layer, name
        with name_scope(name, "BaseAttentionMechanismInit"):
            lengths = memory_sequence_length
            if lengths is not None:
                message = ["All values in memory_sequence_length must greater than zero."]
                check = ops.Assert(ops.reduce_all(ops.greater(lengths, 0)), message)
                lengths = ops.with_dependencies([check], convert_to_tensor(lengths))
            self._values = _prepare_memory(memory, memory_sequence_length, check_inner_dims_defined)
            self._keys = memory_layer(self._values) if memory_layer else self._values
            if custom_key_value_fn is not None:
                self._keys, self._values = custom_key_value_fn(self._keys, self._values)
            self._batch_size, self._alignments_size = (size_along(self._keys, n) for n in (0, 1))
        self.dtype = self._keys.dtype
        masked = -math.inf if score_mask_value is None else score_mask_value
        self._probability_fn = lambda score, previous: probability_fn(
            _maybe_mask_score(score, lengths, masked), previous
        )

    memory_layer = property(lambda self: self._memory_layer)
    query_layer = property(lambda self: self._query_layer)
    values = property(lambda self: self._values)
    keys = property(lambda self: self._keys)
    batch_size = property(lambda self: self._batch_size)
    alignments_size = property(lambda self: self._alignments_size)
    state_size = property(lambda self: self._alignments_size)

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Tensor:
        return zero_state_tensors(self._alignments_size, batch_size, dtype)

    def initial_state(self, batch_size: Any, dtype: Any) -> Any:
        return self.initial_alignments(batch_size, dtype)


def _projection(units: int, name: str, dtype: Any) -> Any:
    return Dense(units, name=name, use_bias=False, dtype=dtype)


def _ignoring_state(probability_fn: Any) -> Any:
    return lambda score, _: (probability_fn or ops.softmax)(score)


def _luong_score(query: Tensor, keys: Tensor, scale: Any) -> Tensor:
    if query.shape[-1].value != keys.shape[-1].value:
        raise ValueError(
            "Incompatible or unknown inner dimensions between query and keys. "
            f"Query ({query}) has units: {query.shape[-1]}. Keys ({keys}) have units: "
            f"{keys.shape[-1]}. Perhaps you need to set num_units to the query's size?"
        )
    score = ops.squeeze(ops.matmul(ops.expand_dims(query, 1), keys, transpose_b=True), [1])
    if scale is True:
        scale = get_variable("attention_g", [], query.dtype, ones_initializer())
    return score if scale is None or scale is False else scale * score


def _bahdanau_score(processed_query: Tensor, keys: Tensor, normalize: bool) -> Tensor:
    units, dtype = depth_of(keys.shape), processed_query.dtype
    vector = get_variable("attention_v", [units], dtype)
    sums = keys + ops.expand_dims(processed_query, 1)
    if normalize:
        gain = get_variable("attention_g", [], dtype, constant_initializer(math.sqrt(1 / units)))
        sums += get_variable("attention_b", [units], dtype, constant_initializer())
        vector = gain * vector * ops.rsqrt(ops.reduce_sum(ops.square(vector)))
    return ops.reduce_sum(vector * ops.tanh(sums), [2])


class LuongAttention(_BaseAttentionMechanism):
    def __init__(
        self, num_units: int, memory: Any, memory_sequence_length: Any = None, scale: bool = False,
        probability_fn: Any = None, score_mask_value: Any = None, dtype: Any = None,
        custom_key_value_fn: Any = None, name: str = "LuongAttention",
    ) -> None:  # fmt: skip
        super().__init__(
            None, memory, _ignoring_state(probability_fn), memory_sequence_length,
            _projection(num_units, "memory_layer", dtype), True, score_mask_value,
            custom_key_value_fn, name,
        )  # fmt: skip
        self._num_units, self._scale = num_units, bool(scale)

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        with variable_scope(None, "luong_attention", [query]):
            score = _luong_score(query, self._keys, self._scale)
        alignments = self._probability_fn(score, state)
        return alignments, alignments


class BahdanauAttention(_BaseAttentionMechanism):
    def __init__(
        self, num_units: int, memory: Any, memory_sequence_length: Any = None,
        normalize: bool = False, probability_fn: Any = None, score_mask_value: Any = None,
        dtype: Any = None, custom_key_value_fn: Any = None, name: str = "BahdanauAttention",
    ) -> None:  # fmt: skip
        super().__init__(
            _projection(num_units, "query_layer", dtype), memory, _ignoring_state(probability_fn),
            memory_sequence_length, _projection(num_units, "memory_layer", dtype), True,
            score_mask_value, custom_key_value_fn, name,
        )  # fmt: skip
        self._num_units, self._normalize = num_units, normalize

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        with variable_scope(None, "bahdanau_attention", [query]):
            score = _bahdanau_score(self.query_layer(query), self._keys, self._normalize)
        alignments = self._probability_fn(score, state)
        return alignments, alignments


def hardmax(logits: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Hardmax", [logits]):
        logits = convert_to_tensor(logits, name="logits")
        return ops.one_hot(ops.argmax(logits, -1), size_along(logits, -1), dtype=logits.dtype)


def safe_cumprod(x: Any, *args: Any, **kwargs: Any) -> Tensor:
    """A cumulative product of probabilities that does not underflow."""
    x = convert_to_tensor(x, name="x")
    tiny = np.finfo(x.dtype.as_numpy_dtype).tiny
    return ops.exp(ops.cumsum(ops.log(ops.clip_by_value(x, tiny, 1)), *args, **kwargs))


def monotonic_attention(p_choose_i: Any, previous_attention: Any, mode: str) -> Tensor:
    """Where a reader that only moves forward stops (Raffel et al., 2017)."""
    stop = convert_to_tensor(p_choose_i, name="p_choose_i")
    previous = convert_to_tensor(previous_attention, name="previous_attention")
    if mode == "recursive":
        passed = ops.concat([ops.ones_like(stop[:, :1]), 1 - stop[:, :-1]], 1)
        reached = ops.scan(
            lambda before, here: here[0] * before + here[1],
            [ops.transpose(passed), ops.transpose(previous)],
            ops.zeros_like(stop[:, 0] + previous[:, 0]),
        )
        return stop * ops.transpose(reached)
    if mode == "parallel":
        passed = safe_cumprod(1 - stop, axis=1, exclusive=True)
        return stop * passed * ops.cumsum(previous / ops.clip_by_value(passed, 1e-10, 1.0), axis=1)
    if mode == "hard":
        stop *= ops.cumsum(previous, axis=1)
        return stop * ops.cumprod(1 - stop, axis=1, exclusive=True)
    raise ValueError("mode must be 'recursive', 'parallel', or 'hard'.")


def _monotonic_probability_fn(
    score: Tensor, previous_alignments: Tensor, sigmoid_noise: float, mode: str, seed: Any = None
) -> Tensor:
    if sigmoid_noise > 0:
        score += sigmoid_noise * ops.random_normal(ops.shape(score), dtype=score.dtype, seed=seed)
    stop = ops.cast(score > 0, score.dtype) if mode == "hard" else ops.sigmoid(score)
    return monotonic_attention(stop, previous_alignments, mode)


def _monotonic(noise: float, seed: Any, mode: str) -> Any:
    return functools.partial(_monotonic_probability_fn, sigmoid_noise=noise, mode=mode, seed=seed)


class _BaseMonotonicAttentionMechanism(_BaseAttentionMechanism):
    _score_bias_init = 0.0

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Tensor:
        return ops.one_hot(
            ops.zeros([batch_size], dtypes.int32), self._alignments_size, dtype=dtype
        )

    def _aligned(self, score: Tensor, state: Any) -> tuple[Tensor, Tensor]:
        start = constant_initializer(self._score_bias_init)
        bias = get_variable("attention_score_bias", [], score.dtype, start)
        alignments = self._probability_fn(score + bias, state)
        return alignments, alignments


class BahdanauMonotonicAttention(_BaseMonotonicAttentionMechanism):
    def __init__(
        self, num_units: int, memory: Any, memory_sequence_length: Any = None,
        normalize: bool = False, score_mask_value: Any = None, sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: Any = None, score_bias_init: float = 0.0, mode: str = "parallel",
        dtype: Any = None, name: str = "BahdanauMonotonicAttention",
    ) -> None:  # fmt: skip
        super().__init__(
            _projection(num_units, "query_layer", dtype), memory,
            _monotonic(sigmoid_noise, sigmoid_noise_seed, mode), memory_sequence_length,
            _projection(num_units, "memory_layer", dtype), True, score_mask_value, name=name,
        )  # fmt: skip
        self._num_units, self._normalize = num_units, normalize
        self._score_bias_init = score_bias_init

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        with variable_scope(None, "bahdanau_monotonic_attention", [query]):
            score = _bahdanau_score(self.query_layer(query), self._keys, self._normalize)
            return self._aligned(score, state)


class LuongMonotonicAttention(_BaseMonotonicAttentionMechanism):
    def __init__(
        self, num_units: int, memory: Any, memory_sequence_length: Any = None, scale: bool = False,
        score_mask_value: Any = None, sigmoid_noise: float = 0.0, sigmoid_noise_seed: Any = None,
        score_bias_init: float = 0.0, mode: str = "parallel", dtype: Any = None,
        name: str = "LuongMonotonicAttention",
    ) -> None:  # fmt: skip
        super().__init__(
            None, memory, _monotonic(sigmoid_noise, sigmoid_noise_seed, mode),
            memory_sequence_length, _projection(num_units, "memory_layer", dtype), True,
            score_mask_value, name=name,
        )  # fmt: skip
        self._num_units, self._scale = num_units, bool(scale)
        self._score_bias_init = score_bias_init

    def __call__(self, query: Any, state: Any) -> tuple[Tensor, Tensor]:
        with variable_scope(None, "luong_monotonic_attention", [query]):
            return self._aligned(_luong_score(query, self._keys, self._scale), state)
