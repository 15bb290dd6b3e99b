"""Keras's HDF5 files: a model's weights, and with them its structure and optimizer."""

import contextlib
import math
import os
import re
import uuid
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from evergraph.base import logging
from evergraph.base.messages import notice
from evergraph.formats import keras_files
from evergraph.keras import lookup, losses, metrics, optimizer, optimizers, state
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.settings import layer_from
from evergraph.keras.models import configs, other_weights

SUFFIXES = (".h5", ".hdf5", ".keras")
_ATTRIBUTE_BYTES = 64000  # HDF5 allows no more, so a long list of names is split.
LAST_RELEASE = (2, 3)  # The last that ran on TensorFlow 1.
_LAYERS = "evergraph.keras.layers."
_TRAINING = ("loss", "metrics", "weighted_metrics", "sample_weight_mode", "loss_weights")


@contextlib.contextmanager
def _writing(path: Any) -> Iterator[h5py.Group]:
    """A named file appears whole or not at all. An open file or group is left open."""
    if isinstance(path, h5py.Group):
        yield path
        return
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


def _write_texts(group: Any, texts: dict[str, str]) -> None:
    for key, text in texts.items():
        # As bytes, which is what Keras expects to read.
        group.attrs.create(key, text.encode(), dtype=h5py.string_dtype("ascii"))


def _write_names(group: Any, key: str, names: list[str]) -> None:
    encoded = np.array([name.encode() for name in names], "S")
    parts = np.array_split(encoded, encoded.nbytes // (_ATTRIBUTE_BYTES - encoded.itemsize) + 1)
    for index, part in enumerate(parts):
        group.attrs[f"{key}{index}" if len(parts) > 1 else key] = part


def _write_values(group: Any, variables: list[Any]) -> None:
    _write_names(group, "weight_names", [each.name for each in variables])
    for variable, value in zip(variables, state.batch_get_value(variables)):
        group[variable.name] = value


def _read_values(group: Any) -> list[np.ndarray]:
    return [np.asarray(each) for each in keras_files.weights(group).values()]


def _stored_order(layer: Any) -> list[Any]:
    """The frozen ones go layer by layer, however a Keras 2.2 model lists them."""
    if hasattr(layer, "layers"):
        return layer.trainable_weights + vars(KerasLayer)["non_trainable_weights"].fget(layer)
    return layer.trainable_weights + layer.non_trainable_weights


def write_layers(group: Any, layers: Any) -> None:
    _write_texts(group, configs.VERSIONS)
    _write_names(group, "layer_names", [layer.name for layer in layers])
    for layer in layers:
        _write_values(group.require_group(layer.name), _stored_order(layer))


def release(group: Any) -> tuple[int, ...]:
    stated = keras_files.text(group, "keras_version") or "1"
    return tuple(int(part) for part in re.findall(r"\d+", stated)[:2])


def _notice_unmarked_theano(stored: dict[str, Any], layers: list[Any]) -> None:
    """Keras 1 did not record its back end, but only TensorFlow's names end in ":0"."""
    convolves = any(other_weights.kernel_count(x) for layer in layers for x in layer._family())
    if convolves and not any(name.endswith(":0") for own in stored.values() for name in own):
        notice(
            "these Keras 1 weights may be Theano's, whose kernels are mirrored. They are loaded "
            "as they are, as in Keras 2; keras.utils.convert_all_kernels_in_model turns them."
        )


def _paired(variables: list[Any], stored: dict[str, Any], by_name: bool) -> list[Any]:
    """The stored weights in the variables' order, which for an inner model depends on freezing.

    Failing names, the n-th `gamma` goes to the n-th `gamma`, if both have the same kinds of weight.
    """
    if by_name and sorted(each.name for each in variables) == sorted(stored):
        return [stored[each.name] for each in variables]
    wanted, found = (
        [re.sub(r".*/|(_\d+)?(:\d+)?$", "", name) for name in names]
        for names in ([each.name for each in variables], stored)
    )
    values = list(stored.values())
    if sorted(wanted) != sorted(found):
        return values
    of_kind = {kind: iter([x for k, x in zip(found, values) if k == kind]) for kind in set(found)}
    return [next(of_kind[kind]) for kind in wanted]


def _list_attributes_if_stored(layers: Any, stored: dict[str, Any]) -> None:
    """Keras 2.3 also stored the variables that a layer only has as attributes."""
    family = [x for layer in layers for x in layer._family() if not x._lists_attributes]
    unlisted = sum(len(each._adopt_variables()) for each in family)
    if sum(map(len, stored.values())) - sum(len(x.weights) for x in layers) == unlisted > 0:
        for each in family:
            each._lists_attributes = True


def read_layers(
    group: Any,
    layers: Any,
    by_name: bool = False,
    skip_mismatch: bool = False,
    reshape: bool = False,
) -> None:
    """Checks every shape before it changes any variable."""
    stored, layers = keras_files.layers(group), list(layers)
    _list_attributes_if_stored(layers, stored)
    layers = [layer for layer in layers if layer.weights]
    origin = other_weights.Origin(
        is_keras_1=release(group) < (2,), is_theano=keras_files.text(group, "backend") == "theano"
    )
    if origin.is_keras_1 and not origin.is_theano:
        _notice_unmarked_theano(stored, layers)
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
    for layer, own in matched:
        variables = _stored_order(layer)
        ordered = _paired(variables, own, by_name) if hasattr(layer, "layers") else own.values()
        values = other_weights.fitted(layer, variables, list(map(np.asarray, ordered)), origin)
        wanted = [x.shape.sizes for x in variables]
        if reshape and [x.size for x in values] == list(map(math.prod, wanted)):
            values = list(map(np.reshape, values, wanted))
        found = [x.shape for x in values]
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
        write_layers(file, model.layers)


def load_weights(model: Any, path: Any, by_name: bool, **leniency: bool) -> None:
    with keras_files.reading(path) as file:
        if not model.built:
            raise ValueError(
                "Unable to load HDF5 weights into a model that is not built. Call it first."
            )
        read_layers(file, model.layers, by_name, **leniency)


def training_config(model: Any) -> dict[str, Any] | None:
    """The arguments of `compile`, if they can be saved."""
    if isinstance(model.optimizer, optimizer.TFOptimizer):
        logging.warning(
            "An optimizer of tf.train is not saved with a model: compile it once loaded."
        )
    elif model.optimizer:
        settings = {key: getattr(model._settings, key) for key in _TRAINING}
        return settings | {"optimizer_config": model.optimizer}
    return None


def compile_as_saved(model: Any, config: dict[str, Any]) -> None:
    settings = {key: _with_objects(config.get(key), key) for key in _TRAINING}
    model.compile(optimizers.get(config["optimizer_config"]), **settings)


def save_model(model: Any, filepath: Any, include_optimizer: bool = True) -> None:
    texts = configs.VERSIONS | {"model_config": configs.to_json(configs.with_versions(model))}
    if training := include_optimizer and training_config(model):
        texts["training_config"] = configs.to_json(training)
    with _writing(filepath) as file:
        _write_texts(file, texts)
        write_layers(file.create_group("model_weights"), model.layers)
        if training and model.optimizer.weights:
            _write_values(file.create_group("optimizer_weights"), model.optimizer.weights)


@contextlib.contextmanager
def _blaming_later_keras(file: Any) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, LookupError) as error:
        if release(file) <= LAST_RELEASE:
            raise
        raise ValueError(
            f"{file.file.filename} was written by Keras {keras_files.text(file, 'keras_version')}, "
            f"which is later than TensorFlow 1, and has something that Evergraph lacks: {error}"
        ) from error


