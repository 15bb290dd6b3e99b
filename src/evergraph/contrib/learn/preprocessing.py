"""Turns words, bytes and categories into ids.

The underscored attributes keep TensorFlow's names: programs read them, and its pickles hold them.
"""

import collections
import io
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from evergraph.base import gfile

TOKENIZER_RE = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z][a-z]+(?=[A-Z])|[\'\w\-]+")


def tokenizer(iterator: Iterable[str]) -> Iterator[list[str]]:
    return (TOKENIZER_RE.findall(text) for text in iterator)


class CategoricalVocabulary:
    """Numbers categories from 1; 0 stands for the unknown."""

    def __init__(self, unknown_token: Any = "<UNK>", support_reverse: bool = True) -> None:
        self._unknown_token = unknown_token
        self._support_reverse = support_reverse
        self._freq: dict[Any, int] = collections.defaultdict(int)
        self._freeze = False
        self._number([])

    def _number(self, categories: list[Any]) -> None:
        self._reverse_mapping = [self._unknown_token, *categories]
        self._mapping = {category: at for at, category in enumerate(self._reverse_mapping)}

    def __len__(self) -> int:
        return len(self._mapping)

    def freeze(self, freeze: bool = True) -> None:
        self._freeze = freeze

    def get(self, category: Any) -> int:
        if category not in self._mapping and not self._freeze:
            self._mapping[category] = len(self._mapping)
            if self._support_reverse:
                self._reverse_mapping.append(category)
        return self._mapping.get(category, 0)

    def add(self, category: Any, count: int = 1) -> None:
        if self.get(category) > 0:
            self._freq[category] += count

    def trim(self, min_frequency: int, max_frequency: int = -1) -> None:
        """Keeps what was seen strictly between the two counts, the most frequent first."""
        in_order = sorted(self._freq, key=lambda category: (isinstance(category, str), category))
        self._freq = collections.defaultdict(
            int,
            {
                category: count
                for category in sorted(in_order, key=lambda category: -self._freq[category])
                if (count := self._freq[category]) > min_frequency
                and not 0 < max_frequency <= count
            },
        )
        self._number(list(self._freq))

    def reverse(self, class_id: int) -> Any:
        if not self._support_reverse:
            raise ValueError("reverse() needs a vocabulary made with support_reverse=True")
        return self._reverse_mapping[class_id]


def _settle(vocabulary: CategoricalVocabulary, min_frequency: int) -> None:
    if min_frequency > 0:
        vocabulary.trim(min_frequency)
    vocabulary.freeze()


class _Unpickler(pickle.Unpickler):
    """Opens TensorFlow's own vocabulary files, with or without the import hook."""

    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.startswith("tensorflow.contrib.learn.python.learn.preprocessing")
        return super().find_class(__name__ if is_ours else module, name)


class VocabularyProcessor:
    def __init__(
        self,
        max_document_length: int,
        min_frequency: int = 0,
        vocabulary: CategoricalVocabulary | None = None,
        tokenizer_fn: Callable[[Iterable[Any]], Iterable[Any]] | None = None,
    ) -> None:
        self.max_document_length = max_document_length
        self.min_frequency = min_frequency
        self.vocabulary_ = vocabulary or CategoricalVocabulary()
        self._tokenizer = tokenizer_fn or tokenizer

    def fit(self, raw_documents: Iterable[Any], unused_y: Any = None) -> "VocabularyProcessor":
        for tokens in self._tokenizer(raw_documents):
            for token in tokens:
                self.vocabulary_.add(token)
        _settle(self.vocabulary_, self.min_frequency)
        return self

    def fit_transform(
        self, raw_documents: Iterable[Any], unused_y: Any = None
    ) -> Iterator[np.ndarray]:
        return self.fit(raw_documents).transform(raw_documents)

    def transform(self, raw_documents: Iterable[Any]) -> Iterator[np.ndarray]:
        for tokens in self._tokenizer(raw_documents):
            ids = np.zeros(self.max_document_length, np.int64)
            for at, token in zip(range(len(ids)), tokens):
                ids[at] = self.vocabulary_.get(token)
            yield ids

    def reverse(self, documents: Iterable[Iterable[int]]) -> Iterator[str]:
        return (" ".join(map(self.vocabulary_.reverse, ids)) for ids in documents)

    def save(self, filename: Any) -> None:
        gfile.atomic_write_string_to_file(filename, pickle.dumps(self))

    @classmethod
    def restore(cls, filename: Any) -> "VocabularyProcessor":
        """The file is a pickle, which can run code: open only one that you trust."""
        content = gfile.read_file_to_string(filename, binary_mode=True)
        try:
            return _Unpickler(io.BytesIO(content), encoding="utf-8").load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{filename} is not a whole saved vocabulary: {error}") from None


class ByteProcessor:
    def __init__(self, max_document_length: int) -> None:
        self.max_document_length = max_document_length

    def fit(self, x: Iterable[Any]) -> None:
        """Bytes are their own ids, so there is nothing to learn."""

    def transform(self, x: Iterable[Any]) -> Iterator[np.ndarray]:
        length = self.max_document_length
        for text in x:
            encoded = text.encode() if isinstance(text, str) else text
            yield np.frombuffer(bytearray(encoded[:length].ljust(length, b"\0")), np.uint8)

    fit_transform = transform

    def reverse(self, x: Iterable[Iterable[int]]) -> Iterator[str]:
        return (bytes(map(int, ids)).rstrip(b"\0").decode() for ids in x)


def _is_missing(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


class CategoricalProcessor:
    """Gives each column of a table a vocabulary, or all of them one. NaN is the unknown."""

    def __init__(
        self,
        min_frequency: int = 0,
        share: bool = False,
        vocabularies: list[CategoricalVocabulary] | None = None,
    ) -> None:
        self.min_frequency = min_frequency
        self.share = share
        self.vocabularies_ = vocabularies or []

    def _columns(self, x: Any) -> Iterator[Iterator[tuple[CategoricalVocabulary, Any]]]:
        for row in getattr(x, "values", x):
            if not self.vocabularies_:
                shared = CategoricalVocabulary()
                self.vocabularies_ = [
                    shared if self.share else CategoricalVocabulary() for _ in row
                ]
            yield zip(self.vocabularies_, row, strict=True)

    def freeze(self, freeze: bool = True) -> None:
        for vocabulary in self.vocabularies_:
            vocabulary.freeze(freeze)

    def fit(self, x: Any, unused_y: Any = None) -> "CategoricalProcessor":
        for row in self._columns(x):
            for vocabulary, value in row:
                if not _is_missing(value):
                    vocabulary.add(value)
        for vocabulary in self.vocabularies_:
            _settle(vocabulary, self.min_frequency)
        return self

    def fit_transform(self, x: Any, unused_y: Any = None) -> Iterator[np.ndarray]:
        return self.fit(x).transform(x)

    def transform(self, x: Any) -> Iterator[np.ndarray]:
        self.freeze()
        for row in self._columns(x):
            yield np.array([vocabulary.get(value) for vocabulary, value in row], np.int64)
