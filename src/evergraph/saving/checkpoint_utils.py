"""Looks into checkpoints, and initializes variables from them with no Saver."""

import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import errors, logging
from evergraph.base.messages import did_you_mean
from evergraph.formats import files, recognise
from evergraph.formats.checkpoint_base import CheckpointReader
from evergraph.formats.checkpoint_state import latest_checkpoint
from evergraph.formats.checkpoints import open_checkpoint
from evergraph.graph import Tensor, TensorShape, control_dependencies, device
from evergraph.saving.saveables import slice_info
from evergraph.saving.saver_builder import on_cpu
from evergraph.variables import PartitionedVariable, Variable
from evergraph.variables.state import variable_store


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """A reader for a checkpoint, or for the latest one in a folder."""
    path = files.as_path(ckpt_dir_or_file)
    if not os.path.isdir(path) or os.path.exists(f"{path}.index"):
        return open_checkpoint(path)
    if (latest := latest_checkpoint(path)) is None:
        raise ValueError(
            f"Couldn't find 'checkpoint' file or checkpoints in given directory {path}."
            + recognise.checkpoint_hint(path)
        )
    return open_checkpoint(latest)


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    with load_checkpoint(ckpt_dir_or_file) as reader:
        return reader.get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    with load_checkpoint(ckpt_dir_or_file) as reader:
        return sorted(reader.get_variable_to_shape_map().items())


def print_tensors_in_checkpoint_file(
    file_name: Any,
    tensor_name: str | None = None,
    all_tensors: bool = False,
    all_tensor_names: bool = False,
    count_exclude_pattern: str = "",
) -> None:
    """Prints one tensor, all of them, or their names. An error is printed too, not raised."""
    try:
        with open_checkpoint(file_name) as reader:
            shapes = reader.get_variable_to_shape_map()
            if all_tensors or all_tensor_names:
                for name in sorted(shapes):
                    print("tensor_name: ", name)
                    if all_tensors:
                        print(reader.get_tensor(name))
            elif tensor_name:
                print("tensor_name: ", tensor_name)
                print(reader.get_tensor(tensor_name))
            else:
                print(reader.debug_string().decode(errors="replace"))
    except errors.OpError as error:
        print(error)
        return
    if count_exclude_pattern:
        shapes = {k: v for k, v in shapes.items() if not re.search(count_exclude_pattern, k)}
    print(f"# Total number of params: {sum(map(math.prod, shapes.values()))}")


def wait_for_new_checkpoint(
    checkpoint_dir: Any,
    last_checkpoint: str | None = None,
    seconds_to_sleep: float = 1,
    timeout: float | None = None,
) -> str | None:
    """The latest checkpoint, once it is not `last_checkpoint`; None if the timeout passes first."""
    logging.info("Waiting for new checkpoint at %s", checkpoint_dir)
    deadline = None if timeout is None else time.monotonic() + timeout
    while (latest := latest_checkpoint(checkpoint_dir)) in (None, last_checkpoint):
        if deadline is not None and time.monotonic() + seconds_to_sleep > deadline:
            return None
        time.sleep(seconds_to_sleep)
    logging.info("Found new checkpoint at %s", latest)
    return latest


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Each new latest checkpoint. A timeout ends it, unless `timeout_fn` then returns False."""
    last = None
    while True:
        found = wait_for_new_checkpoint(checkpoint_dir, last, timeout=timeout)
        if found is None:
            if timeout_fn is None or timeout_fn():
                return
            continue
        next_turn, last = time.monotonic() + min_interval_secs, found
        yield found
        time.sleep(max(0, next_turn - time.monotonic()))


def full_name(variable: Any) -> str:
    info = slice_info(variable)
    return info.full_name if info else variable.op.name


def full_shape(variable: Any) -> TensorShape:
    info = slice_info(variable)
    return TensorShape(info.full_shape) if info else variable.shape


def saved_shape(reader: CheckpointReader, name: str) -> list[int]:
    if not reader.has_tensor(name):
        raise ValueError(
            f"Tensor {name} is not found in {reader.path} checkpoint.{reader.holdings(name)}"
        )
    return list(reader.tensors[name].shape)


def read_tensor(reader: CheckpointReader, name: str, variable: Any, spec: str = "") -> Tensor:
    """An op that reads a tensor, on the task that holds the variable."""
    with device(variable.device or None), on_cpu(variable.device):
        dtypes = [variable.dtype.base_dtype]
        path = os.fsencode(reader.path)
        return ops.restore_v2(path, [name], [spec], dtypes, name="checkpoint_initializer")[0]


def set_initial_value(variable: Any, value: Tensor) -> None:
    value.set_shape(variable.shape)
    variable._initializer_op = ops.assign(
        variable, value, validate_shape=variable.shape.is_fully_defined()
    ).op
    variable._initial_value = value


def initialize_from(reader: CheckpointReader, pairs: Sequence[tuple[str, Any]]) -> None:
    """Makes each variable start from the named tensor. If one cannot, none is changed."""
    for name, variable in pairs:
        shape = saved_shape(reader, name)
        if not full_shape(variable).is_compatible_with(shape):
            raise ValueError(
                f"Shape of variable {variable.name} ({full_shape(variable)}) doesn't match with "
                f"shape of tensor {name} ({shape}) from checkpoint reader."
            )
    for name, variable in pairs:
        info = slice_info(variable)
        with variable.graph.as_default(), control_dependencies(None):
            set_initial_value(
                variable, read_tensor(reader, name, variable, info.spec if info else "")
            )


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Mapping[str, Any]) -> None:
    """Replaces initializers. The map's keys are the checkpoint's names, or its scopes ("a/")."""
    shared: dict[str, list[Any]] = {}
    for variable in variable_store().shared.values():
        shared.setdefault(full_name(variable), []).append(variable)
    pairs = []
    for source, target in sorted(assignment_map.items(), key=lambda item: item[0]):
        if isinstance(target, Variable):
            pairs.append((source, target))
        elif isinstance(target, list | tuple | PartitionedVariable):
            pairs += [(source, part) for part in _parts_of_one(list(target))]
        elif target in shared:
            pairs += [(source, part) for part in shared[target]]
        else:
            pairs += _pairs_in_scope(source, target, shared)
    with load_checkpoint(ckpt_dir_or_file) as reader:
        initialize_from(reader, pairs)


def _parts_of_one(parts: list[Any]) -> list[Any]:
    if not all(isinstance(part, Variable) for part in parts) or len(set(map(full_name, parts))) > 1:
        raise ValueError(f"Slices must all be from the same tensor: {parts}")
    return parts


def _pairs_in_scope(
    source: str, target: str, shared: dict[str, list[Any]]
) -> Iterator[tuple[str, Any]]:
    scope = target.rpartition("/")[0]
    if not source.endswith("/"):
        raise ValueError(
            f"Assignment map with scope only name {scope} should map to scope only {source}. "
            f"Should be 'scope/': 'other_scope/'. If {target!r} is meant as a variable, "
            f"tf.get_variable has made none of that name.{did_you_mean(target, shared)}"
        )
    stem = f"{scope}/" if scope else ""
    for name in sorted(shared):
        if name.startswith(stem):
            saved_name = ("" if source == "/" else source) + name.removeprefix(stem)
            yield from ((saved_name, part) for part in shared[name])
