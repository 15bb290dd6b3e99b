"""RecordInput: endless shuffled batches from TFRecord files."""

from typing import Any

from evergraph.data.dataset import Dataset
from evergraph.data.readers import TFRecordDataset
from evergraph.formats.records import TFRecordOptions
from evergraph.graph import name_scope


class RecordInput:
    """Each epoch takes the files in a new random order, which `shift_ratio` leaves as random."""

    def __init__(
        self, file_pattern: str, batch_size: int = 1, buffer_size: int = 1, parallelism: int = 1,
        shift_ratio: float = 0, seed: int = 0, name: str | None = None, batches: int | None = None,
        compression_type: Any = None,
    ) -> None:  # fmt: skip
        self._file_pattern, self._batch_size, self._batches = file_pattern, batch_size, batches
        self._buffer_size, self._parallelism = buffer_size, parallelism
        self._seed, self._name = seed or None, name
        names = TFRecordOptions.compression_type_map
        self._compression = names.get(compression_type, compression_type or "")

    def get_yield_op(self) -> Any:
        """A batch of serialized records, or a list of `batches` of them."""
        with name_scope(self._name, "RecordInput"):
            files = Dataset.list_files(self._file_pattern, shuffle=True, seed=self._seed)
            records = TFRecordDataset(files, self._compression, None, self._parallelism)
            endless = records.shuffle(self._buffer_size, self._seed).repeat()
            count = self._batches or 1
            batches = endless.batch(self._batch_size * count, drop_remainder=True)
            batch = batches.make_one_shot_iterator().get_next()
            return batch if self._batches is None else [batch[i::count] for i in range(count)]