def built_in_layers() -> dict[str, Any]:
    """Those whose names the program has not taken for its own."""
    taken = {k for k, x in lookup.get_custom_objects().items() if not _is_ours(x)}
    found = lookup.subclasses(KerasLayer).items()
    return {k: x for k, x in found if x.__module__.startswith(_LAYERS) and k not in taken}


def _is_ours(named: Any) -> bool:
    return getattr(named, "__module__", "").startswith("evergraph.")


def load_model(filepath: Any, custom_objects: Any = None, compile: bool = True) -> Any:
    with keras_files.reading(filepath) as file, lookup.CustomObjectScope(custom_objects):
        if "model_config" not in file.attrs:
            raise ValueError(
                f"No model found in {filepath}. If it holds weights, use `load_weights`."
            )
        # The `keras` package has its own classes, which a later release's file does not mean.
        later = built_in_layers() if release(file) > LAST_RELEASE else {}
        with _blaming_later_keras(file), lookup.CustomObjectScope(later, custom_objects):
            described = keras_files.text(file, "model_config")
            if release(file) >= (3,) and '"hard_sigmoid"' in described:
                raise ValueError("Keras 3's hard_sigmoid, which has another slope.")
            model = layer_from(configs.from_json(described))
            # Releases order the layers of one depth differently.
            names = {layer.name for layer in model.layers if layer.weights}
            stored = {name for name, own in keras_files.layers(file).items() if own}
            read_layers(file, model.layers, by_name=names == stored)
        if compile and "training_config" in file.attrs:
            try:
                with _blaming_later_keras(file):
                    _resume_training(model, file)
            except ValueError as error:
                if release(file) <= LAST_RELEASE:
                    raise
                logging.warning(f"The model is not compiled. {error}")
    return model


def _resume_training(model: Any, file: Any) -> None:
    compile_as_saved(model, keras_files.config(file, "training_config"))
    if "optimizer_weights" in file and release(file) < (2,):
        logging.warning(
            "The model starts with a fresh optimizer: Keras 1 kept its state otherwise."
        )
    elif "optimizer_weights" in file and model.inputs:
        model._make_train_function()
        values = _read_values(file["optimizer_weights"])
        try:
            model.optimizer.set_weights(values)
        except ValueError as error:
            logging.warning(f"The model starts with a fresh optimizer. {error}")


def _with_objects(value: Any, key: str) -> Any:
    """Makes the losses or metrics that a saved argument of `compile` names."""
    if isinstance(value, list):
        return [_with_objects(each, key) for each in value]
    if isinstance(value, dict) and "class_name" not in value:
        return {name: _with_objects(each, key) for name, each in value.items()}
    if isinstance(value, dict) or (isinstance(value, str) and value in lookup.get_custom_objects()):
        return (losses if key == "loss" else metrics).get(value)
    return value
