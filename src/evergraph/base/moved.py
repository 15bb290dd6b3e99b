"""Modules under the names that earlier releases gave them, for users' imports and pickles."""

import importlib
import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The longest key that a module's name starts with applies.
_MOVED = {
    "nn.distributions": "distributions",
    "nn.keras": "keras",
    "nn.layers": "keras.layers",
    "nn.layers.base": "nn.scoped_layer",
    "nn.layers.scoped": "nn.scoped_layers",
    "nn.linear_operators": "distributions.linear_operators",
    "nn.models": "keras.models",
    "runtime.compiler": "compiler",
    "runtime.compiler.dataflow": "ir.dataflow",
    "runtime.compiler.instructions": "backends.cpu.instructions",
    "runtime.compiler.loop_code": "backends.cpu.fused_kernels",
    "runtime.compiler.loops": "backends.cpu.fused_calls",
    "runtime.compiler.memory": "backends.cpu.memory",
    "runtime.compiler.philox": "backends.cpu.philox",
    "runtime.compiler.rows": "backends.cpu.rows",
    "runtime.compiler.views": "ir.views",
    "runtime.device_lib": "session.device_lib",
    "runtime.engine": "session.engine",
    "runtime.feeds": "session.feeds",
    "runtime.fetches": "session.fetches",
    "runtime.native": "backends.cpu.kernels",
    "runtime.native.ir": "backends.cpu.kernels.writer",
    "runtime.partial": "session.partial",
    "runtime.session": "session.session",
    "runtime.torch_module": "export.torch_module",
    "train.batching": "data.batching",
    "train.checkpoint": "saving.checkpoint",
    "train.training_ops": "graphdef.gen_ops",
    "train.checkpoint_utils": "saving.checkpoint_utils",
    "train.coordinator": "data.coordinator",
    "train.freezing": "saving.freezing",
    "train.graph_io": "saving.graph_io",
    "train.meta_graph": "saving.meta_graph",
    "train.object_checkpoints": "saving.object_checkpoints",
    "train.producers": "data.producers",
    "train.profiler": "profiler",
    "train.queue_runner": "data.queue_runner",
    "train.restore_checks": "saving.restore_checks",
    "train.saveables": "saving.saveables",
    "train.saved_model": "saving.saved_model",
    "train.saver": "saving.saver",
    "train.saver_builder": "saving.saver_builder",
    "train.summary": "summaries.builders",
    "train.summary_writer": "summaries.writer",
    "train.testing": "testing",
    "train.warm_starting": "saving.warm_starting",
}


def present_name(name: str) -> str:
    path = name.removeprefix("evergraph.") + "."
    old = max((key for key in _MOVED if path.startswith(key + ".")), key=len, default=None)
    return name if old is None else f"evergraph.{_MOVED[old]}{path[len(old) : -1]}"


class MovedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("evergraph.") or present_name(name) == name:
            return None
        return importlib.util.find_spec(present_name(name)) and ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(present_name(module.__name__))
