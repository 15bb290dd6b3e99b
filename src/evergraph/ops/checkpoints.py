"""The ops that write and read checkpoints."""

from typing import Any

import numpy as np

from evergraph.base import errors
from evergraph.base.dtypes import DType, string, variant
from evergraph.formats import bundle_writer, checkpoint_v1, checkpoints, slices
from evergraph.formats.checkpoint_base import ToSave, decode_name
from evergraph.graph import Effect, OpDef, Operation, Tensor, TensorLike, TensorShape, attr
from evergraph.ops.context import Context
from evergraph.ops.static import static_value

__all__ = [
    "merge_v2_checkpoints",
    "restore_v2",
    "save_slices",
    "save_v2",
    "sharded_filename",
    "sharded_filespec",
]


def _file_op(signature: str, **attrs: Any) -> OpDef:
    definition = OpDef(signature, effect=Effect.STATE, on_host=True, **attrs)
    definition.no_gradient()
    return definition


def _one(strings: np.ndarray, what: str) -> bytes:
    if strings.size != 1:
        raise errors.InvalidArgumentError.of(
            f"Input {what} should have a single element, got {strings.size} instead."
        )
    return strings.flat[0]


def _texts(strings: np.ndarray, count: int, what: str) -> list[str]:
    if strings.size != count:
        raise errors.InvalidArgumentError.of(f"Got {strings.size} {what} for {count} tensors.")
    return [decode_name(each) for each in strings.flat]


def _to_save(names: np.ndarray, specs: Any, values: list[Any], types: list[DType]) -> list[ToSave]:
    count = len(values)
    cuts = [""] * count if specs is None else _texts(specs, count, "shape_and_slices")
    # The only variant that is saved is an iterator's position, which is a string here.
    types = [string if each is variant else each for each in types]
    rows = zip(_texts(names, count, "tensor names"), values, types, cuts)
    return [ToSave(name, np.asarray(value), dtype, cut) for name, value, dtype, cut in rows]


def _restore(path: str, names: np.ndarray, specs: Any, types: list[DType]) -> list[np.ndarray]:
    count = len(types)
    cuts = [""] * count if specs is None else _texts(specs, count, "shape_and_slices")
    with checkpoints.shared_reader(path) as reader:
        rows = zip(_texts(names, count, "tensor names"), cuts, types)
        return [_read(reader, *row) for row in rows]


def _read(reader: Any, name: str, cut: str, dtype: DType) -> Any:
    """A variant that TensorFlow wrote is None."""
    if dtype is not variant:
        return reader.read(name, cut, dtype)
    return reader.read(name, cut) if reader.describe(name).dtype is string else None


def _checked_source(context: Context, pattern: np.ndarray) -> str:
    """A prefix or pattern, once every file that it stands for may be read."""
    path = context.checked_path(_one(pattern, "prefix"))
    for each in checkpoints.files_of(path):
        context.checked_path(each)
    return path


def _checked_target(context: Context, prefix: np.ndarray) -> str:
    # A prefix that names a folder has its files beside that folder, not in it.
    path = _one(prefix, "prefix")
    return context.checked_path(path + b".index").removesuffix(".index")


def _shapes_of_specs(specs: Tensor, count: int) -> list[Any]:
    known = static_value(specs)
    if known is None or np.size(known) != count:
        return [None] * count
    shapes: list[Any] = []
    for spec in np.asarray(known, object).flat:
        try:
            shape, part = slices.parse_spec(decode_name(spec)) if spec else (None, None)
        except errors.OpError as error:
            raise ValueError(error.message) from None
        shapes.append(None if part is None or shape is None else part.shape_in(shape))
    return shapes


SAVE_V2 = _file_op(
    "SaveV2(prefix: string, tensor_names: string, shape_and_slices: string, tensors: *dtypes)"
)


def save_v2(
    prefix: Any, tensor_names: Any, shape_and_slices: Any, tensors: Any, name: str | None = None
) -> Operation:
    return SAVE_V2(prefix, tensor_names, shape_and_slices, tensors, name=name)


@SAVE_V2.kernel
def _(prefix: Any, names: Any, specs: Any, values: Any, *, dtypes: Any, context: Context) -> None:
    items = _to_save(names, specs, values, dtypes)
    bundle_writer.write_bundle(_checked_target(context, prefix), items)


RESTORE_V2 = _file_op(
    "RestoreV2(prefix: string, tensor_names: string, shape_and_slices: string) -> tensors: *dtypes"
)


def restore_v2(
    prefix: Any, tensor_names: Any, shape_and_slices: Any, dtypes: Any, name: str | None = None
) -> list[Tensor]:
    return RESTORE_V2(prefix, tensor_names, shape_and_slices, dtypes=dtypes, name=name)


