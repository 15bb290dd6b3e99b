"""Helpers: how a decoder picks a symbol at each step, and what it reads next."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, name_scope
from evergraph.keras.layers.calls import map_leaves
from evergraph.nn.rnn.stepping import as_tensors, transpose_batch_time
from evergraph.ops.arrays.common import size_along


def embedder(embedding: Any) -> Callable[[Tensor], Any]:
    return embedding if callable(embedding) else lambda ids: ops.embedding_lookup(embedding, ids)


def start_and_end(start_tokens: Any, end_token: Any) -> tuple[Tensor, Tensor]:
    start = convert_to_tensor(start_tokens, dtypes.int32, "start_tokens")
    end = convert_to_tensor(end_token, dtypes.int32, "end_token")
    if start.shape.rank != 1:
        raise ValueError("start_tokens must be a vector")
    if end.shape.rank != 0:
        raise ValueError("end_token must be a scalar")
    return start, end


def _unstack_ta(x: Tensor) -> Any:
    return ops.TensorArray(x.dtype, ops.shape(x)[0], element_shape=x.shape[1:]).unstack(x)


def _drawn(logits: Tensor, seed: Any) -> Tensor:
    return ops.cast(ops.multinomial(logits, 1, seed)[:, 0], dtypes.int32)


class Helper:
    """Subclasses give `batch_size`, `initialize`, `sample` and `next_inputs`."""

    _batch_size: Any = None
    _sample_ids_shape = TensorShape([])
    _sample_ids_dtype = dtypes.int32

    batch_size = property(lambda self: self._batch_size)
    sample_ids_shape = property(lambda self: self._sample_ids_shape)
    sample_ids_dtype = property(lambda self: self._sample_ids_dtype)


class CustomHelper(Helper):
    def __init__(
        self, initialize_fn: Any, sample_fn: Any, next_inputs_fn: Any, sample_ids_shape: Any = None,
        sample_ids_dtype: Any = None,
    ) -> None:  # fmt: skip
        self._initialize_fn, self._sample_fn = initialize_fn, sample_fn
        self._next_inputs_fn = next_inputs_fn
        self._sample_ids_shape = TensorShape(sample_ids_shape or [])
        self._sample_ids_dtype = sample_ids_dtype or dtypes.int32

    def initialize(self, name: str | None = None) -> Any:
        finished, inputs = self._initialize_fn()
        self._batch_size = ops.size(finished)
        return finished, inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class TrainingHelper(Helper):
    """Reads the given inputs, whatever the decoder says."""

    def __init__(
        self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None
    ) -> None:
        with name_scope(name, "TrainingHelper", [*nest.flatten(inputs), sequence_length]):
            is_data = isinstance(inputs, list) and not hasattr(nest.flatten(inputs)[0], "shape")
            self._inputs = convert_to_tensor(inputs) if is_data else as_tensors(inputs)
            steps = self._inputs if time_major else map_leaves(transpose_batch_time, self._inputs)
            self._input_tas = map_leaves(_unstack_ta, steps)
            self._sequence_length = convert_to_tensor(sequence_length, name="sequence_length")
            if (shape := self._sequence_length.shape).rank != 1:
                raise ValueError(f"Expected sequence_length to be a vector, but got shape: {shape}")
            self._zero_inputs = map_leaves(lambda x: ops.zeros_like(x[0]), steps)
            self._batch_size = ops.size(self._sequence_length)

    inputs = property(lambda self: self._inputs)
    sequence_length = property(lambda self: self._sequence_length)

    def _read(self, time: Any, arrays: Any) -> tuple[Tensor, Any]:
        """Which rows have ended by `time`, and the step there: zeros once all have."""
        finished = time >= ops.cast(self._sequence_length, dtypes.int32)
        going = ops.logical_not(ops.reduce_all(finished))
        index = time * ops.cast(going, dtypes.int32)

        def read(array: Any) -> Tensor:
            x = array.read(index)
            return ops.where(going, x, ops.zeros_like(x))

        return finished, map_leaves(read, arrays)

    def initialize(self, name: str | None = None) -> Any:
        return self._read(ops.constant(0), self._input_tas)

    def sample(self, time: Any, outputs: Any, state: Any = None, name: Any = None) -> Any:
        return ops.cast(ops.argmax(outputs, -1), dtypes.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: Any = None
    ) -> Any:
        return *self._read(time + 1, self._input_tas), state


class _ScheduledHelper(TrainingHelper):
    def _schedule(self, probability: Any, seed: Any) -> None:
        self._sampling_probability = convert_to_tensor(probability, name="sampling_probability")
        if self._sampling_probability.shape.rank not in (0, 1):
            raise ValueError(
                "sampling_probability must be either a scalar or a vector. "
                f"saw shape: {self._sampling_probability.shape}"
            )
        self._scheduling_seed = seed

    def _chosen(self) -> Tensor:
        chance = ops.cast(self._sampling_probability, dtypes.float32)
        return ops.random_uniform([self.batch_size], seed=self._scheduling_seed) < chance


class ScheduledEmbeddingTrainingHelper(_ScheduledHelper):
    """Now and then reads a symbol drawn from its own output. The id is -1 where it does not."""

    def __init__(
        self, inputs: Any, sequence_length: Any, embedding: Any, sampling_probability: Any,
        time_major: bool = False, seed: Any = None, scheduling_seed: Any = None, name: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(inputs, sequence_length, time_major, name)
        self._schedule(sampling_probability, scheduling_seed)
        self._embedding_fn, self._seed = embedder(embedding), seed

    def sample(self, time: Any, outputs: Any, state: Any = None, name: Any = None) -> Any:
        drawn = _drawn(outputs, self._seed)
        return ops.where(self._chosen(), drawn, -ops.ones_like(drawn))

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: Any = None
    ) -> Any:
        finished, given, state = super().next_inputs(time, outputs, state)
        sampled = self._embedding_fn(ops.maximum(sample_ids, 0))
        return finished, ops.where(sample_ids >= 0, sampled, given), state


class ScheduledOutputTrainingHelper(_ScheduledHelper):
    """Now and then reads its own output. The id tells where it did."""

    def __init__(
        self, inputs: Any, sequence_length: Any, sampling_probability: Any,
        time_major: bool = False, seed: Any = None, next_inputs_fn: Any = None,
        auxiliary_inputs: Any = None, name: Any = None,
    ) -> None:  # fmt: skip
        self._auxiliary_input_tas = None
        if auxiliary_inputs is not None:
            extra = TrainingHelper(auxiliary_inputs, sequence_length, time_major)
            self._auxiliary_input_tas = extra._input_tas
            inputs = ops.concat([inputs, extra.inputs], -1)
        super().__init__(inputs, sequence_length, time_major, name)
        self._schedule(sampling_probability, seed)
        self._next_inputs_fn = next_inputs_fn

    def sample(self, time: Any, outputs: Any, state: Any = None, name: Any = None) -> Any:
        return ops.cast(self._chosen(), dtypes.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any = None, name: Any = None
    ) -> Any:
        finished, given, state = super().next_inputs(time, outputs, state)
        own = self._next_inputs_fn(outputs) if self._next_inputs_fn else outputs
        if self._auxiliary_input_tas is not None:
            own = ops.concat([own, self._read(time + 1, self._auxiliary_input_tas)[1]], -1)
        return finished, ops.where(ops.cast(sample_ids, dtypes.bool), own, given), state


class GreedyEmbeddingHelper(Helper):
    """Reads the likeliest symbol of its own last output."""

    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        self._embedding_fn = embedder(embedding)
        self._start_tokens, self._end_token = start_and_end(start_tokens, end_token)
        self._batch_size = ops.size(self._start_tokens)
        self._start_inputs = self._embedding_fn(self._start_tokens)

    def initialize(self, name: str | None = None) -> Any:
        return ops.fill([self._batch_size], False), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        if not isinstance(outputs, Tensor):
            raise TypeError(f"Expected outputs to be a single Tensor, got: {type(outputs)}")
        return ops.argmax(outputs, -1, output_type=dtypes.int32)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        finished = ops.equal(sample_ids, self._end_token)
        # Once every row has ended, the end token need not have an embedding.
        ids = ops.where(ops.reduce_all(finished), self._start_tokens, sample_ids)
        return finished, self._embedding_fn(ids), state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Reads a symbol drawn from its own last output."""

    def __init__(
        self, embedding: Any, start_tokens: Any, end_token: Any, softmax_temperature: Any = None,
        seed: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature, self._seed = softmax_temperature, seed

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        temperature = self._softmax_temperature
        return _drawn(outputs if temperature is None else outputs / temperature, self._seed)


class InferenceHelper(Helper):
    def __init__(
        self, sample_fn: Any, sample_shape: Any, sample_dtype: Any, start_inputs: Any, end_fn: Any,
        next_inputs_fn: Any = None,
    ) -> None:  # fmt: skip
        self._sample_fn, self._end_fn, self._next_inputs_fn = sample_fn, end_fn, next_inputs_fn
        self._sample_ids_shape, self._sample_ids_dtype = TensorShape(sample_shape), sample_dtype
        self._start_inputs = convert_to_tensor(start_inputs, name="start_inputs")
        self._batch_size = convert_to_tensor(size_along(self._start_inputs, 0))

    def initialize(self, name: str | None = None) -> Any:
        return ops.fill([self._batch_size], False), self._start_inputs

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:
        return self._sample_fn(outputs)

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        inputs = self._next_inputs_fn(sample_ids) if self._next_inputs_fn else sample_ids
        return self._end_fn(sample_ids), inputs, state
