"""tfdbg's dumps: a folder for each run, and in it an Event file for each tensor."""

import json
import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from evergraph.formats import protos, tensors
from evergraph.graph import Tensor
from evergraph.graph.literals import make_tensor_proto

_DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"
_DEVICE_PREFIX = "_tfdbg_device_"
_DUMP_NAME = re.compile(r"(.+)_(\d+)_(Debug[A-Za-z]+)_(\d+)(?:-\d+)?")
_FETCHES, _FEED_KEYS = "_tfdbg_fetches_info_", "_tfdbg_feed_keys_info_"


class WatchKeyDoesNotExistInDebugDumpDirError(ValueError):
    pass


def write(folder: Path, values: Iterable[tuple[Tensor, Any]], fetches: str, feed_keys: str) -> None:
    """`values` are in an order in which they could have been computed."""
    folder.mkdir(parents=True)
    for name, text in ((_FETCHES, fetches), (_FEED_KEYS, feed_keys)):
        event = protos.Event(log_message={"message": text})
        (folder / name).write_bytes(event.SerializeToString())
    device = folder / (_DEVICE_PREFIX + _DEVICE.replace("/", ",").replace(":", "_"))
    for stamp, (tensor, value) in enumerate(values, time.time_ns() // 1000):
        event = protos.Event(wall_time=stamp)
        entry = event.summary.value.add(
            tag=tensor.op.name, node_name=f"{tensor.name}:DebugIdentity"
        )
        entry.tensor.CopyFrom(make_tensor_proto(value, tensor.dtype))
        entry.metadata.plugin_data.plugin_name = "debugger"
        about = {
            "device": _DEVICE,
            "outputSlot": tensor.value_index,
            "numChunks": 1,
            "chunkIndex": 0,
        }
        entry.metadata.plugin_data.content = json.dumps(about).encode()
        # An op's name may hold "..", which must not lead out of the folder.
        parts = [part for part in tensor.op.name.split("/") if part.strip(".")]
        path = device / f"{'/'.join(parts)}_{tensor.value_index}_DebugIdentity_{stamp}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(event.SerializeToString())


def load_tensor_from_event(event: Any) -> np.ndarray | None:
    """None for a variable that had no value yet, or a handle."""
    proto = event.summary.value[0].tensor
    has_elements = any(field.name.endswith(("_val", "_content")) for field, _ in proto.ListFields())
    is_empty = any(each.size == 0 for each in proto.tensor_shape.dim)
    is_handle = proto.dtype in (protos.DT_RESOURCE, protos.DT_VARIANT)
    return tensors.from_proto(proto) if (has_elements or is_empty) and not is_handle else None


def load_tensor_from_event_file(event_file_path: str) -> np.ndarray | None:
    return load_tensor_from_event(protos.Event.FromString(Path(event_file_path).read_bytes()))


def has_inf_or_nan(datum: Any, tensor: Any) -> bool:
    return tensor is not None and tensor.dtype.kind in "fc" and not np.isfinite(tensor).all()


class DebugTensorDatum:
    def __init__(self, dump_root: str, debug_dump_rel_path: str) -> None:
        device, *rest = Path(debug_dump_rel_path).parts
        if not (found := _DUMP_NAME.fullmatch("/".join(rest))):
            raise ValueError(f"Dump file path does not conform to the naming pattern: {rest}")
        self.node_name, self.debug_op = found[1], found[3]
        self.output_slot, self.timestamp = int(found[2]), int(found[4])
        place = device.removeprefix(_DEVICE_PREFIX).replace(",", "/")
        self.device_name = re.sub(r"(job|replica|task|device|[CG]PU)_", r"\1:", place)
        self.tensor_name = f"{self.node_name}:{self.output_slot}"
        self.watch_key = f"{self.tensor_name}:{self.debug_op}"
        self.file_path = os.path.join(dump_root, debug_dump_rel_path)
        self.dump_size_bytes = os.path.getsize(self.file_path)

    def get_tensor(self) -> np.ndarray | None:
        return load_tensor_from_event_file(self.file_path)

    def __repr__(self) -> str:
        return f"{{DebugTensorDatum ({self.device_name}) {self.watch_key} @ {self.timestamp}}}"


class DebugDumpDir:
    """The tensors of one run. It knows their names, and not the graph that joins them."""

    def __init__(self, dump_root: str, partition_graphs: Any = None, validate: bool = True) -> None:
        if not os.path.isdir(dump_root):
            raise OSError(f"Dump root directory {dump_root} does not exist")
        self._root = Path(dump_root)
        files = (each for each in self._root.glob(f"{_DEVICE_PREFIX}*/**/*") if each.is_file())
        names = (
            each.relative_to(self._root) for each in files if not each.name.startswith("_tfdbg_")
        )
        data = (DebugTensorDatum(dump_root, str(name)) for name in names)
        self.dumped_tensor_data = sorted(data, key=lambda each: each.timestamp)
        self.size = len(self.dumped_tensor_data)
        self.t0 = self.dumped_tensor_data[0].timestamp if self.size else None

    run_fetches_info = property(lambda self: self._message(_FETCHES))
    run_feed_keys_info = property(lambda self: self._message(_FEED_KEYS))

    def _message(self, name: str) -> str | None:
        path = self._root / name
        return (
            protos.Event.FromString(path.read_bytes()).log_message.message
            if path.exists()
            else None
        )

    def _on(self, device_name: str | None) -> list[DebugTensorDatum]:
        return [each for each in self.dumped_tensor_data if device_name in (None, each.device_name)]

    def devices(self) -> list[str]:
        return list(dict.fromkeys(each.device_name for each in self.dumped_tensor_data))

    def nodes(self, device_name: str | None = None) -> list[str]:
        return list(dict.fromkeys(each.node_name for each in self._on(device_name)))

    def node_exists(self, node_name: str, device_name: str | None = None) -> bool:
        return node_name in self.nodes(device_name)

    def debug_watch_keys(self, node_name: str, device_name: str | None = None) -> list[str]:
        return [each.watch_key for each in self._on(device_name) if each.node_name == node_name]

    def watch_key_to_data(
        self, debug_watch_key: str, device_name: str | None = None
    ) -> list[DebugTensorDatum]:
        return [each for each in self._on(device_name) if each.watch_key == debug_watch_key]

    def find(
        self,
        predicate: Callable[[DebugTensorDatum, Any], bool],
        first_n: int = 0,
        device_name: str | None = None,
        exclude_node_names: str | None = None,
    ) -> list[DebugTensorDatum]:
        found = [
            each
            for each in self._on(device_name)
            if not (exclude_node_names and re.match(exclude_node_names, each.node_name))
            and predicate(each, each.get_tensor())
        ]
        return found[:first_n] if first_n > 0 else found

    def get_tensor_file_paths(
        self, node_name: str, output_slot: int, debug_op: str, device_name: str | None = None
    ) -> list[str]:
        key = f"{node_name}:{output_slot}:{debug_op}"
        if not (data := self.watch_key_to_data(key, device_name)):
            raise WatchKeyDoesNotExistInDebugDumpDirError(
                f'Watch key "{key}" does not exist in the debug dump'
            )
        return [each.file_path for each in data]

    def get_tensors(
        self, node_name: str, output_slot: int, debug_op: str, device_name: str | None = None
    ) -> list[Any]:
        paths = self.get_tensor_file_paths(node_name, output_slot, debug_op, device_name)
        return list(map(load_tensor_from_event_file, paths))
