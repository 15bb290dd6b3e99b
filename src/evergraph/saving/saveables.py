"""What a Saver saves: variables, their partitions, and objects that know how to save themselves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import releases
from evergraph.graph import Tensor, convert_to_tensor, is_tensor
from evergraph.variables import PartitionedVariable


class SaveSpec:
    """A tensor to save under a name. `slice_spec` places it in a larger one."""

    def __init__(self, tensor: Any, slice_spec: str, name: str, dtype: Any = None) -> None:
        self._tensor = tensor
        self.slice_spec = slice_spec
        self.name = name
        self.dtype = self.tensor.dtype if dtype is None else dtype

    @property
    def tensor(self) -> Any:
        return self._tensor() if callable(self._tensor) else self._tensor


class SaveableObject:
    """State that is saved as `specs` and put back by `restore`. Any object like it will do."""

    def __init__(self, op: Any, specs: Sequence[SaveSpec], name: str) -> None:
        self.op = op
        self.specs = specs
        self.name = name

    @property
    def device(self) -> str:
        return self.specs[0].tensor.device

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Any:
        raise ValueError(f"{type(self).__name__} must define `restore`.")


class VariableSaveable(SaveableObject):
    def __init__(self, var: Any, slice_spec: str, name: str) -> None:
        ref = convert_to_tensor(var, as_ref=True) if _is_graph_value(var) else None
        if ref is None or not ref.dtype.is_ref:
            raise TypeError(
                "names_to_saveables must be a dict mapping string names to Tensors/Variables. "
                f"Not a variable: {var}"
            )
        super().__init__(ref, [SaveSpec(ref, slice_spec, name)], name)

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Tensor:
        (value,) = restored_tensors
        if restored_shapes is not None:
            value = ops.reshape(value, restored_shapes[0])
        validate = restored_shapes is None and self.op.shape.is_fully_defined()
        return ops.assign(self.op, value, validate_shape=validate)


def _is_graph_value(value: Any) -> bool:
    return is_tensor(value) or hasattr(value, "_save_slice_info")


def _is_saveable(value: Any) -> bool:
    return hasattr(value, "specs") and hasattr(value, "restore")


def slice_info(variable: Any) -> Any:
    return getattr(variable, "_save_slice_info", None)


def _flattened(items: Any) -> Iterator[Any]:
    for item in items:
        if isinstance(item, list | tuple | PartitionedVariable):
            yield from _flattened(item)
        else:
            yield getattr(item, "saveable", item)  # A mutable table has one.


def op_list_to_dict(op_list: Any) -> dict[str, Any]:
    """Each thing under its name in a checkpoint. The parts of one variable make a list."""
    if not isinstance(op_list, list | tuple | set | type({}.values())):
        raise TypeError(f"Variables to save should be passed in a dict or a list: {op_list!r}")
    named: dict[str, Any] = {}
    for item in _flattened(op_list):
        if info := slice_info(item):
            parts = named.setdefault(info.full_name, [])
            if not isinstance(parts, list):
                raise ValueError(
                    f"Mixing slices and non-slices with the same name: {info.full_name}"
                )
            parts.append(item)
            continue
        if _is_saveable(item):
            name = item.name
        elif _is_graph_value(item) and convert_to_tensor(item, as_ref=True).dtype.is_ref:
            name = item.op.name
        else:
            raise TypeError(f"Variable to save is not a Variable: {item}")
        if name in named and not (named[name] is item and releases.SAVER_TAKES_REPEATS.accepted):
            raise ValueError(f"At least two variables have the same name: {name}")
        named[name] = item
    return named


def _saveables_of(name: str, value: Any) -> list[Any]:
    if not isinstance(name, str):
        raise TypeError(
            "names_to_saveables must be a dict mapping string names to trackable operations. "
            f"Name is not a string: {name}"
        )
    if _is_saveable(value):
        return [value]
    if not isinstance(value, list | tuple | PartitionedVariable):
        return [VariableSaveable(value, "", name)]
    infos = [slice_info(part) for part in value]
    if not all(infos):
        raise ValueError(f"Slices must all be slices: {value}")
    if len({info.full_name for info in infos}) > 1:
        raise ValueError(f"Slices must all be from the same tensor: {value}")
    return [VariableSaveable(part, info.spec, name) for part, info in zip(value, infos)]


def validate_and_slice_inputs(names_to_saveables: Any) -> list[Any]:
    """The saveable objects for a Saver's `var_list`, in the order of their names."""
    if not isinstance(names_to_saveables, Mapping):
        names_to_saveables = op_list_to_dict(names_to_saveables)
    saveables, seen = [], set()
    for name in sorted(names_to_saveables, key=str):
        for saveable in _saveables_of(name, names_to_saveables[name]):
            if id(saveable.op) in seen:
                raise ValueError(f"The same saveable will be restored with two names: {name}")
            seen.add(id(saveable.op))
            saveables.append(saveable)
    return saveables
