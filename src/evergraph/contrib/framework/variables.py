"""Making, finding and filling a model's variables."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from absl import logging

from evergraph import graph, ops
from evergraph.base.messages import did_you_mean
from evergraph.contrib.framework.arg_scopes import add_arg_scope
from evergraph.formats.checkpoints import open_checkpoint
from evergraph.graph import DeviceSpec, GraphKeys, add_to_collection, get_collection
from evergraph.saving.saver import Saver
from evergraph.variables import (
    Variable,
    VariableAggregation,
    VariableScope,
    VariableSynchronization,
    get_variable,
    get_variable_scope,
)


@add_arg_scope
def variable(
    name: str, shape: Any = None, dtype: Any = None, initializer: Any = None,
    regularizer: Any = None, trainable: Any = True, collections: Any = None,
    caching_device: Any = None, device: Any = None, partitioner: Any = None,
    custom_getter: Any = None, use_resource: Any = None,
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
) -> Any:  # fmt: skip
    """`get_variable` with a device. A `custom_getter` replaces it, and gets the name as it is."""
    keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(dict.fromkeys(collections))
    getter: Any = get_variable
    if custom_getter is not None:
        getter = functools.partial(custom_getter, reuse=get_variable_scope().effective_reuse)
    with graph.device(device or ""):
        return getter(
            name, shape=shape, dtype=dtype, initializer=initializer, regularizer=regularizer,
            trainable=trainable, collections=keys, caching_device=caching_device,
            partitioner=partitioner, use_resource=use_resource, synchronization=synchronization,
            aggregation=aggregation,
        )  # fmt: skip


@add_arg_scope
def model_variable(
    name: str, shape: Any = None, dtype: Any = "float32", initializer: Any = None,
    regularizer: Any = None, trainable: Any = True, collections: Any = None,
    caching_device: Any = None, device: Any = None, partitioner: Any = None,
    custom_getter: Any = None, use_resource: Any = None,
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
) -> Any:  # fmt: skip
    keys = [*(collections or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES]
    return variable(
        name, shape=shape, dtype=dtype, initializer=initializer, regularizer=regularizer,
        trainable=trainable, collections=keys, caching_device=caching_device, device=device,
        partitioner=partitioner, custom_getter=custom_getter, use_resource=use_resource,
        synchronization=synchronization, aggregation=aggregation,
    )  # fmt: skip


def local_variable(
    initial_value: Any, validate_shape: bool = True, name: Any = None, use_resource: Any = None
) -> Variable:
    keys = [GraphKeys.LOCAL_VARIABLES]
    return Variable(
        initial_value, False, keys, validate_shape, name=name, use_resource=use_resource
    )


def global_variable(
    initial_value: Any, validate_shape: bool = True, name: Any = None, use_resource: Any = None
) -> Variable:
    return Variable(
        initial_value, False, None, validate_shape, name=name, use_resource=use_resource
    )


def add_model_variable(var: Any) -> None:
    if var not in get_collection(GraphKeys.MODEL_VARIABLES):
        add_to_collection(GraphKeys.MODEL_VARIABLES, var)


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: Any = GraphKeys.GLOBAL_VARIABLES
) -> list[Any]:
    scope = scope.name if isinstance(scope, VariableScope) else scope
    if suffix is not None:
        scope = f"{scope or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return get_collection(collection, scope)


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.MODEL_VARIABLES)


def get_local_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.LOCAL_VARIABLES)


def get_trainable_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    return get_variables(scope, suffix, GraphKeys.TRAINABLE_VARIABLES)


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[Any]:
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[Any]:
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[Any]:
    for name, scopes in (("include", include), ("exclude", exclude)):
        if not isinstance(scopes, list | tuple | None):
            raise TypeError(f"{name} is provided but is not a list or a tuple.")
    unwanted = {each for scope in exclude or () for each in get_variables(scope)}
    scopes = [None] if include is None else include
    return [each for scope in scopes for each in get_variables(scope) if each not in unwanted]


def get_unique_variable(var_op_name: str) -> Any:
    known = {each.op.name: each for each in get_variables()}
    if var_op_name in known:
        return known[var_op_name]
    if get_variables(var_op_name):
        raise ValueError(f"Variable {var_op_name} does not uniquely identify a variable")
    raise ValueError(f"Couldn't find variable {var_op_name}.{did_you_mean(var_op_name, known)}")


def get_variable_full_name(var: Any) -> str:
    return var._save_slice_info.full_name if var._save_slice_info else var.op.name


def filter_variables(
    var_list: Any,
    include_patterns: Any = None,
    exclude_patterns: Any = None,
    reg_search: bool = True,
) -> list[Any]:
    find = re.search if reg_search else re.match

    def matches(var: Any, patterns: Any) -> bool:
        return any(find(pattern, var.name) for pattern in patterns)

    wanted = [""] if include_patterns is None else include_patterns
    return [v for v in var_list if matches(v, wanted) and not matches(v, exclude_patterns or ())]


def _assignments(pairs: list[tuple[Any, Any]]) -> tuple[Any, dict[Any, Any]]:
    """An op that gives each variable its value, and the feed that the op needs."""
    assigns, feed = [], {}
    for var, value in pairs:
        holder = ops.placeholder(var.dtype.base_dtype, var.shape, f"placeholder/{var.op.name}")
        assigns.append(var.assign(holder))
        feed[holder] = np.reshape(value, var.shape.as_list())
    return ops.group(*assigns), feed


def assign_from_values(var_names_to_values: dict[str, Any]) -> tuple[Any, dict[Any, Any]]:
    pairs = []
    for name, value in var_names_to_values.items():
        found = get_variables(name)
        found = [each for each in found if name in (each.name, each.op.name)] or found
        if len(found) != 1:
            raise ValueError(f"Variable {name} matches {len(found)} variables, not one.")
        pairs.append((found[0], value))
    return _assignments(pairs)


def assign_from_values_fn(var_names_to_values: dict[str, Any]) -> Callable[[Any], Any]:
    op, feed = assign_from_values(var_names_to_values)
    return lambda session: session.run(op, feed)


def _by_saved_name(var_list: Any) -> dict[str, Any]:
    if isinstance(var_list, dict):
        return var_list
    groups: dict[str, Any] = {}
    for var in var_list:
        groups.setdefault(get_variable_full_name(var), []).append(var)
    return {
        name: group if group[0]._save_slice_info else group[0] for name, group in groups.items()
    }


def _present(model_path: Any, named: dict[str, Any]) -> dict[str, Any]:
    reader = open_checkpoint(model_path)
    for name in named:
        if not reader.has_tensor(name):
            logging.warning("Variable %s missing in checkpoint %s", name, model_path)
    return {name: each for name, each in named.items() if reader.has_tensor(name)}


def assign_from_checkpoint(
    model_path: Any, var_list: Any, ignore_missing_vars: bool = False
) -> tuple[Any, dict[Any, Any]]:
    reader, named, pairs = open_checkpoint(model_path), _by_saved_name(var_list), []
    for name, group in (_present(model_path, named) if ignore_missing_vars else named).items():
        if not reader.has_tensor(name):
            raise ValueError(f"Checkpoint is missing variable [{name}]")
        whole = np.asarray(reader.get_tensor(name))
        for var in [group] if isinstance(group, Variable) else group:
            value, part = whole, var._save_slice_info
            if part:
                value = whole[
                    tuple(slice(a, a + n) for a, n in zip(part.var_offset, part.var_shape))
                ]
            if not var.shape.is_compatible_with(value.shape):
                raise ValueError(
                    f"Total size of new array must be unchanged for {name} lh_shape: "
                    f"[{value.shape}], rh_shape: [{var.shape}]"
                )
            pairs.append((var, value))
    return _assignments(pairs)


def assign_from_checkpoint_fn(
    model_path: Any,
    var_list: Any,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Any], None] | None:
    if not var_list:
        raise ValueError("var_list cannot be empty")
    if ignore_missing_vars and not (var_list := _present(model_path, _by_saved_name(var_list))):
        logging.warning("No Variables to restore")
        return None
    saver = Saver(var_list, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)


class VariableDeviceChooser:
    """A device function that deals variables out to the parameter servers in turn."""

    def __init__(
        self, num_tasks: int = 0, job_name: str = "ps", device_type: str = "CPU",
        device_index: int = 0, replica: Any = None,
    ) -> None:  # fmt: skip
        self._where = {"replica": replica, "device_type": device_type, "device_index": device_index}
        self._job_name, self._num_tasks, self._dealt = job_name, num_tasks, 0

    def __call__(self, op: Any) -> str:
        where = dict(self._where)
        if self._num_tasks > 0:
            where |= {"job": self._job_name, "task": self._dealt % self._num_tasks}
            self._dealt += 1
        return DeviceSpec(**where).to_string()
