"""Keras's HDF5 files: a model's weights, and with them its structure and optimizer."""

import contextlib
import itertools
import os
import uuid
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from evergraph.base import logging
from evergraph.nn.keras import lookup, losses, metrics, optimizer, optimizers, state
from evergraph.nn.layers.settings import layer_from
from evergraph.nn.models import configs

SUFFIXES = (".h5", ".hdf5", ".keras")
_ATTRIBUTE_BYTES = 64000  # HDF5 allows no more, so a long list of names is split.
_TRAINING = ("loss", "metrics", "weighted_metrics", "sample_weight_mode", "loss_weights")


@contextlib.contextmanager
def _writing(path: Any) -> Iterator[h5py.File]:
    """The file appears whole or not at all."""
    partial = f"{os.fspath(path)}.{uuid.uuid4().hex}.partial"
    if not os.path.isdir(folder := os.path.dirname(partial) or "."):
        raise FileNotFoundError(
            f"Unable to create file {path}: the folder {folder} does not exist."
        )
    try:
        with h5py.File(partial, "w") as file:
            yield file
        os.replace(partial, path)
    finally:
        if os.path.exists(partial):
            os.remove(partial)


def _reading(path: Any) -> h5py.File:
    if os.path.isfile(path) and not h5py.is_hdf5(path):
        raise OSError(f"Unable to open file {path}: it is not HDF5, or is cut short.")
    return h5py.File(path, "r")


def _write_texts(group: Any, texts: dict[str, str]) -> None:
    for key, text in texts.items():
        # As bytes, which is what Keras expects to read.
        group.attrs.create(key, text.encode(), dtype=h5py.string_dtype("ascii"))


def _write_names(group: Any, key: str, names: list[str]) -> None:
    encoded = np.array([name.encode() for name in names], "S")
    parts = np.array_split(encoded, encoded.nbytes // (_ATTRIBUTE_BYTES - encoded.itemsize) + 1)
    for index, part in enumerate(parts):
        group.attrs[f"{key}{index}" if len(parts) > 1 else key] = part


def _read_names(group: Any, key: str) -> list[str]:
    numbered = itertools.takewhile(
        group.attrs.__contains__, (f"{key}{n}" for n in itertools.count())
    )
    names = (
        name for each in ([key] if key in group.attrs else numbered) for name in group.attrs[each]
    )
    return [name.decode() if isinstance(name, bytes) else name for name in names]


def _write_values(group: Any, variables: list[Any]) -> None:
    _write_names(group, "weight_names", [each.name for each in variables])
    for variable, value in zip(variables, state.batch_get_value(variables)):
        group[variable.name] = value


def _read_values(group: Any) -> list[np.ndarray]:
    return [np.asarray(group[name]) for name in _read_names(group, "weight_names")]


def _stored_order(layer: Any) -> list[Any]:
    return layer.trainable_weights + layer.non_trainable_weights


def _write_layers(group: Any, model: Any) -> None:
    _write_texts(group, configs.VERSIONS)
    _write_names(group, "layer_names", [layer.name for layer in model.layers])
    for layer in model.layers:
        _write_values(group.require_group(layer.name), _stored_order(layer))


def read_layers(
    group: Any, layers: Any, by_name: bool = False, skip_mismatch: bool = False
) -> None:
    """Checks every shape before it changes any variable."""
    stored = {name: _read_values(group[name]) for name in _read_names(group, "layer_names")}
    layers = [layer for layer in layers if layer.weights]
    if by_name:
        matched = [(layer, stored[layer.name]) for layer in layers if layer.name in stored]
    elif len(filled := list(filter(None, stored.values()))) == len(layers):
        matched = list(zip(layers, filled))
    else:
        raise ValueError(
            f"You are trying to load a weight file containing {len(filled)} layers into a model "
            f"with {len(layers)} layers."
        )
    pairs: list[Any] = []
    for layer, values in matched:
        variables = _stored_order(layer)
        wanted, found = [x.shape.sizes for x in variables], [x.shape for x in values]
        if wanted == found:
            pairs += zip(variables, values)
            continue
        complaint = (
            f"Layer {layer.name!r} has weights of shapes {wanted}, but the file has {found}."
        )
        if not (by_name and skip_mismatch):
            raise ValueError(complaint)
        logging.warning(f"{complaint} It is skipped.")
    state.batch_set_value(pairs)


def save_weights(model: Any, path: Any) -> None:
    with _writing(path) as file:
        _write_layers(file, model)


def load_weights(model: Any, path: Any, by_name: bool, skip_mismatch: bool = False) -> None:
    with _reading(path) as file:
        if not model.built:
            raise ValueError(
                "Unable to load HDF5 weights into a model that is not built. Call it first."
            )
        group = file if "layer_names" in file.attrs else file.get("model_weights", file)
        read_layers(group, model.layers, by_name, skip_mismatch)


def save_model(model: Any, filepath: Any, include_optimizer: bool = True) -> None:
    texts = configs.VERSIONS | {"model_config": configs.to_json(configs.with_versions(model))}
    trainer = model.optimizer if include_optimizer else None
    if isinstance(trainer, optimizer.TFOptimizer):
        logging.warning(
            "An optimizer of tf.train is not saved with a model: compile it once loaded."
        )
        trainer = None
    if trainer:
        settings = {key: getattr(model._settings, key) for key in _TRAINING}
        texts["training_config"] = configs.to_json(settings | {"optimizer_config": trainer})
    with _writing(filepath) as file:
        _write_texts(file, texts)
        _write_layers(file.create_group("model_weights"), model)
        if trainer and trainer.weights:
            _write_values(file.create_group("optimizer_weights"), trainer.weights)


def load_model(filepath: Any, custom_objects: Any = None, compile: bool = True) -> Any:
    """A Lambda layer in the file is code that runs: open only a file that you trust."""
    with _reading(filepath) as file, lookup.CustomObjectScope(custom_objects):
        if "model_config" not in file.attrs:
            raise ValueError(
                f"No model found in {filepath}. If it holds weights, use `load_weights`."
            )
        model = layer_from(configs.from_json(file.attrs["model_config"]))
        read_layers(file["model_weights"], model.layers)
        if compile and "training_config" in file.attrs:
            config = configs.from_json(file.attrs["training_config"])
            settings = {key: _with_objects(config.get(key), key) for key in _TRAINING}
            model.compile(optimizers.get(config["optimizer_config"]), **settings)
            if "optimizer_weights" in file and model.inputs:
                model._make_train_function()
                try:
                    model.optimizer.set_weights(_read_values(file["optimizer_weights"]))
                except ValueError as error:
                    logging.warning(f"The model starts with a fresh optimizer. {error}")
    return model


def _with_objects(value: Any, key: str) -> Any:
    """Makes the losses or metrics that a saved argument of `compile` names."""
    if isinstance(value, list):
        return [_with_objects(each, key) for each in value]
    if isinstance(value, dict) and "class_name" not in value:
        return {name: _with_objects(each, key) for name, each in value.items()}
    if isinstance(value, dict) or (isinstance(value, str) and value in lookup.get_custom_objects()):
        return (losses if key == "loss" else metrics).get(value)
    return value
