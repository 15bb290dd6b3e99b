"""The ops of lookup tables."""

import itertools
import math
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.formats.text_files import read_vocabulary
from evergraph.graph import Effect, GraphKeys, OpDef, Operation, Tensor, TensorShape, attr
from evergraph.ops.context import Context
from evergraph.ops.inputs.queue_ops import SHARING
from evergraph.ops.strings.common import host_op, shown
from evergraph.ops.strings.converting import number_reader
from evergraph.ops.strings.hashing import BUCKET
from evergraph.ops.values import type_name

WHOLE_LINE, LINE_NUMBER = -2, -1


def _table_op(signature: str, **attrs: Any) -> OpDef:
    return host_op(signature, effect=Effect.STATE, **attrs)


def _maker(kind: str, inputs: str = "", **attrs: Any) -> OpDef:
    definition = _table_op(
        f"{kind}V2({inputs}) -> table_handle: resource",
        key_dtype=attr.TYPE,
        value_dtype=attr.TYPE,
        **SHARING | {"use_node_name_sharing": attr.BOOL(False)} | attrs,
    )
    definition.shape(lambda *inputs: [])
    return definition


HASH_TABLE = _maker("HashTable")
MUTABLE_TABLE = _maker("MutableHashTable")
MUTABLE_TABLE_OF_TENSORS = _maker("MutableHashTableOfTensors", value_shape=attr.SHAPE([]))
DENSE_TABLE = _maker(
    "MutableDenseHashTable",
    "empty_key: key_dtype, deleted_key: key_dtype",
    value_shape=attr.SHAPE([]),
    initial_num_buckets=attr.INT(131072),
    max_load_factor=attr.FLOAT(0.8),
)
_TABLE = "table_handle: resource"
FIND = _table_op(f"LookupTableFindV2({_TABLE}, keys: Tin, default_value: Tout) -> values: Tout")
INSERT, IMPORT = (
    _table_op(f"LookupTable{verb}V2({_TABLE}, keys: Tin, values: Tout)")
    for verb in ("Insert", "Import")
)
REMOVE = _table_op(f"LookupTableRemoveV2({_TABLE}, keys: Tin)")
SIZE = _table_op(f"LookupTableSizeV2({_TABLE}) -> size: int64")
EXPORT = _table_op(f"LookupTableExportV2({_TABLE}) -> keys: Tkeys, values: Tvalues")
INITIALIZE = _table_op(f"InitializeTableV2({_TABLE}, keys: Tkey, values: Tval)")
INITIALIZE_FROM_FILE = _table_op(
    f"InitializeTableFromTextFileV2({_TABLE}, #filename: string)",
    key_index=attr.INT,
    value_index=attr.INT,
    vocab_size=attr.INT(-1),
    delimiter=attr.STRING("\t"),
)

_invalid = errors.InvalidArgumentError.of


def _shown(key: Any) -> str:
    return shown(key) if isinstance(key, bytes) else str(key)


class Table:
    """A dict of Python values, in which a key that is a vector is a tuple."""

    key_shape: tuple[int, ...] = ()

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.key_dtype, self.value_dtype = op.attrs["key_dtype"], op.attrs["value_dtype"]
        self.value_shape = tuple(op.attrs.get("value_shape", TensorShape([])).as_list())
        self.entries: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def check_types(self, key_dtype: DType, value_dtype: DType | None = None) -> None:
        for role, own, given in (
            ("Key", self.key_dtype, key_dtype),
            ("Value", self.value_dtype, value_dtype or self.value_dtype),
        ):
            if given is not own:
                raise _invalid(f"{role} must be type {type_name(own)} but got {type_name(given)}")

    def _keys(self, keys: np.ndarray) -> tuple[list[Any], tuple[int, ...]]:
        """Each key, and the shape that they are laid out in."""
        if not self.key_shape:
            return keys.ravel().tolist(), keys.shape
        if keys.shape[-1:] != self.key_shape:
            raise _invalid(f"Expected key shape {list(self.key_shape)} got {list(keys.shape)}")
        return list(map(tuple, keys.reshape(-1, *self.key_shape).tolist())), keys.shape[:-1]

    def _pairs(self, keys: np.ndarray, values: np.ndarray) -> list[tuple[Any, Any]]:
        listed, shape = self._keys(keys)
        if values.shape != shape + self.value_shape:
            raise _invalid(
                f"Expected shape {list(shape + self.value_shape)} for value, got "
                f"{list(values.shape)}"
            )
        return list(zip(listed, values.reshape(len(listed), *self.value_shape).tolist()))

    def _array(self, values: Any, shape: tuple[int, ...]) -> np.ndarray:
        return np.array(values, self.value_dtype.as_numpy_dtype).reshape(shape + self.value_shape)

    def find(self, keys: np.ndarray, default: np.ndarray) -> np.ndarray:
        if default.shape != self.value_shape:
            raise _invalid(
                f"Expected shape {list(self.value_shape)} for default value, got "
                f"{list(default.shape)}"
            )
        listed, shape = self._keys(keys)
        found = map(self.entries.get, listed, itertools.repeat(default.tolist()))
        if self.value_shape:
            return self._array(list(found), shape)
        return np.fromiter(found, self.value_dtype.as_numpy_dtype, len(listed)).reshape(shape)

    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        self.entries.update(self._pairs(keys, values))

    def remove(self, keys: np.ndarray) -> None:
        for key in self._keys(keys)[0]:
            self.entries.pop(key, None)

    def load(self, keys: np.ndarray, values: np.ndarray) -> None:
        self.entries = dict(self._pairs(keys, values))

    def export(self) -> tuple[Any, Any]:
        entries = self.entries.copy()
        return list(entries), self._array(list(entries.values()), (len(entries),))


