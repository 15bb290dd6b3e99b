"""slim.tfexample_decoder: handlers that make named items from an Example's features."""

import abc
from collections.abc import Callable, Mapping
from typing import Any

from evergraph import graph, ops
from evergraph.base import dtypes

Features = Mapping[str, Any]


class DataDecoder(abc.ABC):
    @abc.abstractmethod
    def decode(self, data: Any, items: Any) -> list[Any]: ...

    @abc.abstractmethod
    def list_items(self) -> list[str]: ...


class ItemHandler(abc.ABC):
    def __init__(self, keys: Any) -> None:
        self._keys = list(keys) if isinstance(keys, list | tuple) else [keys]

    keys = property(lambda self: self._keys)

    @abc.abstractmethod
    def tensors_to_item(self, keys_to_tensors: Features) -> Any: ...


def _values(feature: Any) -> Any:
    return feature.values if isinstance(feature, graph.SparseTensor) else feature


def _dense(feature: Any, default_value: Any = 0) -> Any:
    is_sparse = isinstance(feature, graph.SparseTensor)
    return ops.sparse_tensor_to_dense(feature, default_value) if is_sparse else feature


class ItemHandlerCallback(ItemHandler):
    def __init__(self, keys: Any, func: Callable[[Features], Any]) -> None:
        super().__init__(keys)
        self._func = func

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        return self._func(keys_to_tensors)


class BoundingBox(ItemHandler):
    """Joins four features into a row of sides for each box."""

    def __init__(self, keys: Any = None, prefix: str = "") -> None:
        keys = ["ymin", "xmin", "ymax", "xmax"] if keys is None else keys
        if len(keys) != 4:
            raise ValueError(f"BoundingBox expects 4 keys but got {len(keys)}")
        self._prefix, self._full_keys = prefix, [(prefix or "") + key for key in keys]
        super().__init__(self._full_keys)

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        return ops.transpose(ops.stack([_values(keys_to_tensors[key]) for key in self.keys]))


class Tensor(ItemHandler):
    """A dense feature, reshaped to `shape` or to what the features `shape_keys` hold."""

    def __init__(
        self, tensor_key: str, shape_keys: Any = None, shape: Any = None, default_value: Any = 0
    ) -> None:
        if shape_keys and shape is not None:
            raise ValueError("Cannot specify both shape_keys and shape parameters.")
        self._tensor_key, self._shape, self._default_value = tensor_key, shape, default_value
        self._shape_keys = [shape_keys] if isinstance(shape_keys, str) else list(shape_keys or ())
        super().__init__([tensor_key, *self._shape_keys])

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        item, shape = _dense(keys_to_tensors[self._tensor_key], self._default_value), self._shape
        if self._shape_keys:
            sizes = [_dense(keys_to_tensors[key]) for key in self._shape_keys]
            shape = ops.reshape(ops.stack(sizes), [-1])
        return item if shape is None else ops.reshape(item, shape)


class LookupTensor(Tensor):
    def __init__(
        self, tensor_key: str, table: Any, shape_keys: Any = None, shape: Any = None,
        default_value: Any = "",
    ) -> None:  # fmt: skip
        super().__init__(tensor_key, shape_keys, shape, default_value)
        self._table = table

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        return self._table.lookup(super().tensors_to_item(keys_to_tensors))


class BackupHandler(ItemHandler):
    """Takes `backup`'s item where `handler`'s is empty."""

    def __init__(self, handler: ItemHandler, backup: ItemHandler) -> None:
        for role, each in (("Primary", handler), ("Backup", backup)):
            if not isinstance(each, ItemHandler):
                raise ValueError(f"{role} handler is of type {type(each)} instead of ItemHandler")
        super().__init__([*handler.keys, *backup.keys])
        self._handler, self._backup = handler, backup

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        item = self._handler.tensors_to_item(keys_to_tensors)
        is_empty = ops.equal(ops.size(item), 0)
        return ops.cond(
            is_empty, lambda: self._backup.tensors_to_item(keys_to_tensors), lambda: item
        )


class SparseTensor(ItemHandler):
    """A sparse row, whose columns are the values of one feature and whose values are another's."""

    def __init__(
        self, indices_key: str | None = None, values_key: str | None = None,
        shape_key: str | None = None, shape: Any = None, densify: bool = False,
        default_value: Any = 0,
    ) -> None:  # fmt: skip
        super().__init__([indices_key or "indices", values_key or "values"])
        self._keys += [shape_key] if shape_key else []
        self._shape, self._densify, self._default_value = shape, densify, default_value

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        columns, values, *stored_shape = (keys_to_tensors[key] for key in self.keys)
        shape = _dense(stored_shape[0]) if stored_shape else self._shape or columns.dense_shape
        last = ops.expand_dims(ops.cast(columns.values, dtypes.int64), 1)
        indices = ops.concat([columns.indices[:, :-1], last], 1)
        item = graph.SparseTensor(indices, values.values, shape)
        return _dense(item, self._default_value) if self._densify else item


class Image(ItemHandler):
    """Decodes raw pixels if the format is "raw", and else whatever kind of file the bytes are."""

    def __init__(
        self, image_key: str | None = None, format_key: str | None = None, shape: Any = None,
        channels: int = 3, dtype: Any = dtypes.uint8, repeated: bool = False, dct_method: str = "",
    ) -> None:  # fmt: skip
        super().__init__([image_key or "image/encoded", format_key or "image/format"])
        self._shape, self._channels, self._dtype = shape, channels, dtype
        self._repeated, self._dct_method = repeated, dct_method

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        contents, kind = (keys_to_tensors[key] for key in self.keys)
        if self._repeated:
            return ops.map_fn(lambda each: self._decode(each, kind), contents, self._dtype)
        return self._decode(contents, kind)

    def _decode(self, contents: Any, kind: Any) -> Any:
        def any_file() -> Any:
            return ops.decode_image(contents, self._channels)

        def jpeg() -> Any:
            return ops.decode_jpeg(contents, self._channels, dct_method=self._dct_method)

        def encoded() -> Any:
            is_jpeg = bool(self._dct_method) and ops.equal(ops.substr(contents, 0, 2), b"\xff\xd8")
            return ops.cast(ops.smart_cond(is_jpeg, jpeg, any_file), self._dtype)

        def raw() -> Any:
            return ops.decode_raw(contents, self._dtype)

        is_raw = ops.reduce_any(ops.equal(kind, ["raw", "RAW"]))
        image = ops.cond(is_raw, raw, encoded)
        if self._shape is not None:
            return ops.reshape(image, self._shape)
        image.set_shape([None, None, self._channels or None])
        return image


class TFExampleDecoder(DataDecoder):
    def __init__(self, keys_to_features: Features, items_to_handlers: Mapping[str, Any]) -> None:
        self._keys_to_features = keys_to_features
        self._items_to_handlers = items_to_handlers

    def list_items(self) -> list[str]:
        return list(self._items_to_handlers)

    def decode(self, serialized_example: Any, items: Any = None) -> list[Any]:
        parsed = ops.parse_single_example(serialized_example, self._keys_to_features)
        handlers = [self._items_to_handlers[item] for item in items or self.list_items()]
        return [each.tensors_to_item({key: parsed[key] for key in each.keys}) for each in handlers]
