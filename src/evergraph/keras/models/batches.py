"""Where a model's batches come from: arrays, generators, Sequences, datasets and tensors."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from evergraph.base import errors, nest
from evergraph.graph import Tensor
from evergraph.keras import state
from evergraph.keras.models.feeding import Feed, sample_count

# Makes a feed from `x`, `y` and `sample_weight`.
ToFeed = Callable[..., Feed]


class Batches:
    """Each `epoch()` gives feeds. Progress counts `samples` if they are known, and else `steps`."""

    samples: int | None = None
    order: Any = None  # If given, each epoch shuffles the order of the one before.
    steps: int | None = None
    batch_size: int | None = None
    # Whether the training loss counts each batch by its size.
    is_weighted = True

    def epoch(self) -> Iterator[Feed]:
        raise NotImplementedError

    def rewind(self) -> None:
        """Makes the next epoch begin at the start, if the source can go back."""


class Arrays(Batches):
    def __init__(self, feed: Feed, batch_size: int, shuffle: Any) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}.")
        self.feed, self.batch_size, self.shuffle = feed, batch_size, shuffle
        self.samples = sample_count(feed)
        if not self.samples:
            raise ValueError("The arrays given to the model are empty.")

    def epoch(self) -> Iterator[Feed]:
        assert self.samples and self.batch_size
        size = self.batch_size
        parts: list[Any] = [slice(start, start + size) for start in range(0, self.samples, size)]
        if self.shuffle == "batch":
            whole = self.samples // size
            parts[:whole] = [parts[at] for at in np.random.permutation(whole)]
        elif self.shuffle:
            order = np.random.permutation(self.samples if self.order is None else self.order)
            self.order = None if self.order is None else order
            parts = [order[part] for part in parts]
        return ({tensor: array[part] for tensor, array in self.feed.items()} for part in parts)


class StreamedBatches(Batches):
    """Goes on from where the last epoch stopped, and starts again if that was the end."""

    def __init__(
        self,
        start: Callable[[], Iterable[Any]],
        to_feed: ToFeed,
        steps: int | None,
        ahead: bool = False,
    ) -> None:
        self._start, self._to_feed, self.steps, self._ahead = start, to_feed, steps, ahead
        self._items: Iterator[Any] = iter(())

    def rewind(self) -> None:
        self._items = iter(())

    def _next_items(self) -> Iterator[Any]:
        first = next(self._items, None)
        if first is None:
            self._items = iter(self._start())
        else:
            yield first
        # Not `yield from`, which would close the stream at the end of an epoch.
        while (item := next(self._items, None)) is not None:
            yield item

    def epoch(self) -> Iterator[Feed]:
        items = itertools.islice(self._next_items(), self.steps)
        return (self._to_feed(*_unpacked(x)) for x in (_one_ahead(items) if self._ahead else items))


class _Evaluated(StreamedBatches):
    is_weighted = False


def _unpacked(item: Any) -> Any:
    parts = item if isinstance(item, tuple | list) else [item]
    if not 1 <= len(parts) <= 3:
        raise ValueError(
            f"A batch must be (x, y) or (x, y, sample_weight), but has {len(parts)} parts."
        )
    return parts


def _one_ahead(items: Iterator[Any]) -> Iterator[Any]:
    """Makes each item in another thread while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _indexed(sequence: Any, shuffle: bool) -> Iterator[Any]:
    order = list(range(len(sequence)))
    if shuffle:
        random.shuffle(order)
    for index in order:
        item = sequence[index]
        if index == order[-1] and hasattr(sequence, "on_epoch_end"):
            sequence.on_epoch_end()
        yield item


def _evaluated(tensors: Any, initializer: Any = None) -> Iterator[Any]:
    """The tensors' values, run after run. Anything else among them stays as it is."""
    leaves = nest.flatten(tensors)
    places = [at for at, each in enumerate(leaves) if hasattr(each, "graph")]
    session = state.get_session(leaves)
    if initializer is not None:
        session.run(initializer)
    while True:
        try:
            values = dict(zip(places, session.run([leaves[at] for at in places])))
        except errors.OutOfRangeError:
            return
        yield nest.pack_sequence_as(tensors, [values.get(at, x) for at, x in enumerate(leaves)])


def is_stream(x: Any) -> bool:
    """Whether `x` gives whole batches, labels and all."""
    is_sequence = hasattr(x, "on_epoch_end") or type(x).__name__ == "TimeseriesGenerator"
    return is_sequence or any(
        hasattr(x, name) for name in ("__next__", "get_next", "make_initializable_iterator")
    )


def _has_tensors(x: Any) -> bool:
    parts = x.values() if isinstance(x, dict) else x[:1] if isinstance(x, list | tuple) else [x]
    return any(isinstance(each, Tensor) for each in parts)


def batches_of(
    data: Any, to_feed: ToFeed, batch_size: Callable[[], int], steps: int | None,
    shuffle: Any = False, ahead: bool = False,
) -> Batches:  # fmt: skip
    """`data` is `(x, y, sample_weight)`."""
    x = data[0]
    if is_stream(x) and any(each is not None for each in data[1:]):
        raise ValueError(
            "When `x` is a dataset or generator, it gives the targets and weights too."
        )
    if hasattr(x, "make_initializable_iterator"):
        iterator = x.make_initializable_iterator()
        element = iterator.get_next()
        return _Evaluated(lambda: _evaluated(element, iterator.initializer), to_feed, steps)
    if is_stream(x) and hasattr(x, "__len__"):
        return StreamedBatches(lambda: _indexed(x, shuffle), to_feed, steps or len(x), ahead)
    if not is_stream(x) and not _has_tensors(x):
        feed = to_feed(*data)
        if steps is None and feed:
            return Arrays(feed, batch_size(), shuffle)
        stream = StreamedBatches(lambda: itertools.repeat([feed]), dict, steps)
    elif hasattr(x, "get_next") or not is_stream(x):
        element = x.get_next() if is_stream(x) else tuple(data)
        stream = _Evaluated(lambda: _evaluated(element), to_feed, steps)
    else:
        stream = StreamedBatches(lambda: x, to_feed, steps, ahead)
    if steps is None:
        raise ValueError(
            "When the data is a generator, an iterator or tensors, you should specify the number "
            "of steps: `steps_per_epoch`, `validation_steps` or `steps`."
        )
    return stream
