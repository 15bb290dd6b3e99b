"""Batches whose examples are dropped or repeated at random, to change their mix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.data.batching import batch, maybe_batch
from evergraph.graph import Tensor, control_dependencies, convert_to_tensor, name_scope
from evergraph.train.moving_averages import assign_moving_average
from evergraph.variables import Variable, get_local_variable, variable_scope
from evergraph.variables.initializers import Zeros


def resample_at_rate(
    inputs: Any, rates: Any, scope: str | None = None, seed: int | None = None,
    back_prop: bool = False,
) -> list[Tensor]:  # fmt: skip
    """Each row, a Poisson-distributed number of times."""
    with name_scope(scope, "resample_at_rate", [*inputs, rates]):
        counts = ops.random_poisson(convert_to_tensor(rates), [], dtypes.int32, seed)
        rows = ops.where(ops.sequence_mask(counts))[:, 0]
        return [ops.gather(each, rows) for each in inputs]


def weighted_resample(
    inputs: Any, weights: Any, overall_rate: Any, scope: Any = None, mean_decay: float = 0.999,
    seed: int | None = None,
) -> tuple[list[Tensor], Tensor]:  # fmt: skip
    """Rows drawn in proportion to their weights, and the rate at which each was drawn."""
    with variable_scope(scope, "weighted_resample"):
        weights = convert_to_tensor(weights)
        mean = get_local_variable("estimated_mean", [], weights.dtype.base_dtype, Zeros())
        estimate = assign_moving_average(mean, ops.reduce_mean(weights), mean_decay, True)
        rates = weights * overall_rate / estimate
        rates, *rows = resample_at_rate([rates, *inputs], rates, seed=seed)
        return rows, rates


def rejection_sample(
    tensors: Any, accept_prob_fn: Callable[[Any], Any], batch_size: Any, queue_threads: int = 1,
    enqueue_many: bool = False, prebatch_capacity: int = 16, prebatch_threads: int = 1,
    runtime_checks: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    with variable_scope(name, "rejection_sample", tensors):
        tensors = [convert_to_tensor(each) for each in tensors]
        if enqueue_many:
            ones = batch(tensors, 1, prebatch_threads, prebatch_capacity, enqueue_many=True)
            tensors = [each[0] for each in (ones if len(tensors) > 1 else [ones])]
        chance = ops.to_float(accept_prob_fn(tensors))
        if runtime_checks:
            problem = "accept_prob_fn must give a probability, but gave"
            with control_dependencies(
                [ops.Assert((chance >= 0) & (chance <= 1), [problem, chance])]
            ):
                chance = ops.identity(chance)
        kept = maybe_batch(tensors, ops.random_uniform([]) < chance, batch_size, queue_threads)
        return kept if len(tensors) > 1 else [kept]


def _probabilities(given: Any, label: str) -> Tensor:
    shares = ops.to_float(given)
    if shares.shape.rank != 1 or not shares.shape.is_fully_defined():
        raise ValueError(f"{label} must be a vector of known length, not of shape {shares.shape}.")
    known = ops.constant_value(convert_to_tensor(given))
    if known is not None and (known.min() < 0 or not np.isclose(known.sum(), 1, atol=1e-5)):
        raise ValueError(f"{label} must be non-negative and sum to 1, but is {known}.")
    return shares


def _shares_so_far(labels: Tensor, classes: int) -> Tensor:
    # Starting at ten of each keeps the first estimates from being wild.
    seen = Variable(ops.constant(10, dtypes.int64, [classes]), False, name="class_count")
    counts = ops.assign_add(
        seen, ops.reduce_sum(ops.one_hot(labels, classes, dtype=dtypes.int64), 0)
    )
    return ops.to_float(counts / ops.reduce_sum(counts))


def stratified_sample(
    tensors: Any, labels: Any, target_probs: Any, batch_size: Any, init_probs: Any = None,
    enqueue_many: bool = False, queue_capacity: int = 16, threads_per_queue: int = 1,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor]:  # fmt: skip
    """Batches whose classes come in the proportions `target_probs`."""
    with variable_scope(name, "stratified_sample", [*tensors, labels]):
        parts = [convert_to_tensor(each) for each in (*tensors, labels)]
        parts = parts if enqueue_many else [each[None] for each in parts]
        labels = parts[-1]
        labels.shape.with_rank(1)
        target = _probabilities(target_probs, "target_probs")
        if init_probs is None:
            source = _shares_so_far(labels, int(target.shape[0]))
        else:
            source = _probabilities(init_probs, "init_probs")
            source.shape.assert_is_compatible_with(target.shape)
        problem = "A class with a target probability has an initial probability of zero."
        with control_dependencies(
            [ops.Assert(ops.reduce_all((source > 0) | (target <= 0)), [problem])]
        ):
            wanted = ops.div_no_nan(target, source)
        chances = ops.gather(wanted / ops.reduce_max(wanted), labels)
        keep = ops.random_uniform(ops.shape(labels)) < chances
        *data, labels = maybe_batch(
            parts, keep, batch_size, threads_per_queue, queue_capacity, True
        )
        return data, labels
