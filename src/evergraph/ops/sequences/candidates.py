"""Candidate samplers: a few classes drawn to stand for a large vocabulary."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph.base import errors
from evergraph.formats.text_files import read_vocabulary
from evergraph.graph import Effect, OpDef, Operation, Tensor, attr
from evergraph.ops.context import Context
from evergraph.ops.random.streams import SEED_ATTRS, seed_attrs, stream_of

__all__ = [
    "all_candidate_sampler", "compute_accidental_hits", "fixed_unigram_candidate_sampler",
    "learned_unigram_candidate_sampler", "log_uniform_candidate_sampler",
    "uniform_candidate_sampler",
]  # fmt: skip

Candidates = tuple[Tensor, Tensor, Tensor]
# How far a run moves the stream on, for each class that it gives.
_BLOCKS_PER_CANDIDATE = 512


def _sampler(kind: str, **attrs: Any) -> OpDef:
    definition = OpDef(
        f"{kind}CandidateSampler(true_classes: int64) -> sampled_candidates: int64, "
        "true_expected_count: float32, sampled_expected_count: float32",
        effect=Effect.STATE, on_host=True, num_true=attr.INT, num_sampled=attr.INT,
        unique=attr.BOOL, **attrs, **SEED_ATTRS,
    )  # fmt: skip
    definition.no_gradient()

    @definition.shape
    def _(classes: Tensor, *, num_true: int, num_sampled: int) -> Any:
        if min(num_true, num_sampled) < 1:
            raise ValueError("num_true and num_sampled must be at least 1")
        return [[num_sampled], [classes.shape.with_rank(2)[0], num_true], [num_sampled]]

    return definition


UNIFORM = _sampler("Uniform", range_max=attr.INT)
LOG_UNIFORM = _sampler("LogUniform", range_max=attr.INT)
LEARNED_UNIGRAM = _sampler("LearnedUnigram", range_max=attr.INT)
FIXED_UNIGRAM = _sampler(
    "FixedUnigram", range_max=attr.INT, vocab_file=attr.STRING(""), distortion=attr.FLOAT(1.0),
    num_reserved_ids=attr.INT(0), num_shards=attr.INT(1), shard=attr.INT(0),
    unigrams=attr.FLOATS([]),
)  # fmt: skip
ALL = _sampler("All")


def _builder(definition: OpDef, label: str) -> Callable[..., Candidates]:
    def sampler(
        true_classes: Any, num_true: int, num_sampled: int, unique: bool, range_max: int,
        seed: int | None = None, name: str | None = None,
    ) -> Candidates:  # fmt: skip
        return definition(
            true_classes, num_true=num_true, num_sampled=num_sampled, unique=unique,
            range_max=range_max, name=name, **seed_attrs(seed),
        )  # fmt: skip

    sampler.__name__ = sampler.__qualname__ = f"{label}_candidate_sampler"
    return sampler


uniform_candidate_sampler = _builder(UNIFORM, "uniform")
log_uniform_candidate_sampler = _builder(LOG_UNIFORM, "log_uniform")
learned_unigram_candidate_sampler = _builder(LEARNED_UNIGRAM, "learned_unigram")


def fixed_unigram_candidate_sampler(
    true_classes: Any, num_true: int, num_sampled: int, unique: bool, range_max: int,
    vocab_file: str = "", distortion: float = 1.0, num_reserved_ids: int = 0, num_shards: int = 1,
    shard: int = 0, unigrams: Any = (), seed: int | None = None, name: str | None = None,
) -> Candidates:  # fmt: skip
    return FIXED_UNIGRAM(
        true_classes, num_true=num_true, num_sampled=num_sampled, unique=unique,
        range_max=range_max, vocab_file=vocab_file, distortion=distortion,
        num_reserved_ids=num_reserved_ids, num_shards=num_shards, shard=shard,
        unigrams=[float(each) for each in unigrams], name=name, **seed_attrs(seed),
    )  # fmt: skip


def all_candidate_sampler(
    true_classes: Any, num_true: int, num_sampled: int, unique: bool, seed: int | None = None,
    name: str | None = None,
) -> Candidates:  # fmt: skip
    options = {"num_true": num_true, "num_sampled": num_sampled, "unique": unique}
    return ALL(true_classes, name=name, **options, **seed_attrs(seed))


def _fractions(words: np.ndarray) -> np.ndarray:
    """A number in [0, 1) from each pair of words."""
    return ((words[::2] & 0xFFFFF) * 2.0**32 + words[1::2]) / 2.0**52


def _check_true(classes: np.ndarray, num_true: int) -> None:
    if classes.ndim != 2 or classes.shape[1] != num_true:
        raise errors.InvalidArgumentError.of(
            f"true_classes must have num_true columns, expected: {num_true}, but its shape is "
            f"{list(classes.shape)}"
        )


def _sample(
    classes: np.ndarray, op: Operation, context: Context, draw: Callable[[np.ndarray], np.ndarray],
    chance: Callable[[np.ndarray], np.ndarray], possible: int,
) -> Any:  # fmt: skip
    """`draw` turns random words into classes, of which `possible` have any chance."""
    count, unique = op.attrs["num_sampled"], op.attrs["unique"]
    _check_true(classes, op.attrs["num_true"])
    if possible < (count if unique else 1):
        raise errors.InvalidArgumentError.of(
            f"Sampler's range is too small: {count} classes are wanted, of {possible}."
        )
    source = stream_of(op, context).source(count * _BLOCKS_PER_CANDIDATE)
    sampled, tries, blocks = np.zeros(0, np.int64), 0, 0
    while len(sampled) < count:
        offsets = np.arange(blocks, blocks + min(max(count, blocks), 2**18), dtype=np.uint64)
        drawn = draw(source.blocks(offsets).ravel()).astype(np.int64)
        places = np.arange(len(drawn))
        if unique:
            places = np.sort(np.unique(drawn, return_index=True)[1])
            places = places[~np.isin(drawn[places], sampled)] if len(sampled) else places
        places = places[: count - len(sampled)]
        sampled, blocks = np.concatenate([sampled, drawn[places]]), blocks + len(offsets)
        tries += places[-1] + 1 if len(sampled) == count else len(drawn)

    def expected(values: np.ndarray) -> np.ndarray:
        p = chance(values)
        with np.errstate(divide="ignore"):
            return p * count if tries == count else -np.expm1(tries * np.log1p(-p))

    return sampled, expected(classes), expected(sampled)


@UNIFORM.kernel
def _(classes: np.ndarray, *, range_max: int, op: Operation, context: Context) -> Any:
    def chance(values: np.ndarray) -> np.ndarray:
        return np.full(values.shape, 1 / range_max)

    return _sample(classes, op, context, lambda words: words % range_max, chance, range_max)


@LOG_UNIFORM.kernel
def _(classes: np.ndarray, *, range_max: int, op: Operation, context: Context) -> Any:
    span = math.log1p(max(range_max, 0))
    return _sample(
        classes,
        op,
        context,
        lambda words: (np.exp(_fractions(words) * span).astype(np.int64) - 1) % range_max,
        lambda values: np.log((values + 2.0) / (values + 1.0)) / span,
        range_max,
    )


class _Weights:
    def __init__(self, weights: np.ndarray) -> None:
        self.weights, self.sums = weights, np.cumsum(weights)
        self.possible = int(np.count_nonzero(np.diff(self.sums, prepend=0) > 0))

    def draw(self, words: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.sums, _fractions(words) * self.sums[-1], "right")

    def chance(self, values: np.ndarray) -> np.ndarray:
        inside = (values >= 0) & (values < len(self.weights))
        return self.weights[values * inside] * inside / self.sums[-1]


@LEARNED_UNIGRAM.kernel
def _(classes: np.ndarray, *, range_max: int, op: Operation, context: Context) -> Any:
    if classes.size and not 0 <= classes.min() <= classes.max() < range_max:
        raise errors.InvalidArgumentError.of(f"true_classes must lie in [0, {range_max}).")
    counts = context.resource(op, lambda: np.ones(range_max))
    seen = _Weights(counts.copy())
    result = _sample(classes, op, context, seen.draw, seen.chance, range_max)
    np.add.at(counts, classes.ravel(), 1)
    return result


def _fixed_weights(attrs: Any, context: Context) -> _Weights:
    path, counts = attrs["vocab_file"], attrs["unigrams"]
    if bool(path) == bool(len(counts)):
        raise errors.InvalidArgumentError.of("Must provide one of vocab_file and unigrams.")
    if path:
        lines = filter(None, read_vocabulary(context.checked_path(path)))
        try:
            counts = [float(line.rpartition(b",")[2]) for line in lines]
        except ValueError as error:
            raise errors.InvalidArgumentError.of(f"Wrong vocabulary format: {error}") from None
    distorted = np.array(counts, np.float64) ** attrs["distortion"]
    weights = np.concatenate([np.zeros(attrs["num_reserved_ids"]), distorted])
    weights = weights[attrs["shard"] :: attrs["num_shards"]]
    if len(weights) != attrs["range_max"] or not (np.isfinite(weights) & (weights >= 0)).all():
        raise errors.InvalidArgumentError.of(
            f"range_max is {attrs['range_max']}, so there must be as many unigrams, none of them "
            f"negative; there are {len(weights)}, reserved ids included."
        )
    return _Weights(weights)


@FIXED_UNIGRAM.kernel
def _(classes: np.ndarray, *, op: Operation, context: Context) -> Any:
    fixed = context.resource(op, lambda: _fixed_weights(op.attrs, context))
    return _sample(classes, op, context, fixed.draw, fixed.chance, fixed.possible)


@ALL.kernel
def _(classes: np.ndarray, *, num_true: int, num_sampled: int) -> Any:
    _check_true(classes, num_true)
    return np.arange(num_sampled), np.ones(classes.shape), np.ones(num_sampled)


COMPUTE_ACCIDENTAL_HITS = OpDef(
    "ComputeAccidentalHits(true_classes: int64, sampled_candidates: int64) "
    "-> indices: int32, ids: int64, weights: float32",
    on_host=True,
    num_true=attr.INT,
    **SEED_ATTRS,
)
COMPUTE_ACCIDENTAL_HITS.shape(lambda classes, sampled: [[None]] * 3)
COMPUTE_ACCIDENTAL_HITS.no_gradient()


def compute_accidental_hits(
    true_classes: Any, sampled_candidates: Any, num_true: int, seed: int | None = None,
    name: str | None = None,
) -> Candidates:  # fmt: skip
    return COMPUTE_ACCIDENTAL_HITS(
        true_classes, sampled_candidates, num_true=num_true, name=name, **seed_attrs(seed)
    )


@COMPUTE_ACCIDENTAL_HITS.kernel
def _(classes: np.ndarray, sampled: np.ndarray, *, num_true: int) -> Any:
    _check_true(classes, num_true)
    place = {value: index for index, value in enumerate(sampled.tolist())}
    places = np.array([place.get(value, -1) for value in classes.ravel().tolist()], np.int64)
    hits = np.flatnonzero(places >= 0)
    return hits // num_true, places[hits], np.full(len(hits), np.finfo(np.float32).min)
