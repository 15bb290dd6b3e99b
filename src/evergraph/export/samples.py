"""Makes up inputs that a model accepts, and compares an export's results with the Session's."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from evergraph.base import errors
from evergraph.export.program import Sizes
from evergraph.graph import Tensor
from evergraph.ops.static import static_ints, static_value

Arrays = dict[str, np.ndarray]

# For two samples: the open size of the first axis, and of the others.
_LENGTHS = [((2, 3), (7, 10)), ((2, 3), (32, 48)), ((7, 10), (7, 10)), ((1, 1), (64, 96))]
_SIDES = [((2, 3), (32, 48)), ((2, 1), (64, 128)), ((2, 1), (224, 256)), ((1, 1), (299, 321))]
_LAST_TRIES = [((64, 96), (64, 96)), ((1, 1), (256, 512))]
_LAST_TRIES += [((2, 1), (16000, 20000)), ((16000, 20000), (1, 2))]  # Audio.
_RANKS = (1, 2, 3)
_MOST_GUESSES = 16
_ROUNDING = 1e-4
_MOST_ELEMENTS = 1 << 24


class Sample(NamedTuple):
    inputs: Arrays
    outputs: Arrays
    random: set[str]  # The outputs that differ from run to run.


def _wanted_by_readers(tensor: Tensor) -> Sizes | None:
    """What the first layers ask of an input whose shape the graph does not give."""
    pending, seen = [tensor], set()
    while pending:
        for op in (x := pending.pop(0)).consumers():
            other = op.inputs[-1]
            if x is op.inputs[0] and op.type.startswith(("Conv", "Depthwise")) and other.shape:
                sizes = [None] * (other.shape.rank or 0)
                sizes[-1 if op.attrs["data_format"].endswith("C") else 1] = other.shape[-2].value
                return tuple(sizes)
            if x is op.inputs[0] and op.type == "MatMul" and other.shape.rank == 2:
                return None, other.shape[int(op.attrs["transpose_b"])].value
            if (
                op.type in ("Reshape", "Transpose")
                and not x.shape
                and (given := static_ints(other))
            ):
                if op.type == "Transpose":
                    return (None,) * len(given)
                if all(size and size > 0 for size in given[1:]):
                    first = given[0] if given[0] and given[0] > 0 else None
                    return (first, math.prod(given[1:]))[: len(given)]
            if op.type == "ExpandDims" and x is op.inputs[0]:
                wider, axis = _wanted_by_readers(op.outputs[0]), static_value(other)
                if wider and axis is not None:
                    return tuple(n for at, n in enumerate(wider) if at != axis % len(wider))
            if op.type.startswith("Assign") and op.inputs[0].shape:
                return op.inputs[0].shape.sizes
            is_like = op.definition.formula or op.type in ("Identity", "Cast", "Pad", "MirrorPad")
            others = [each for each in op.inputs if each is not x and each.dtype.is_floating]
            if is_like and op not in seen and all(static_value(y) is not None for y in others):
                seen.add(op)
                pending += op.outputs
    return None


def likely_sizes(tensor: Tensor, is_alone: bool) -> Sizes:
    sizes = tensor.shape.sizes
    if sizes is None or sizes[-1:] == (None,):
        wanted = _wanted_by_readers(tensor)
        if sizes is None:
            return (None,) * is_alone if wanted is None else wanted
        if wanted and len(wanted) == len(sizes):
            return tuple(b if a is None else a for a, b in zip(sizes, wanted))
    return sizes


def other_sizes(
    inputs: Mapping[str, Tensor], likely: Mapping[str, Sizes]
) -> list[dict[str, Sizes]]:
    """More guesses at the ranks of inputs that have no shape, as in any frozen graph before 1.2."""
    first = next(iter(inputs), None)
    keys = [
        key
        for key, x in inputs.items()
        if x.shape.rank is None and (x.dtype.is_integer or key == first) and not any(likely[key])
    ]
    alike = ((rank,) * len(keys) for rank in _RANKS)
    ranks = itertools.chain(alike, itertools.product(_RANKS, repeat=len(keys)))
    guesses = dict.fromkeys(itertools.islice(ranks, _MOST_GUESSES))
    found = ({**likely, **{key: (None,) * n for key, n in zip(keys, each)}} for each in guesses)
    return [each for each in found if each != likely]


def _array(tensor: Tensor, shape: list[int], turn: int, level: float, small: bool) -> np.ndarray:
    random, dtype = np.random.default_rng([turn, len(tensor.name)]), tensor.dtype.base_dtype
    if dtype.kind in "fc":
        array = random.random(shape) if shape else np.array(level)
    elif dtype.is_bool:
        array = random.random(shape) < 0.7 if shape else np.array(bool(turn))
    elif dtype.size == 1:
        array = random.integers(0, dtype.max, shape)
    elif len(shape) > 1:  # Ids, or a mask.
        array = random.integers(0, 2, shape)
        array[:, :1] = 1
    else:  # Lengths, or labels.
        array = np.ones(shape) if small else random.integers(1, 4, shape)
    return np.asarray(array, dtype.as_numpy_dtype)


def _candidates(
    inputs: Mapping[str, Tensor], sizes: Mapping[str, Sizes], level: float
) -> Iterator[list[Arrays]]:
    is_image = any(each[1:].count(None) > 1 for each in sizes.values())
    tried = set()
    for (firsts, others), small in itertools.product(
        (_SIDES if is_image else _LENGTHS) + _LAST_TRIES, (False, True)
    ):
        shapes = [
            {
                key: [(other if axis else first) if n is None else n for axis, n in enumerate(each)]
                for key, each in sizes.items()
            }
            for first, other in zip(firsts, others)
        ]
        mark = repr(shapes), small and any(x.dtype.is_integer for x in inputs.values())
        if mark not in tried and sum(map(math.prod, shapes[1].values())) < _MOST_ELEMENTS:
            tried.add(mark)
            yield [
                {key: _array(x, shape[key], turn, level, small) for key, x in inputs.items()}
                for turn, shape in enumerate(shapes)
            ]


def sampled(run: Callable[[Arrays], Arrays], inputs: Arrays, draws: bool) -> Sample:
    outputs = run(inputs)
    again = run(inputs) if draws else outputs
    # A second run may be compiled, and so round differently.
    differing = {key for key, x in outputs.items() if _gap(again[key], x)[0] > _ROUNDING}
    return Sample(inputs, outputs, differing)


def find_samples(
    run: Callable[[Arrays], Arrays],
    inputs: Mapping[str, Tensor],
    sizes: Mapping[str, Sizes],
    draws: bool,
) -> list[Sample]:
    """One or two samples, of different sizes if any are open. Raises if the Session takes none."""
    has_scalars = any(x.dtype.is_floating and not sizes[key] for key, x in inputs.items())
    # A keep probability of one, or a rate of zero, turns dropout off.
    levels = (1.0, 0.0, 0.75) if draws and has_scalars else (0.75,)
    failures: list[Exception] = []
    best: list[Sample] = []
    for level in levels:
        for pair in _candidates(inputs, sizes, level):
            found = []
            try:
                for each in pair:
                    found.append(sampled(run, each, draws))
            except (errors.OpError, ValueError) as error:
                failures.append(error)
            best = max(best, found, key=_worth)
            if found or any(isinstance(x, errors.DeadlineExceededError) for x in failures):
                break
        if all(_worth(best)):
            break
    if not best:
        raise failures[0] if failures else ValueError("The inputs are too large.")
    return best


def _worth(found: list[Sample]) -> tuple[bool, ...]:
    outputs = [x for each in found for x in each.outputs.values()]
    return (
        bool(found),
        all(np.isfinite(x).all() for x in outputs),
        not any(each.random for each in found),
    )


class Difference(NamedTuple):
    relative: float
    absolute: float
    output: str


def _gap(found: Any, wanted: Any) -> tuple[float, float]:
    """As a share of the largest value, or of the number of integers; and as it is."""
    a, b = np.asarray(found, complex), np.asarray(wanted, complex)
    if a.shape != b.shape:
        return math.inf, math.inf
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    gaps = abs(a[differs] - b[differs])
    gap = float(np.where(np.isnan(gaps), math.inf, gaps).max(initial=0))
    if np.asarray(wanted).dtype.kind in "iub":  # A near tie may flip a few of many labels.
        return gaps.size / max(b.size, 1), gap
    return gap / float(abs(b[np.isfinite(b)]).max(initial=1e-3)), gap


def differences(sample: Sample, found: Mapping[str, Any]) -> Iterator[Difference]:
    """Each output's. One that is random counts only by its type and rank."""
    for key, wanted in sample.outputs.items():
        if (found[key].dtype, found[key].ndim) != (wanted.dtype, wanted.ndim):
            yield Difference(math.inf, math.inf, key)
        elif key not in sample.random:
            yield Difference(*_gap(found[key], wanted), key)
