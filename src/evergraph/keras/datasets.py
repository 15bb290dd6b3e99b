"""tf.keras.datasets, read from Keras's cache folder and fetched into it when absent."""

import gzip
import io
import json
import os
import zipfile
from typing import Any

import numpy as np

from evergraph.base.downloads import unpickle_data
from evergraph.keras import state
from evergraph.keras.utils import get_file

Split = tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_ORIGIN = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
_CIFAR_ORIGIN = "https://www.cs.toronto.edu/~kriz/"


def _arrays(path: str, name: str) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(get_file(path, _ORIGIN + name)) as archive:
        return {
            each.removesuffix(".npy"): _array(archive.read(each)) for each in archive.namelist()
        }


def _array(data: bytes) -> np.ndarray:
    """A .npy file. An array of lists is a pickle, which follows the header's one line."""
    header_end = data.index(b"\n", 10) + 1
    if b"'|O" in data[:header_end]:
        return unpickle_data(io.BytesIO(data[header_end:]), "latin1")
    return np.load(io.BytesIO(data), allow_pickle=False)


def mnist(path: str = "mnist.npz") -> Split:
    found = _arrays(path, "mnist.npz")
    return (found["x_train"], found["y_train"]), (found["x_test"], found["y_test"])


def fashion_mnist() -> Split:
    def read(name: str, header: int) -> np.ndarray:
        with gzip.open(
            get_file(name, _ORIGIN + name, cache_subdir="datasets/fashion-mnist")
        ) as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    train, test = (
        (
            read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28),
            read(f"{part}-labels-idx1-ubyte.gz", 8),
        )
        for part in ("train", "t10k")
    )
    return train, test


def _cifar(folder: str, names: list[str], label_key: str) -> tuple[np.ndarray, np.ndarray]:
    batches = []
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            batches.append(unpickle_data(file, "bytes"))
    images = np.concatenate([each[b"data"] for each in batches]).reshape(-1, 3, 32, 32)
    labels = np.concatenate([each[label_key.encode()] for each in batches]).reshape(-1, 1)
    is_last = state.image_data_format() == "channels_last"
    return images.transpose(0, 2, 3, 1) if is_last else images, labels


def cifar10() -> Split:
    folder = get_file("cifar-10-batches-py", _CIFAR_ORIGIN + "cifar-10-python.tar.gz", untar=True)
    images, labels = _cifar(folder, [f"data_batch_{n}" for n in range(1, 6)], "labels")
    return (images, labels.astype(np.uint8)), _cifar(folder, ["test_batch"], "labels")


def cifar100(label_mode: str = "fine") -> Split:
    if label_mode not in ("fine", "coarse"):
        raise ValueError('`label_mode` must be one of `"fine"`, `"coarse"`.')
    folder = get_file("cifar-100-python", _CIFAR_ORIGIN + "cifar-100-python.tar.gz", untar=True)
    train, test = (_cifar(folder, [part], f"{label_mode}_labels") for part in ("train", "test"))
    return train, test


def _shuffled(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.random.permutation(len(x))
    return x[order], y[order]


def _split(x: np.ndarray, y: np.ndarray, count: int) -> Split:
    return (x[:count], y[:count]), (x[count:], y[count:])


def boston_housing(
    path: str = "boston_housing.npz", test_split: float = 0.2, seed: int = 113
) -> Split:
    if not 0 <= test_split < 1:
        raise ValueError(f"test_split must be in [0, 1), not {test_split}")
    found = _arrays(path, "boston_housing.npz")
    np.random.seed(seed)
    return _split(*_shuffled(found["x"], found["y"]), int(len(found["x"]) * (1 - test_split)))


def _texts(
    x: np.ndarray, y: np.ndarray, num_words: Any, skip_top: int, maxlen: Any, start_char: Any,
    oov_char: Any, index_from: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Shifts the word ids, drops the long texts, and replaces or drops the words out of range."""
    start = [] if start_char is None else [start_char]
    texts = [start + [word + index_from for word in text] for text in x]
    kept = [at for at, text in enumerate(texts) if not maxlen or len(text) < maxlen]
    if not kept:
        raise ValueError(f"No sequence is shorter than maxlen={maxlen}. Increase maxlen.")
    limit = num_words or max(max(texts[at]) for at in kept)
    rows = np.empty(len(kept), object)
    for row, at in enumerate(kept):
        words = (word if skip_top <= word < limit else oov_char for word in texts[at])
        rows[row] = [word for word in words if word is not None]
    return rows, y[kept]


def imdb(
    path: str = "imdb.npz", num_words: Any = None, skip_top: int = 0, maxlen: Any = None,
    seed: int = 113, start_char: Any = 1, oov_char: Any = 2, index_from: int = 3,
    nb_words: Any = None,
) -> Split:  # fmt: skip
    found = _arrays(path, "imdb.npz")
    np.random.seed(seed)
    parts = [_shuffled(found[f"x_{part}"], found[f"y_{part}"]) for part in ("train", "test")]
    x, y = map(np.concatenate, zip(*parts))
    x, y = _texts(x, y, nb_words or num_words, skip_top, maxlen, start_char, oov_char, index_from)
    return _split(x, y, len(found["x_train"]))


def reuters(
    path: str = "reuters.npz", num_words: Any = None, skip_top: int = 0, maxlen: Any = None,
    test_split: float = 0.2, seed: int = 113, start_char: Any = 1, oov_char: Any = 2,
    index_from: int = 3, nb_words: Any = None,
) -> Split:  # fmt: skip
    found = _arrays(path, "reuters.npz")
    np.random.seed(seed)
    x, y = _shuffled(found["x"], found["y"])
    x, y = _texts(x, y, nb_words or num_words, skip_top, maxlen, start_char, oov_char, index_from)
    return _split(x, y, int(len(x) * (1 - test_split)))


def _word_index(path: str, name: str) -> dict[str, int]:
    with open(get_file(path, _ORIGIN + name), encoding="utf-8") as file:
        return json.load(file)


def imdb_word_index(path: str = "imdb_word_index.json") -> dict[str, int]:
    return _word_index(path, "imdb_word_index.json")


def reuters_word_index(path: str = "reuters_word_index.json") -> dict[str, int]:
    return _word_index(path, "reuters_word_index.json")