@RESTORE_V2.shape
def _(prefix: Tensor, names: Tensor, specs: Tensor, *, dtypes: list[DType]) -> list[Any]:
    return _shapes_of_specs(specs, len(dtypes))


@RESTORE_V2.kernel
def _(prefix: Any, names: Any, specs: Any, *, dtypes: Any, context: Context) -> list[np.ndarray]:
    return _restore(_checked_source(context, prefix), names, specs, dtypes)


MERGE_V2_CHECKPOINTS = _file_op(
    "MergeV2Checkpoints(checkpoint_prefixes: string, destination_prefix: string)",
    delete_old_dirs=attr.BOOL(True),
)


def merge_v2_checkpoints(
    checkpoint_prefixes: Any,
    destination_prefix: Any,
    delete_old_dirs: bool = True,
    name: str | None = None,
) -> Operation:
    return MERGE_V2_CHECKPOINTS(
        checkpoint_prefixes, destination_prefix, delete_old_dirs=delete_old_dirs, name=name
    )


@MERGE_V2_CHECKPOINTS.kernel
def _(sources: Any, destination: Any, *, delete_old_dirs: bool, context: Context) -> None:
    paths = [_checked_source(context, np.array(source, object)) for source in sources.flat]
    bundle_writer.merge_bundles(paths, _checked_target(context, destination), delete_old_dirs)


SHARDED_FILENAME = OpDef(
    "ShardedFilename(basename: string, shard: int32, num_shards: int32) -> string", on_host=True
)
SHARDED_FILENAME.shape(lambda basename, shard, count: [])
SHARDED_FILENAME.no_gradient()


def sharded_filename(basename: Any, shard: Any, num_shards: Any, name: str | None = None) -> Tensor:
    return SHARDED_FILENAME(basename, shard, num_shards, name=name)


@SHARDED_FILENAME.kernel
def _(basename: np.ndarray, shard: np.ndarray, count: np.ndarray) -> bytes:
    return b"%s-%05d-of-%05d" % (_one(basename, "basename"), shard.item(), count.item())


SHARDED_FILESPEC = OpDef(
    "ShardedFilespec(basename: string, num_shards: int32) -> string", on_host=True
)
SHARDED_FILESPEC.shape(lambda basename, count: [])
SHARDED_FILESPEC.no_gradient()


def sharded_filespec(basename: Any, num_shards: Any, name: str | None = None) -> Tensor:
    return SHARDED_FILESPEC(basename, num_shards, name=name)


@SHARDED_FILESPEC.kernel
def _(basename: np.ndarray, count: np.ndarray) -> bytes:
    return b"%s-?????-of-%05d" % (_one(basename, "basename"), count.item())


SAVE_SLICES = _file_op(
    "SaveSlices(filename: string, tensor_names: string, shapes_and_slices: string, data: *T)"
)


def save_slices(
    filename: TensorLike,
    tensor_names: Any,
    shapes_and_slices: Any,
    data: TensorLike,
    name: str | None = None,
) -> Operation:
    return SAVE_SLICES(filename, tensor_names, shapes_and_slices, data, name=name)


@SAVE_SLICES.kernel
def _save_v1(path: Any, names: Any, specs: Any, values: Any, *, T: Any, context: Context) -> None:
    items = _to_save(names, specs, values, T)
    checkpoint_v1.write_v1(context.checked_path(_one(path, "filename")), items)


SAVE = _file_op("Save(filename: string, tensor_names: string, data: *T)")


@SAVE.kernel
def _(path: Any, names: Any, values: Any, *, T: Any, context: Context) -> None:
    _save_v1(path, names, None, values, T=T, context=context)


# `preferred_shard` only says which file to look in first.
RESTORE = _file_op(
    "Restore(file_pattern: string, tensor_name: string) -> dt", preferred_shard=attr.INT(-1)
)


@RESTORE.kernel
def _(pattern: Any, name: Any, *, dt: DType, context: Context) -> np.ndarray:
    return _restore(_checked_source(context, pattern), name, None, [dt])[0]


RESTORE_SLICE = _file_op(
    "RestoreSlice(file_pattern: string, tensor_name: string, shape_and_slice: string) -> dt",
    preferred_shard=attr.INT(-1),
)


@RESTORE_SLICE.shape
def _(pattern: Tensor, name: Tensor, spec: Tensor) -> TensorShape:
    return _shapes_of_specs(spec, 1)[0]


@RESTORE_SLICE.kernel
def _(pattern: Any, name: Any, spec: Any, *, dt: DType, context: Context) -> np.ndarray:
    return _restore(_checked_source(context, pattern), name, spec, [dt])[0]
