"""Starts a model's variables from another model's checkpoint, even if its vocabulary differs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from evergraph import ops
from evergraph.base import errors, logging
from evergraph.formats.checkpoint_base import CheckpointReader
from evergraph.formats.text_files import read_vocabulary
from evergraph.graph import GraphKeys, control_dependencies, get_collection
from evergraph.saving import checkpoint_utils
from evergraph.saving.object_checkpoints import keys_by_name
from evergraph.saving.saveables import slice_info
from evergraph.variables import PartitionedVariable, Variable, zeros_initializer


class VocabInfo(NamedTuple):
    """The vocabulary files that label a matrix's rows (or columns), now and in the checkpoint."""

    new_vocab: str
    new_vocab_size: int
    num_oov_buckets: int
    old_vocab: str
    old_vocab_size: int = -1
    backup_initializer: Any = None
    axis: int = 0


def _chosen(choice: Any) -> dict[str, list[Any]]:
    if choice is None or isinstance(choice, str):
        variables = get_collection(GraphKeys.TRAINABLE_VARIABLES, choice)
    elif not isinstance(choice, list):
        raise ValueError(f"`vars_to_warm_start must be a `list` or `str`. Given {type(choice)}")
    elif all(isinstance(each, str) for each in choice):
        variables = [v for each in choice for v in get_collection(GraphKeys.GLOBAL_VARIABLES, each)]
    elif all(isinstance(each, Variable | PartitionedVariable) for each in choice):
        variables = [v for each in choice for v in ([each] if isinstance(each, Variable) else each)]
    else:
        raise ValueError(
            "If `vars_to_warm_start` is a list, it must be all `Variable` or all `str`. Given "
            f"types are {[type(each) for each in choice]}"
        )
    groups: dict[str, list[Any]] = {}
    for variable in {id(each): each for each in variables}.values():
        groups.setdefault(checkpoint_utils.full_name(variable), []).append(variable)
    return groups


def warm_start(
    ckpt_to_initialize_from: Any,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Mapping[str, VocabInfo] | None = None,
    var_name_to_prev_var_name: Mapping[str, str] | None = None,
) -> None:
    """Replaces the chosen variables' initializers. None chooses only those with a VocabInfo."""
    logging.info("Warm-starting from: %s", ckpt_to_initialize_from)
    vocabularies, old_names = var_name_to_vocab_info or {}, var_name_to_prev_var_name or {}
    groups = _chosen(vars_to_warm_start)
    for argument, given in ("prev_var_name", old_names), ("vocab_info", vocabularies):
        if unused := given.keys() - groups.keys():
            raise ValueError(
                f"You provided the following variables in var_name_to_{argument} that were not "
                f"used: {unused}. Perhaps you misspelled them? These can be warm-started: "
                f"{sorted(groups)}"
            )
    with checkpoint_utils.load_checkpoint(ckpt_to_initialize_from) as reader:
        old_names = {**keys_by_name(reader), **old_names}
        plain = [
            (old_names.get(name, name), part)
            for name, parts in groups.items()
            for part in parts
            if vars_to_warm_start and name not in vocabularies
        ]
        checkpoint_utils.initialize_from(reader, plain)
        for name, vocabulary in vocabularies.items():
            _remap(reader, old_names.get(name, name), groups[name], vocabulary)


def _words(path: Any, count: int) -> list[bytes]:
    words = read_vocabulary(path)
    if count > len(words):
        raise errors.InvalidArgumentError.of(f"{path} has {len(words)} lines, fewer than {count}.")
    return words if count < 0 else words[:count]


def _remap(reader: CheckpointReader, name: str, parts: list[Any], vocabulary: VocabInfo) -> None:
    axis = vocabulary.axis
    if axis not in (0, 1):
        raise ValueError(f"The only supported values for the axis argument are 0 and 1: {axis}")
    old_shape = checkpoint_utils.saved_shape(reader, name)
    old_words = _words(vocabulary.old_vocab, vocabulary.old_vocab_size)
    position = {word: index for index, word in enumerate(old_words)}
    new_words = _words(vocabulary.new_vocab, vocabulary.new_vocab_size)
    sources = np.array([position.get(w, -1) for w in new_words] + [-1] * vocabulary.num_oov_buckets)
    new_shape = checkpoint_utils.full_shape(parts[0]).as_list()
    expected = [len(sources) if each == axis else size for each, size in enumerate(old_shape)]
    if len(old_shape) != 2 or new_shape != expected or sources.max(initial=-1) >= old_shape[axis]:
        raise ValueError(
            f"Cannot warm-start a variable of shape {new_shape}, with {len(sources)} words and "
            f"buckets on axis {axis}, from {name} of shape {old_shape} with {len(old_words)} words."
        )
    initializer = vocabulary.backup_initializer or zeros_initializer()
    for part in parts:
        offsets = info.var_offset if (info := slice_info(part)) else [0, 0]
        shape = part.shape.as_list()
        wanted = sources[offsets[axis] : offsets[axis] + shape[axis]].copy()
        is_new = wanted < 0
        # New words get fresh lines, which are put after the old ones.
        wanted[is_new] = old_shape[axis] + np.arange(is_new.sum())
        extents = [f"{start},{size}" for start, size in zip(offsets, shape)]
        extents[axis], shape[axis] = "-", int(is_new.sum())
        spec = f"{old_shape[0]} {old_shape[1]} {':'.join(extents)}"
        with part.graph.as_default(), control_dependencies(None):
            old = checkpoint_utils.read_tensor(reader, name, part, spec)
            lines = ops.concat([old, ops.cast(initializer(shape), old.dtype)], axis)
            checkpoint_utils.set_initial_value(part, ops.gather(lines, wanted, axis=axis))
