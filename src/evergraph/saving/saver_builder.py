"""Builds a Saver's ops."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from evergraph import ops
from evergraph.formats import protos
from evergraph.graph import (
    DeviceSpec,
    Operation,
    Tensor,
    control_dependencies,
    device,
    name_scope,
)
from evergraph.saving import saveables as saveable_objects

# A restore holds this much, or one larger tensor, in memory beside the variables.
_RESTORE_BATCH_BYTES = 64 << 20


def on_cpu(device_name: str) -> Any:
    """A scope for the CPU of a device's task."""
    spec = DeviceSpec.from_string(device_name or "")
    return device(spec.replace(device_type="CPU", device_index=0).to_string())


def _specs(saveables: Sequence[Any]) -> list[Any]:
    return [spec for saveable in saveables for spec in saveable.specs]


def _batches(saveables: Sequence[Any], most_bytes: int) -> Iterator[list[Any]]:
    batch: list[Any] = []
    held = 0
    for saveable in saveables:
        tensors = [spec.tensor for spec in saveable.specs]
        size = sum((t.shape.num_elements() or 1) * t.dtype.size for t in tensors)
        if batch and held + size > most_bytes:
            yield batch
            batch, held = [], 0
        batch.append(saveable)
        held += size
    yield batch


def _by_device(saveables: Sequence[Any]) -> list[tuple[str, list[Any]]]:
    groups: dict[str, list[Any]] = {}
    for saveable in saveables:
        groups.setdefault(saveable.specs[0].tensor.device, []).append(saveable)
    return sorted(groups.items())


class BaseSaverBuilder:
    """A subclass can change how tensors are written (`save_op`) or read (`restore_op`)."""

    SaveSpec = saveable_objects.SaveSpec
    SaveableObject = saveable_objects.SaveableObject
    VariableSaveable = ResourceVariableSaveable = saveable_objects.VariableSaveable
    OpListToDict = staticmethod(saveable_objects.op_list_to_dict)

    def __init__(self, write_version: int = protos.SaverDef.V2) -> None:
        if write_version not in (protos.SaverDef.V1, protos.SaverDef.V2):
            raise ValueError(f"Unexpected write_version: {write_version}. Give 1 or 2.")
        self._write_version = write_version

    def save_op(self, filename_tensor: Tensor, saveables: Sequence[Any]) -> Operation:
        specs = _specs(saveables)
        names, cuts = [spec.name for spec in specs], [spec.slice_spec for spec in specs]
        tensors = [spec.tensor for spec in specs]
        if self._write_version == protos.SaverDef.V1:
            return ops.save_slices(filename_tensor, names, cuts, tensors, name="save")
        return ops.save_v2(filename_tensor, names, cuts, tensors)

    def restore_op(self, filename_tensor: Tensor, saveable: Any, preferred_shard: int) -> Any:
        return _read(filename_tensor, saveable.specs)

    def bulk_restore(
        self,
        filename_tensor: Tensor,
        saveables: Sequence[Any],
        preferred_shard: int,
        restore_sequentially: bool,
    ) -> list[Tensor]:
        if type(self).restore_op is BaseSaverBuilder.restore_op:
            return _read(filename_tensor, _specs(saveables))
        return [
            t for each in saveables for t in self.restore_op(filename_tensor, each, preferred_shard)
        ]

    def _save(self, filename: Tensor, saveables: Sequence[Any]) -> Tensor:
        return ops.with_dependencies([self.save_op(filename, saveables)], filename)

    def _save_shards(self, prefix: Tensor, groups: list[tuple[str, list[Any]]]) -> Tensor:
        is_v1 = self._write_version == protos.SaverDef.V1
        if len(groups) == 1 and not is_v1:
            with on_cpu(groups[0][0]):
                done = self.save_op(prefix, groups[0][1])
        else:
            stem = prefix if is_v1 else ops.add(prefix, f"_temp_{uuid.uuid4().hex}/part")
            paths, saves = [], []
            for shard, (place, saveables) in enumerate(groups):
                with on_cpu(place):
                    paths.append(ops.sharded_filename(stem, shard, len(groups)))
                    saves.append(self.save_op(paths[-1], saveables))
            with control_dependencies(saves):
                if is_v1:
                    return ops.sharded_filespec(prefix, len(groups))
                with on_cpu(groups[-1][0]):
                    done = ops.merge_v2_checkpoints(paths, prefix)
        with control_dependencies([done]), on_cpu(groups[-1][0]):
            return ops.identity(prefix)

    def _restore(
        self,
        filename: Tensor,
        saveables: Sequence[Any],
        one_by_one: bool,
        reshape: bool,
        shard: int,
    ) -> list[Any]:
        assignments: list[Any] = []
        previous: list[Any] = []
        for batch in _batches(saveables, 0 if one_by_one else _RESTORE_BATCH_BYTES):
            with control_dependencies(previous):
                values = iter(self.bulk_restore(filename, batch, shard, one_by_one))
            previous = [
                each.restore([next(values) for _ in each.specs], _shapes(each) if reshape else None)
                for each in batch
            ]
            assignments += previous
        return assignments

    def build(
        self,
        names_to_saveables: Any,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        filename: str | None = "model",
    ) -> Any:
        """Adds the ops that save and restore, and returns the SaverDef that names them."""
        saveables = saveable_objects.validate_and_slice_inputs(names_to_saveables)
        tensors = [spec.tensor for spec in _specs(saveables)]
        with name_scope(name, "save", tensors):
            default = ops.placeholder_with_default(filename or "model", (), name="filename")
            path = ops.placeholder_with_default(default, (), name="Const")
            if sharded:
                groups = _by_device(saveables)
                saved, restores = self._save_shards(path, groups), []
                for shard, (place, group) in enumerate(groups):
                    with device(place):
                        done = self._restore(path, group, restore_sequentially, reshape, shard)
                        restores.append(ops.group(*done, name="restore_shard"))
            else:
                saved = self._save(path, saveables)
                restores = self._restore(path, saveables, restore_sequentially, reshape, -1)
            restore_all = ops.group(*restores, name="restore_all")
        return protos.SaverDef(
            filename_tensor_name=path.name,
            save_tensor_name=saved.name,
            restore_op_name=restore_all.name,
            max_to_keep=max_to_keep or 0,
            sharded=sharded,
            keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
            version=self._write_version,
        )


def _read(filename: Tensor, specs: Sequence[Any]) -> list[Tensor]:
    names, cuts = [spec.name for spec in specs], [spec.slice_spec for spec in specs]
    with device("/cpu:0"):
        return ops.restore_v2(filename, names, cuts, [spec.dtype for spec in specs])


def _shapes(saveable: Any) -> list[Any]:
    tensors = [spec.tensor for spec in saveable.specs]
    return [t.shape.as_list() if t.shape.is_fully_defined() else ops.shape(t) for t in tensors]