def _how_to_fill(table: Operation) -> str:
    """An imported GraphDef has no collections, so `tables_initializer` does not know its tables."""
    users = table.outputs[0].consumers()
    fillers = [op for op in users if op.type.startswith(("InitializeTable", "LookupTableImport"))]
    listed = {each.name for each in table.graph.get_collection(GraphKeys.TABLE_INITIALIZERS)}
    if not fillers:
        return (
            "No op of this graph fills it. To keep that op when freezing, name it, or "
            "init_all_tables, among the outputs."
        )
    if listed.isdisjoint(op.name for op in fillers):
        return (
            f"Call session.run({fillers[0].name!r}) first: tf.tables_initializer() does not cover "
            "the tables of an imported GraphDef."
        )
    return (
        "Run tf.tables_initializer() in this session first: tf.global_variables_initializer() "
        "leaves tables out."
    )


class _FixedTable(Table):
    is_filled = False

    def _check_filled(self) -> None:
        if not self.is_filled:
            raise errors.FailedPreconditionError.of(
                f"Table not initialized. {_how_to_fill(self.op)} The table was built at:\n"
                f"{self.op.call_site}"
            )

    def fill(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        entries: dict[Any, Any] = {}
        for key, value in pairs:
            if (kept := entries.setdefault(key, value)) is not value and kept != value:
                raise errors.FailedPreconditionError.of(
                    f"HashTable has different value for same key. Key {_shown(key)} has "
                    f"{_shown(kept)} and trying to add value {_shown(value)}"
                )
        with self._lock:
            if self.is_filled and entries.keys() != self.entries.keys():
                raise errors.FailedPreconditionError.of(
                    "Table was already initialized with different data."
                )
            if not self.is_filled:
                self.entries, self.is_filled = entries, True

    def load(self, keys: np.ndarray, values: np.ndarray) -> None:
        self.fill(self._pairs(keys, values))

    def find(self, keys: np.ndarray, default: np.ndarray) -> np.ndarray:
        self._check_filled()
        return super().find(keys, default)

    def export(self) -> tuple[Any, Any]:
        self._check_filled()
        return super().export()

    def insert(self, *arrays: np.ndarray) -> None:
        raise errors.UnimplementedError.of("This table cannot change: use a MutableHashTable.")

    def remove(self, keys: np.ndarray) -> None:
        self.insert(keys)


class _DenseTable(Table):
    """It is saved as TensorFlow's array of buckets, where two special keys mark the free ones."""

    def __init__(self, op: Operation, empty: np.ndarray, deleted: np.ndarray) -> None:
        super().__init__(op)
        buckets = op.attrs["initial_num_buckets"]
        if buckets < 4 or buckets & (buckets - 1):
            raise _invalid(f"Number of buckets must be at least 4 and a power of 2, got: {buckets}")
        if empty.ndim > 1 or empty.shape != deleted.shape or np.array_equal(empty, deleted):
            raise _invalid("Empty and deleted keys must be different scalars, or vectors alike")
        self.key_shape = empty.shape
        self._marks = [*super()._keys(empty)[0], *super()._keys(deleted)[0]]

    def _keys(self, keys: np.ndarray) -> tuple[list[Any], tuple[int, ...]]:
        listed, shape = super()._keys(keys)
        for role, mark in zip(("empty_key", "deleted_key"), self._marks):
            if mark in listed:
                raise _invalid(f"Using the {role} as a table key is not allowed")
        return listed, shape

    def load(self, keys: np.ndarray, values: np.ndarray) -> None:
        listed = Table._keys(self, keys)[0]
        pairs = zip(listed, self._array(values, (len(listed),)).tolist())
        self.entries = {key: value for key, value in pairs if key not in self._marks}

    def export(self) -> tuple[Any, Any]:
        entries, count = self.entries.copy(), self.op.attrs["initial_num_buckets"]
        while len(entries) > count * self.op.attrs["max_load_factor"]:
            count *= 2
        keys, places = [self._marks[0]] * count, []
        for key in entries:
            probes = itertools.accumulate(itertools.count(1), initial=_hash(key))
            places.append(next(n % count for n in probes if keys[n % count] is self._marks[0]))
            keys[places[-1]] = key
        width, kind = math.prod(self.value_shape), self.value_dtype.as_numpy_dtype
        values = np.full((count, width), b"" if self.value_dtype is dtypes.string else 0, kind)
        values[places] = np.array(list(entries.values()), kind).reshape(len(places), width)
        return np.array(keys, self.key_dtype.as_numpy_dtype).reshape(count, -1), values


def _hash(key: Any) -> int:
    if isinstance(key, bytes):
        murmur: Any = BUCKET.kernel_function
        key = murmur(np.array(key, object), num_buckets=0).item()
    if not isinstance(key, tuple):
        return key % 2**64
    mixed = 0
    for part in map(_hash, key):
        mixed = (mixed ^ (part + 0x9E3779B97F4A7800 + (mixed << 10) + (mixed >> 4))) % 2**64
    return mixed if len(key) > 1 else _hash(key[0])


_KINDS: dict[OpDef, Any] = {
    HASH_TABLE: _FixedTable,
    MUTABLE_TABLE: Table,
    MUTABLE_TABLE_OF_TENSORS: Table,
    DENSE_TABLE: _DenseTable,
}


def _open(*marks: np.ndarray, op: Operation, context: Context) -> Table:
    return context.resource(op, lambda: _KINDS[op.definition](op, *marks))


for _each in _KINDS:
    _each.kernel(_open)


@FIND.shape
def _(table: Tensor, keys: Tensor, default: Tensor) -> Any:
    if table.op.definition is DENSE_TABLE and table.op.inputs[0].shape.rank != 0:
        return keys.shape[:-1].concatenate(default.shape) if keys.shape else None
    return keys.shape.concatenate(default.shape)


@FIND.kernel
def _(table: Table, keys: np.ndarray, default: np.ndarray, *, Tin: DType, Tout: DType) -> Any:
    table.check_types(Tin, Tout)
    return table.find(keys, default)


@INSERT.kernel
@IMPORT.kernel
@INITIALIZE.kernel
def _(table: Table, keys: np.ndarray, values: np.ndarray, *, op: Operation) -> None:
    table.check_types(*(each.dtype.base_dtype for each in op.inputs[1:]))
    (table.insert if op.definition is INSERT else table.load)(keys, values)


@REMOVE.kernel
def _(table: Table, keys: np.ndarray, *, Tin: DType) -> None:
    table.check_types(Tin)
    table.remove(keys)


SIZE.shape(lambda table: [])
SIZE.kernel(lambda table: len(table.entries))


@EXPORT.shape
def _(table: Tensor) -> Any:
    maker = table.op
    if maker.definition not in _KINDS or maker.definition is DENSE_TABLE:
        return None
    return [[None], TensorShape([None]).concatenate(maker.attrs.get("value_shape", []))]


EXPORT.kernel(lambda table: table.export())


def _file_entries(path: str, table: Table, attrs: dict[str, Any]) -> Iterator[list[Any]]:
    places, wanted = (attrs["key_index"], attrs["value_index"]), attrs["vocab_size"]
    types, delimiter = (table.key_dtype, table.value_dtype), attr.encode(attrs["delimiter"])
    readers = [bytes if dtype is dtypes.string else number_reader(dtype) for dtype in types]
    number = -1
    lines = read_vocabulary(path)[: None if wanted < 0 else wanted]
    for number, line in enumerate(lines):
        if not line:
            raise _invalid(f"Invalid content in {path} at line {number + 1}: it is empty.")
        fields = line.split(delimiter) if max(places) >= 0 else []
        if max(places) >= len(fields):
            raise _invalid(
                f"Invalid number of columns in {path} line {number} ({shown(line)}) : expected "
                f"{max(places) + 1} got {len(fields)}"
            )
        # The two special places count back from the end of this list.
        fields += [line, b"%d" % number]
        try:
            yield [read(fields[place]) for read, place in zip(readers, places)]
        except ValueError:
            raise _invalid(
                f"Field in line {number} of {path} is not a valid number: {shown(line)}"
            ) from None
    if wanted not in (-1, number + 1):
        raise _invalid(f"Invalid vocab_size in {path}: expected {wanted} but got {number + 1}")
    if number < 0:
        raise _invalid(f"The vocabulary file {path} is empty.")


@INITIALIZE_FROM_FILE.kernel
def _(table: _FixedTable, name: bytes, *, op: Operation, context: Context) -> None:
    if not isinstance(name, bytes) or not name:
        raise _invalid("filename should be a single string, and not an empty one.")
    if not table.is_filled:
        table.fill(_file_entries(context.checked_path(name), table, op.attrs))  # type: ignore[arg-type]
