"""Batches of records, or of the features that they hold, read from files through queues."""

from typing import Any

from evergraph import ops
from evergraph.base import gfile
from evergraph.data import batching, producers
from evergraph.graph import name_scope


def read_batch_examples(
    file_pattern: Any, batch_size: Any, reader: Any, randomize_input: bool = True,
    num_epochs: int | None = None, queue_capacity: int = 10000, num_threads: int = 1,
    read_batch_size: int = 1, parse_fn: Any = None, name: str | None = None,
    seed: int | None = None,
) -> Any:  # fmt: skip
    if not (paths := sorted(gfile.glob(file_pattern))):
        raise ValueError(f"No files match {file_pattern}.")
    with name_scope(name, "read_batch_examples"):
        files = producers.string_input_producer(paths, num_epochs, randomize_input, seed)
        is_many, sources = read_batch_size > 1, []
        for each in (reader() for _ in range(num_threads)):
            _, read = each.read_up_to(files, read_batch_size) if is_many else each.read(files)
            parsed = parse_fn(read) if parse_fn else read
            sources.append(parsed if isinstance(parsed, dict) else [parsed])
        options: dict[str, Any] = {
            "enqueue_many": is_many,
            "allow_smaller_final_batch": num_epochs is not None,
        }
        if not randomize_input:
            return batching.batch_join(sources, batch_size, queue_capacity, **options)
        kept = int(max(0.4 * queue_capacity, queue_capacity - 3 * batch_size))
        return batching.shuffle_batch_join(
            sources, batch_size, queue_capacity, kept, seed, **options
        )


def read_batch_features(
    file_pattern: Any, batch_size: Any, features: Any, reader: Any, randomize_input: bool = True,
    num_epochs: int | None = None, queue_capacity: int = 10000, feature_queue_capacity: int = 100,
    reader_num_threads: int = 1, num_enqueue_threads: int = 2, parse_fn: Any = None,
    name: str | None = None, read_batch_size: int | None = None,
) -> dict[str, Any]:  # fmt: skip
    """A batch is parsed when it is taken, so there is no second queue to size."""
    records = read_batch_examples(
        file_pattern, batch_size, reader, randomize_input, num_epochs, queue_capacity,
        reader_num_threads, read_batch_size or batch_size, parse_fn, name,
    )  # fmt: skip
    return ops.parse_example(records, features)


def read_batch_record_features(
    file_pattern: Any, batch_size: Any, features: Any, randomize_input: bool = True,
    num_epochs: int | None = None, queue_capacity: int = 10000, reader_num_threads: int = 1,
    name: str = "dequeue_record_examples",
) -> dict[str, Any]:  # fmt: skip
    return read_batch_features(
        file_pattern, batch_size, features, ops.TFRecordReader, randomize_input, num_epochs,
        queue_capacity, reader_num_threads=reader_num_threads, name=name,
    )  # fmt: skip
