"""Reads Keras's HDF5 files as names, text and arrays, with no model built."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterator
from typing import Any

import h5py

from evergraph.base import errors
from evergraph.formats import recognise


@contextlib.contextmanager
def reading(path: Any) -> Iterator[h5py.Group]:
    """`path` may be a file or group that is open already, which is then left open."""
    if isinstance(path, h5py.Group):
        yield path
        return
    if os.path.isfile(path) and not h5py.is_hdf5(path):
        raise OSError(
            f"Unable to open file {path}: it is not HDF5, or is cut short."
            + recognise.hint(os.fspath(path))
        )
    with h5py.File(path, "r") as file:
        yield file


@contextlib.contextmanager
def checked_reading(path: str) -> Iterator[h5py.File]:
    """For the commands, which report a damaged file and not a traceback."""
    try:
        with reading(path) as file:
            yield file
    except (OSError, RuntimeError, LookupError, TypeError, AttributeError) as error:
        raise errors.DataLossError.of(f"{path} is a damaged Keras file: {error}") from None


def _as_text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def text(group: Any, key: str) -> str:
    """An attribute of the group, or else of its file. It is empty if neither has it."""
    return _as_text(group.attrs.get(key, group.file.attrs.get(key, "")))


def _names(group: Any, key: str) -> list[str]:
    """A long list is split over `key0`, `key1` and so on."""
    numbered = itertools.takewhile(
        group.attrs.__contains__, (f"{key}{n}" for n in itertools.count())
    )
    keys = [key] if key in group.attrs else numbered
    return [_as_text(name) for each in keys for name in group.attrs[each]]


def _member(group: Any, name: str) -> Any:
    if name not in group:
        raise ValueError(f"{group.file.filename} lists {name!r} in {group.name}, but lacks it.")
    return group[name]


def weights(group: Any) -> dict[str, h5py.Dataset]:
    """A layer's or an optimizer's arrays, in their order."""
    numbered = [f"param_{n}" for n in range(group.attrs.get("nb_params", 0))]  # Before Keras 1.
    return {name: _member(group, name) for name in _names(group, "weight_names") or numbered}


def layers(group: Any) -> dict[str, dict[str, h5py.Dataset]]:
    """Each layer's weights, from a file of weights or of a whole model."""
    group = group if "layer_names" in group.attrs else group.get("model_weights", group)
    if not group.attrs.keys() & {"layer_names", "layer_names0", "nb_layers"}:
        is_later = "layers" in group and "vars" in group
        kind = "weights as Keras 3 writes them" if is_later else "no weights of Keras's"
        raise ValueError(f"{group.file.filename} is an HDF5 file that holds {kind}.")
    numbered = [f"layer_{n}" for n in range(group.attrs.get("nb_layers", 0))]
    return {
        name: weights(_member(group, name)) for name in _names(group, "layer_names") or numbered
    }


def arrays(file: Any) -> dict[str, h5py.Dataset]:
    """Every weight of the model, under a name that starts with its layer's."""
    found = {}
    for layer, own in layers(file).items():
        for name, array in own.items():
            name = name.removesuffix(":0")
            found[name if name.startswith(f"{layer}/") else f"{layer}/{name}"] = array
    return found


def config(file: Any, key: str) -> Any:
    """The `model_config` or `training_config` as plain data, or None."""
    return json.loads(text(file, key) or "null")


def layer_configs(described: Any) -> Iterator[dict[str, Any]]:
    """The layers of a `model_config`, with those of its nested models and wrappers."""
    own = described.get("config", {})
    inner = own if isinstance(own, list) else own.get("layers") or [own.get("layer")]
    for each in filter(None, inner):
        yield each
        yield from layer_configs(each)
