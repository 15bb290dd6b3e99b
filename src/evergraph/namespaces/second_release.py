"""`tf.compat.v2`: TensorFlow 1's namespaces, with those names replaced that 2 changed.

What 2 removed stays reachable, so that a half converted program runs.
"""

import functools
import importlib
import sys
from types import ModuleType
from typing import Any

from evergraph.compat import signatures
from evergraph.namespaces.modules import ROOT

TOP = f"{ROOT}.compat.v2"


def _each(namespace: str, names: str, source: str) -> dict[str, str]:
    """`names` holds `new` or `new=other`, with spaces between."""
    pairs = (name.partition("=") for name in names.split())
    return {f"{namespace}{new}": f"{source}{other or new}" for new, _, other in pairs}


_REDUCTIONS = "reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod"
_NEW = {"summary.experimental"}  # TensorFlow 1 has no such namespace.
_CHANGED = "evergraph.compat.changed:"
# For each path, another under `compat.v2`, or "module:name"; None where Evergraph lacks it.
_ELSEWHERE: dict[str, str | None] = {
    **_each("", "initializers losses metrics optimizers", "keras."),
    **_each("", "assert_equal assert_greater assert_less assert_rank", "debugging."),
    **_each("math.", f"argmax argmin reduce_sum {_REDUCTIONS}", ""),
    "math.in_top_k": "nn.in_top_k",
    "nn.space_to_batch": "space_to_batch",
    "random_normal_initializer": "keras.initializers.RandomNormal",
    "random_uniform_initializer": "keras.initializers.RandomUniform",
    "feature_column.shared_embeddings": "feature_column.shared_embedding_columns",
    **_each("keras.initializers.", "GlorotNormal=glorot_normal", "keras.initializers."),
    "keras.initializers.GlorotUniform": "keras.initializers.glorot_uniform",
    **_each("", "Variable", _CHANGED),
    **_each("keras.layers.", "GRU GRUCell LSTM LSTMCell", "evergraph.compat.recurrent_layers:"),
    **_each("keras.losses.", "Reduction", _CHANGED),
    **_each("nn.", "dilation2d erosion2d fractional_avg_pool fractional_max_pool", _CHANGED),
    **_each("sparse.", "reduce_max reduce_sum", f"{_CHANGED}sparse_"),
    **_each("image.", "ResizeMethod resize resize_with_pad", "evergraph.compat.resizing:"),
    **_each(
        "summary.",
        "SummaryWriter audio create_file_writer flush histogram image record_if scalar text",
        "evergraph.compat.summaries:",
    ),
    **_each("summary.experimental.", "get_step set_step", "evergraph.compat.summaries:"),
    **dict.fromkeys(["image.extract_glimpse", "saved_model.load", "test.compute_gradient"]),
}  # fmt: skip


def _first(path: str) -> Any:
    return functools.reduce(getattr, filter(None, path.split(".")), sys.modules[ROOT])


@functools.cache
def _changed_under(path: str) -> set[str]:
    prefix = f"{path}." if path else ""
    paths = (each for each in (*_ELSEWHERE, *signatures.ROWS) if each.startswith(prefix))
    return {each.removeprefix(prefix).partition(".")[0] for each in paths}


@functools.cache
def find(path: str) -> Any:
    """What `tf.compat.v2.PATH` is. Raises AttributeError if there is no such thing."""
    if path in signatures.ROWS:
        return signatures.respelled(path, _first)
    if path in _ELSEWHERE:
        if (other := _ELSEWHERE[path]) is None:
            raise AttributeError(f"Evergraph does not implement TensorFlow 2's tf.{path}.")
        module, colon, name = other.partition(":")
        return getattr(importlib.import_module(module), name) if colon else find(other)
    if not _changed_under(path):
        return _first(path)
    namespace = _Changed(f"{TOP}.{path}".rstrip("."))
    namespace.__path__ = []
    return sys.modules.setdefault(namespace.__name__, namespace)


class _Changed(ModuleType):
    def __getattr__(self, name: str) -> Any:
        path = self.__name__.removeprefix(TOP).removeprefix(".")
        if name == "__all__":
            return [each for each in dir(self) if each[0] != "_" and hasattr(self, each)]
        if name in _changed_under(path):
            found = vars(self)[name] = find(f"{path}.{name}".lstrip("."))
            return found
        if name in ("__file__", "__spec__"):
            raise AttributeError(name)
        return getattr(_first(path), name)

    def __dir__(self) -> list[str]:
        path = self.__name__.removeprefix(TOP).removeprefix(".")
        names = {*_changed_under(path), *(() if path in _NEW else dir(_first(path)))}
        return sorted(name for name in names if _ELSEWHERE.get(f"{path}.{name}", name))
