"""MNIST, and whatever shares its file format, served in shuffled batches."""

import gzip
import math
import zlib
from typing import Any

import numpy as np

from evergraph.base import dtypes, gfile
from evergraph.contrib.learn.tables import Datasets, load_boston, load_iris, maybe_download
from evergraph.ops.random.streams import get_seed

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"

_UNSIGNED_BYTES = 0x800  # An IDX file starts with its element type plus its rank.
_FAKE_EXAMPLES = 10000
_PIXELS = 28 * 28


def _read_idx(file: Any, rank: int, kind: str) -> np.ndarray:
    print("Extracting", file.name)
    try:
        content = gzip.decompress(file.read())
    except (OSError, EOFError, zlib.error) as error:
        raise OSError(
            f"{file.name} is not a whole gzip file ({error}). Delete it and fetch it again."
        ) from None
    start = 4 * (rank + 1)
    magic, *shape = (int.from_bytes(content[at : at + 4], "big") for at in range(0, start, 4))
    if magic != _UNSIGNED_BYTES + rank:
        raise ValueError(f"Invalid magic number {magic} in MNIST {kind} file: {file.name}")
    if len(content) < start + math.prod(shape):
        raise ValueError(f"{file.name} is too short for the {kind}s of shape {shape} it announces")
    return np.frombuffer(content, np.uint8, math.prod(shape), start).reshape(shape)


def extract_images(f: Any) -> np.ndarray:
    return _read_idx(f, 3, "image")[..., np.newaxis]


def extract_labels(f: Any, one_hot: bool = False, num_classes: int = 10) -> np.ndarray:
    labels = _read_idx(f, 1, "label")
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def dense_to_one_hot(labels_dense: np.ndarray, num_classes: int = 10) -> np.ndarray:
    rows = np.zeros((len(labels_dense), num_classes))
    rows[np.arange(len(rows)), labels_dense.ravel()] = 1
    return rows


class DataSet:
    """Programs read and replace the underscored attributes, so those keep TensorFlow's names."""

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = dtypes.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        graph_seed, op_seed = get_seed(seed)
        if graph_seed is not None:
            np.random.seed(graph_seed if seed is None else op_seed)
        dtype = dtypes.as_dtype(dtype).base_dtype
        if dtype not in (dtypes.uint8, dtypes.float32):
            raise TypeError(f"Invalid image dtype {dtype!r}, expected uint8 or float32")
        self.one_hot = one_hot
        if not fake_data:
            if len(images) != len(labels):
                raise AssertionError(f"images.shape: {images.shape} labels.shape: {labels.shape}")
            if reshape:
                if images.shape[3:] != (1,):
                    raise AssertionError(f"reshape=True needs one channel, not {images.shape}")
                images = images.reshape(len(images), images.shape[1] * images.shape[2])
            if dtype == dtypes.float32:
                images = images.astype(np.float32) * np.float32(1 / 255)
        self._images, self._labels = images, labels
        self._num_examples = _FAKE_EXAMPLES if fake_data else len(images)
        self._epochs_completed = self._index_in_epoch = 0

    @property
    def images(self) -> Any:
        return self._images

    @property
    def labels(self) -> Any:
        return self._labels

    @property
    def num_examples(self) -> int:
        return self._num_examples

    @property
    def epochs_completed(self) -> int:
        return self._epochs_completed

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[Any, Any]:
        """A batch that passes the end of an epoch is filled from the start of the next."""
        if fake_data:
            label = [1] + [0] * 9 if self.one_hot else 0
            return [[1] * _PIXELS] * batch_size, [label] * batch_size
        if shuffle and self._epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        left = self._num_examples - self._index_in_epoch
        if batch_size <= left:
            return self._take(batch_size)
        tail = self._take(left)
        self._epochs_completed += 1
        self._index_in_epoch = 0
        if shuffle:
            self._shuffle()
        head = self._take(batch_size - left)
        return np.concatenate([tail[0], head[0]]), np.concatenate([tail[1], head[1]])

    def _take(self, count: int) -> tuple[Any, Any]:
        chosen = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch += count
        return self._images[chosen], self._labels[chosen]

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._images, self._labels = self.images[order], self.labels[order]


def read_data_sets(
    train_dir: Any,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = dtypes.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str | None = DEFAULT_SOURCE_URL,
) -> Datasets:
    if fake_data:
        return Datasets(*(DataSet([], [], True, one_hot, dtype, seed=seed) for _ in range(3)))

    def opened(name: str) -> gfile.GFile:
        url = (source_url or DEFAULT_SOURCE_URL) + name
        return gfile.GFile(maybe_download(name, train_dir, url), "rb")

    def read(part: str) -> tuple[np.ndarray, np.ndarray]:
        with opened(f"{part}-images-idx3-ubyte.gz") as file:
            images = extract_images(file)
        with opened(f"{part}-labels-idx1-ubyte.gz") as file:
            return images, extract_labels(file, one_hot)

    (images, labels), test = read("train"), read("t10k")
    if not 0 <= validation_size <= len(images):
        raise ValueError(
            f"Validation size should be between 0 and {len(images)}. Received: {validation_size}."
        )
    train = images[validation_size:], labels[validation_size:]
    validation = images[:validation_size], labels[:validation_size]
    parts = (train, validation, test)
    return Datasets(*(DataSet(*part, dtype=dtype, reshape=reshape, seed=seed) for part in parts))


def load_mnist(train_dir: Any = "MNIST-data") -> Datasets:
    return read_data_sets(train_dir)


DATASETS: dict[str, Any] = {"boston": load_boston, "iris": load_iris, "mnist": load_mnist}


def load_dataset(name: str, size: str = "small", test_with_fake_data: bool = False) -> Any:
    """`size` and `test_with_fake_data` concern only DBpedia, which is not among these."""
    if name not in DATASETS:
        raise ValueError(f"Name of dataset is not found: {name}. Evergraph has {list(DATASETS)}.")
    return DATASETS[name]()
