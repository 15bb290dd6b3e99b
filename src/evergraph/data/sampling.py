"""Datasets of numbers, and datasets that choose among others."""

from collections.abc import Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.data import arguments, specs
from evergraph.data.dataset import Dataset, build
from evergraph.data.transformations import Transformation, scan
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.ops.datasets import ordering, starting

_NUMBER = specs.TensorSpec([], dtypes.int64)
_SMOOTHING = 10


def Counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> Dataset:
    first, step = convert_to_tensor(start, dtype, "start"), convert_to_tensor(step, dtype, "step")
    return Dataset.from_tensors(0).repeat().apply(scan(first, lambda n, _: (n + step, n)))


class RandomDataset(Dataset):
    def __init__(self, seed: Any = None) -> None:
        super().__init__(build(starting.RANDOM, _NUMBER, *arguments.seeds(seed)), _NUMBER)


def choose_from_datasets(datasets: Sequence[Dataset], choice_dataset: Dataset) -> Dataset:
    choices = choice_dataset.element_spec
    if not (isinstance(choices, specs.Spec) and _NUMBER.is_compatible_with(choices)):
        raise TypeError("`choice_dataset` must be a dataset of scalar `tf.int64` tensors.")
    if not datasets:
        raise ValueError("`datasets` must hold at least one dataset.")
    spec = datasets[0].element_spec
    for each in datasets[1:]:
        spec = specs.widened(
            spec, each.element_spec, "All datasets must have the same type and class"
        )
    variants = [each._variant_tensor for each in datasets]
    return choice_dataset._then(ordering.DIRECTED_INTERLEAVE, variants, spec=spec)


def _drawn(weights: Tensor, seeds: Tensor) -> Tensor:
    logits = ops.log(ops.reshape(weights, [1, -1]))
    return ops.reshape(ops.stateless_multinomial(logits, 1, seeds), [])


def sample_from_datasets(
    datasets: Sequence[Dataset], weights: Any = None, seed: Any = None
) -> Dataset:
    seeds = RandomDataset(seed).batch(2)
    if isinstance(weights, Dataset):
        return choose_from_datasets(datasets, Dataset.zip((weights, seeds)).map(_drawn))
    shares = convert_to_tensor(
        [1.0] * len(datasets) if weights is None else weights, name="weights"
    )
    if shares.dtype not in (dtypes.float32, dtypes.float64):
        raise TypeError(
            "`weights` must be convertible to a tensor of `tf.float32` or `tf.float64`."
        )
    if not shares.shape.is_compatible_with([len(datasets)]):
        raise ValueError("`weights` must be a vector of length `len(datasets)`.")
    return choose_from_datasets(datasets, seeds.map(lambda pair: _drawn(shares, pair)))


def rejection_resample(
    class_func: Any, target_dist: Any, initial_dist: Any = None, seed: Any = None
) -> Transformation:
    """Gives (class, element) pairs, dropping some so that the classes have the target's shares."""

    def apply(dataset: Dataset) -> Dataset:
        target = ops.cast(target_dist, dtypes.float32)
        is_tuple = type(dataset.element_spec) is tuple

        def judged(counts: Tensor, pair: Any) -> Any:
            element, seeds = pair
            kind = class_func(*element) if is_tuple else class_func(element)
            if initial_dist is None:
                counts += ops.one_hot(kind, ops.size(target), dtype=dtypes.float64)
            ratios = target / ops.maximum(ops.cast(counts, dtypes.float32), 1e-30)
            chance = ops.gather(ratios, kind) / ops.reduce_max(ratios)
            return counts, (ops.stateless_random_uniform([], seeds) < chance, (kind, element))

        seen = ops.ones_like(target) * _SMOOTHING if initial_dist is None else initial_dist
        pairs = Dataset.zip((dataset, RandomDataset(seed).batch(2)))
        verdicts = pairs.apply(scan(ops.cast(seen, dtypes.float64), judged))
        return verdicts.filter(lambda is_kept, _: is_kept).map(lambda _, pair: pair)

    return apply
