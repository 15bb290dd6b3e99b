"""Slim's data providers: a data set's files, read in parallel and decoded into named items."""

from collections.abc import Mapping
from typing import Any

from evergraph import ops
from evergraph.base import gfile
from evergraph.base.dtypes import string
from evergraph.base.messages import did_you_mean
from evergraph.data.producers import string_input_producer, summarize_fullness
from evergraph.data.queue_runner import QueueRunner, add_queue_runner
from evergraph.graph import Tensor, name_scope


class Dataset:
    """Says where records are and how to decode them. Further keywords become attributes."""

    def __init__(
        self, data_sources: Any, reader: Any, decoder: Any, num_samples: Any,
        items_to_descriptions: Any, **kwargs: Any,
    ) -> None:  # fmt: skip
        self.data_sources = data_sources
        self.reader = reader
        self.decoder = decoder
        self.num_samples = num_samples
        self.items_to_descriptions = items_to_descriptions
        vars(self).update(kwargs)


def get_data_files(data_sources: Any) -> list[str]:
    if isinstance(data_sources, list | tuple):
        files = [file for source in data_sources for file in get_data_files(source)]
    elif any(wildcard in str(data_sources) for wildcard in "*?["):
        files = gfile.glob(data_sources)
    else:
        files = [data_sources]
    if not files:
        raise ValueError(f"No data files found in {data_sources}")
    return files


class ParallelReader(ops.ReaderBase):
    """Several readers that fill one queue of keys and records."""

    def __init__(
        self, reader_class: Any, common_queue: Any, num_readers: int = 4, reader_kwargs: Any = None
    ) -> None:
        if list(common_queue.dtypes) != [string, string]:
            raise TypeError("common_queue.dtypes must be [tf.string, tf.string]")
        self._readers = [reader_class(**reader_kwargs or {}) for _ in range(num_readers)]
        self.common_queue, self.num_readers = common_queue, num_readers

    def _fill_from(self, filenames: Any) -> None:
        fills = [self.common_queue.enqueue(reader.read(filenames)) for reader in self._readers]
        add_queue_runner(QueueRunner(self.common_queue, fills))

    def read(self, queue: Any, name: str | None = None) -> Any:
        self._fill_from(queue)
        return self.common_queue.dequeue(name)

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Any:
        self._fill_from(queue)
        return self.common_queue.dequeue_up_to(num_records, name)

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return ops.add_n([reader.num_records_produced() for reader in self._readers], name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        return ops.add_n([reader.num_work_units_completed() for reader in self._readers], name)


def parallel_read(
    data_sources: Any, reader_class: Any, num_epochs: int | None = None, num_readers: int = 4,
    reader_kwargs: Any = None, shuffle: bool = True, dtypes: Any = None, capacity: int = 256,
    min_after_dequeue: int = 128, seed: int | None = None, scope: str | None = None,
) -> Any:  # fmt: skip
    files, types = get_data_files(data_sources), dtypes or [string, string]
    with name_scope(scope, "parallel_read"):
        filenames = string_input_producer(files, num_epochs, shuffle, seed, name="filenames")
        records: ops.QueueBase
        if shuffle:
            records = ops.RandomShuffleQueue(
                capacity, min_after_dequeue, types, seed=seed, name="common_queue"
            )
        else:
            records = ops.FIFOQueue(capacity, types, name="common_queue")
        summarize_fullness(f"fraction_of_{int(capacity)}_full", records.size(), capacity)
        return ParallelReader(reader_class, records, num_readers, reader_kwargs).read(filenames)


def single_pass_read(
    data_sources: Any, reader_class: Any, reader_kwargs: Any = None, scope: str | None = None
) -> Any:
    files = get_data_files(data_sources)
    with name_scope(scope, "single_pass_read"):
        filenames = string_input_producer(files, 1, shuffle=False, capacity=1, name="filenames")
        return reader_class(**reader_kwargs or {}).read(filenames)


class DataProvider:
    def __init__(self, items_to_tensors: Mapping[str, Any], num_samples: Any) -> None:
        self._items_to_tensors = items_to_tensors
        self._num_samples = num_samples

    def get(self, items: Any) -> list[Any]:
        if not isinstance(items, list | tuple):
            raise ValueError("items must be a list or tuple")
        for item in items:
            if item not in (known := self.list_items()):
                raise ValueError(
                    f"Item [{item}] is invalid. Valid entries include: {known}."
                    f"{did_you_mean(str(item), known)}"
                )
        return [self._items_to_tensors[item] for item in items]

    def list_items(self) -> list[str]:
        return list(self._items_to_tensors)

    def num_samples(self) -> Any:
        return self._num_samples


class DatasetDataProvider(DataProvider):
    def __init__(
        self, dataset: Any, num_readers: int = 1, reader_kwargs: Any = None, shuffle: bool = True,
        num_epochs: int | None = None, common_queue_capacity: int = 256,
        common_queue_min: int = 128, record_key: str = "record_key", seed: int | None = None,
        scope: str | None = None,
    ) -> None:  # fmt: skip
        items = list(dataset.decoder.list_items())
        if record_key in items:
            raise ValueError(
                f"The item name used for `record_key` ({record_key!r}) cannot also be used for a "
                "dataset item."
            )
        key, record = parallel_read(
            dataset.data_sources, dataset.reader, num_epochs, num_readers, reader_kwargs, shuffle,
            None, common_queue_capacity, common_queue_min, seed, scope,
        )  # fmt: skip
        decoded = dict(zip(items, dataset.decoder.decode(record, items)))
        super().__init__(decoded | {record_key: key}, dataset.num_samples)
