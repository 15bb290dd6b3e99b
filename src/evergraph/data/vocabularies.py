"""Tables between words and their numbers, with hash buckets for the words that are not listed."""

from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes
from evergraph.data.table_initializers import (
    KeyValueTensorInitializer,
    TextFileIdTableInitializer,
    TextFileIndex,
    TextFileStringTableInitializer,
    lifted,
)
from evergraph.data.tables import LookupInterface, StaticHashTable
from evergraph.graph import Tensor, convert_to_tensor, init_scope, is_tensor, name_scope


class HasherSpec(NamedTuple):
    hasher: str
    key: Any


FastHashSpec = HasherSpec("fasthash", None)


class StrongHashSpec(HasherSpec):
    def __new__(cls, key: Any) -> "StrongHashSpec":
        if len(key) != 2:
            raise ValueError(f"key must have size 2, got {len(key)}.")
        if not all(isinstance(part, int) for part in key):
            raise TypeError(f"Invalid key {key}. Must be unsigned integer values.")
        return super().__new__(cls, "stronghash", key)


def _check_key_type(dtype: Any) -> None:
    if not (dtype.is_integer or dtype is dtypes.string):
        raise TypeError(f"Invalid key_dtype {dtype}. Only integer and string keys are supported.")


class IdTableWithHashBuckets(LookupInterface):
    def __init__(
        self,
        table: Any,
        num_oov_buckets: int,
        hasher_spec: Any = FastHashSpec,
        name: str | None = None,
        key_dtype: Any = None,
    ) -> None:
        if table is None and num_oov_buckets <= 0:
            raise ValueError("oov_buckets must be > 0 if no table is supplied.")
        stored = dtypes.as_dtype(key_dtype or dtypes.string) if table is None else table.key_dtype
        super().__init__(key_dtype or stored, dtypes.int64)
        _check_key_type(self.key_dtype)
        if stored.is_integer != self.key_dtype.is_integer:
            raise TypeError(f"Invalid key dtype, expected one like {stored} but got {key_dtype}.")
        if table is not None and table.value_dtype is not dtypes.int64:
            raise TypeError(f"Invalid value dtype, expected int64 but got {table.value_dtype}.")
        if not isinstance(hasher_spec, HasherSpec):
            raise TypeError(f"hasher_spec must be of type HasherSpec, got {hasher_spec}")
        if hasher_spec.hasher not in ("fasthash", "legacy", "stronghash"):
            raise ValueError(f"Unknown hasher {hasher_spec.hasher}")
        self._table, self._buckets, self._hasher_spec = table, num_oov_buckets, hasher_spec
        self.name = (name or getattr(table, "name", "hash_bucket")).rstrip("/").split("/")[-1]

    @property
    def initializer(self) -> Any:
        return ops.no_op() if self._table is None else self._table.initializer

    init = initializer
    resource_handle = table_ref = property(lambda self: self._table and self._table.resource_handle)

    def size(self, name: str | None = None) -> Tensor:
        with name_scope(name, f"{self.name}_Size"):
            listed = ops.constant(0, dtypes.int64) if self._table is None else self._table.size()
            return listed + self._buckets

    def _hashed(self, keys: Tensor) -> Tensor:
        text = keys if keys.dtype is dtypes.string else ops.as_string(keys)
        hasher, key = self._hasher_spec
        if hasher == "stronghash":
            return ops.string_to_hash_bucket_strong(text, self._buckets, key)
        function = (
            ops.string_to_hash_bucket if hasher == "legacy" else ops.string_to_hash_bucket_fast
        )
        return function(text, self._buckets)

    def _ids(self, keys: Tensor) -> Tensor:
        if self._table is None:
            return self._hashed(keys)
        keys = ops.cast(keys, self._table.key_dtype)
        ids = self._table.lookup(keys)
        if not self._buckets:
            return ids
        is_listed = ops.not_equal(ids, self._table.default_value)
        return ops.where(is_listed, ids, self._hashed(keys) + self._table.size())

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        with name_scope(name, f"{self.name}_Lookup"):
            return self._mapped(keys, self._ids)


class StaticVocabularyTable(IdTableWithHashBuckets):
    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        if num_oov_buckets <= 0:
            raise ValueError("oov_buckets must be > 0.")
        if initializer is not None and initializer.value_dtype is not dtypes.int64:
            raise TypeError(
                f"Invalid value dtype, expected int64 but got {initializer.value_dtype}."
            )
        table = None if initializer is None else StaticHashTable(initializer, -1)
        super().__init__(table, num_oov_buckets, name=name, key_dtype=lookup_key_dtype)


def _id_table(initializer: Any, default: Any, buckets: int, hasher: Any, key_dtype: Any) -> Any:
    if buckets < 0:
        raise ValueError(f"num_oov_buckets must be greater or equal than 0, got {buckets}.")
    table = StaticHashTable(initializer, default)
    if not buckets and key_dtype is table.key_dtype:
        return table
    return IdTableWithHashBuckets(table, buckets, hasher, key_dtype=key_dtype)


