"""Lookup tables: fixed ones that an initializer fills, and mutable ones that a Saver saves."""

from collections.abc import Callable
from typing import Any

from evergraph.base import dtypes
from evergraph.data.table_initializers import TableInitializerBase, lifted
from evergraph.graph import (
    GraphKeys,
    OpDef,
    Operation,
    SparseTensor,
    Tensor,
    add_to_collection,
    colocate_with,
    convert_to_tensor,
    has_dtype,
    init_scope,
    name_scope,
)
from evergraph.ops.inputs import table_ops
from evergraph.saving.saveables import SaveableObject, SaveSpec


class LookupInterface:
    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self._key_dtype, self._value_dtype = map(dtypes.as_dtype, (key_dtype, value_dtype))

    key_dtype = property(lambda self: self._key_dtype)
    value_dtype = property(lambda self: self._value_dtype)

    def size(self, name: str | None = None) -> Tensor:
        raise NotImplementedError

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        raise NotImplementedError

    def _as_keys(self, keys: Any) -> Tensor:
        if has_dtype(keys) and keys.dtype.base_dtype is not self.key_dtype:
            raise TypeError(
                f"Signature mismatch. Keys must be dtype {self.key_dtype}, got {keys.dtype}. "
                "Convert them with tf.cast."
            )
        return convert_to_tensor(keys, self.key_dtype, "keys")

    def _mapped(self, keys: Any, find: Callable[[Tensor], Tensor]) -> Any:
        """Sparse keys give sparse values."""
        if not isinstance(keys, SparseTensor):
            return find(self._as_keys(keys))
        return SparseTensor(keys.indices, find(self._as_keys(keys.values)), keys.dense_shape)


class _StoredTable(LookupInterface):
    _default_value: Tensor

    def _create(self, definition: OpDef, name: str, *inputs: Any, **attrs: Any) -> None:
        self.resource_handle = definition(
            *inputs, key_dtype=self.key_dtype, value_dtype=self.value_dtype, name=name, **attrs
        )

    table_ref = _table_ref = property(lambda self: self.resource_handle)
    default_value = property(lambda self: self._default_value)
    name = property(lambda self: self.resource_handle.op.name.rpartition("/")[2])

    def _op(self, definition: OpDef, name: str, *inputs: Any, **attrs: Any) -> Any:
        with name_scope(name, values=[self.resource_handle]):
            return definition(self.resource_handle, *inputs, **attrs)

    def size(self, name: str | None = None) -> Tensor:
        return self._op(table_ops.SIZE, name or f"{self.name}_Size")

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        scope = name or f"{self.name}_Lookup"
        return self._mapped(keys, lambda x: self._op(table_ops.FIND, scope, x, self._default_value))

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        scope = name or f"{self.name}_Export"
        return self._op(table_ops.EXPORT, scope, Tkeys=self.key_dtype, Tvalues=self.value_dtype)


class InitializableLookupTableBase(_StoredTable):
    def __init__(
        self,
        default_value: Any,
        initializer: Any,
        shared_name: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype)
        with init_scope():
            self._default_value = lifted(default_value, self.value_dtype)
            self._default_value.shape.merge_with([])
            if isinstance(initializer, TableInitializerBase):
                shared_name = shared_name or initializer.table_name()
            with name_scope(name, "hash_table"):
                self._create(table_ops.HASH_TABLE, "hash_table", shared_name=shared_name)
            self.initializer = self.init = initializer.initialize(self)


class HashTable(InitializableLookupTableBase):
    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        shared_name: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(default_value, initializer, shared_name, name)


class StaticHashTable(InitializableLookupTableBase):
    def __init__(self, initializer: Any, default_value: Any, name: str | None = None) -> None:
        super().__init__(default_value, initializer, None, name)


class _SavedTable(SaveableObject):
    def __init__(self, table: "_ChangingTable", name: str) -> None:
        keys, values = table.export()
        specs = [SaveSpec(keys, "", f"{name}-keys"), SaveSpec(values, "", f"{name}-values")]
        super().__init__(table, specs, name)

    def restore(self, restored_tensors: Any, restored_shapes: Any) -> Operation:
        with colocate_with(self.op.resource_handle):
            return self.op._op(table_ops.IMPORT, f"{self.op.name}_table_restore", *restored_tensors)


class _ChangingTable(_StoredTable):
    def _create_saved(
        self, definition: OpDef, name: str, checkpoint: bool, *inputs: Any, **attrs: Any
    ) -> None:
        if "value_shape" in definition.attrs:
            attrs["value_shape"] = self._default_value.shape
        self._create(definition, name, *inputs, use_node_name_sharing=checkpoint, **attrs)
        if checkpoint:
            self.saveable = _SavedTable(self, name)
            add_to_collection(GraphKeys.SAVEABLE_OBJECTS, self.saveable)

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Operation:
        pair = self._as_keys(keys), convert_to_tensor(values, self.value_dtype, "values")
        return self._op(table_ops.INSERT, name or f"{self.name}_lookup_table_insert", *pair)

    def remove(self, keys: Any, name: str | None = None) -> Operation:
        scope = name or f"{self.name}_lookup_table_remove"
        return self._op(table_ops.REMOVE, scope, self._as_keys(keys))


class MutableHashTable(_ChangingTable):
    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        name: str = "MutableHashTable",
        checkpoint: bool = True,
        shared_name: str | None = None,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        with init_scope():
            self._default_value = lifted(default_value, self.value_dtype)
            is_scalar = self._default_value.shape.with_rank_at_most(1).rank == 0
            kind = table_ops.MUTABLE_TABLE if is_scalar else table_ops.MUTABLE_TABLE_OF_TENSORS
            self._create_saved(kind, name, checkpoint, shared_name=shared_name)


class DenseHashTable(_ChangingTable):
    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: Any,
        empty_key: Any,
        deleted_key: Any = None,
        initial_num_buckets: int | None = None,
        name: str = "MutableDenseHashTable",
        checkpoint: bool = True,
        shared_name: str | None = None,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        with init_scope():
            self._default_value = lifted(default_value, self.value_dtype)
            empty = self._as_keys(empty_key)
            if deleted_key is None:
                # Before release 1.13 there was none, so this is one that no program would use.
                is_text = self.key_dtype is dtypes.string
                deleted_key = empty + "\0deleted" if is_text else empty + self.key_dtype.min
            self._create_saved(
                table_ops.DENSE_TABLE,
                name,
                checkpoint,
                empty,
                self._as_keys(deleted_key),
                initial_num_buckets=initial_num_buckets,
                shared_name=shared_name,
            )

    insert_or_assign = _ChangingTable.insert
    erase = _ChangingTable.remove