def _check_file(vocabulary_file: Any, vocab_size: int | None) -> None:
    if not is_tensor(vocabulary_file) and not vocabulary_file:
        raise ValueError("vocabulary_file must be specified and must not be empty.")
    if vocab_size is not None and vocab_size < 1:
        path = ops.constant_value(vocabulary_file)
        raise ValueError(
            f"vocab_size must be greater than 0, got {vocab_size}. vocabulary_file: {path}"
        )


def index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = -1,
    hasher_spec: Any = FastHashSpec,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
    key_column_index: int = TextFileIndex.WHOLE_LINE,
    value_column_index: int = TextFileIndex.LINE_NUMBER,
    delimiter: str = "\t",
) -> Any:
    _check_file(vocabulary_file, vocab_size)
    _check_key_type(key_dtype)
    with name_scope(name, "string_to_index"):
        columns = key_column_index, value_column_index
        stored = dtypes.int64 if key_dtype.is_integer else key_dtype
        initializer = TextFileIdTableInitializer(
            vocabulary_file, *columns, vocab_size, delimiter, "table_init", stored
        )
        return _id_table(initializer, default_value, num_oov_buckets, hasher_spec, key_dtype)


def _numbered(vocabulary_list: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    if vocabulary_list is None:
        raise ValueError("vocabulary_list must be specified.")
    with init_scope():
        words = lifted(convert_to_tensor(vocabulary_list, preferred_dtype=dtype))
        if words.dtype.is_integer != dtype.is_integer or words.dtype.is_floating:
            raise ValueError(f"Expected a vocabulary of {dtype}, got {words.dtype}.")
        words = ops.cast(words, dtypes.int64) if dtype.is_integer else words
        return words, ops.range(ops.size(words, out_type=dtypes.int64))


def index_table_from_tensor(
    vocabulary_list: Any = None,
    num_oov_buckets: int = 0,
    default_value: Any = -1,
    hasher_spec: Any = FastHashSpec,
    dtype: Any = dtypes.string,
    name: str | None = None,
    mapping: Any = None,
) -> Any:
    """tf.contrib.lookup calls the list `mapping`."""
    _check_key_type(dtype)
    with name_scope(name, "string_to_index"):
        words, ids = _numbered(vocabulary_list if mapping is None else mapping, dtype)
        initializer = KeyValueTensorInitializer(words, ids, name="table_init")
        # Without buckets, integer keys of any declared type are looked up as int64.
        key_dtype = dtype if num_oov_buckets else words.dtype.base_dtype
        return _id_table(initializer, default_value, num_oov_buckets, hasher_spec, key_dtype)


def index_to_string_table_from_file(
    vocabulary_file: Any,
    vocab_size: int | None = None,
    default_value: Any = "UNK",
    name: str | None = None,
    key_column_index: int = TextFileIndex.LINE_NUMBER,
    value_column_index: int = TextFileIndex.WHOLE_LINE,
    delimiter: str = "\t",
) -> StaticHashTable:
    _check_file(vocabulary_file, vocab_size)
    with name_scope(name, "index_to_string"):
        initializer = TextFileStringTableInitializer(
            vocabulary_file,
            key_column_index,
            value_column_index,
            vocab_size,
            delimiter,
            "table_init",
        )
        return StaticHashTable(initializer, default_value)


def index_to_string_table_from_tensor(
    vocabulary_list: Any = None,
    default_value: Any = "UNK",
    name: str | None = None,
    mapping: Any = None,
) -> StaticHashTable:
    with name_scope(name, "index_to_string"):
        words, ids = _numbered(vocabulary_list if mapping is None else mapping, dtypes.string)
        initializer = KeyValueTensorInitializer(ids, words, name="table_init")
        return StaticHashTable(initializer, default_value)


def string_to_index_table_from_file(
    vocabulary_file: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = -1,
    hasher_spec: Any = FastHashSpec,
    name: str | None = None,
) -> Any:
    return index_table_from_file(
        vocabulary_file, num_oov_buckets, vocab_size, default_value, hasher_spec, name=name
    )


def string_to_index_table_from_tensor(
    mapping: Any,
    num_oov_buckets: int = 0,
    default_value: Any = -1,
    hasher_spec: Any = FastHashSpec,
    name: str | None = None,
) -> Any:
    return index_table_from_tensor(mapping, num_oov_buckets, default_value, hasher_spec, name=name)


def string_to_index(tensor: Any, mapping: Any, default_value: Any = -1, name: Any = None) -> Any:
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(tensor: Any, mapping: Any, default_value: Any = "UNK", name: Any = None) -> Any:
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)
