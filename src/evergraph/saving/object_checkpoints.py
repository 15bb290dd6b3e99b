"""Object-based checkpoints, which find a variable by the attributes that lead to it.

An object takes part by defining `_checkpoint_children()`. Lists and dicts of such objects do too.
"""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.formats import files, protos
from evergraph.formats.bundle_writer import write_bundle
from evergraph.formats.checkpoint_base import CheckpointReader, ToSave
from evergraph.formats.checkpoint_state import update_checkpoint_state
from evergraph.formats.checkpoints import open_checkpoint
from evergraph.graph.defaults import session_for
from evergraph.variables import Variable

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE = "VARIABLE_VALUE"


def is_tracked(value: Any, depth: int = 4) -> bool:
    if isinstance(value, list | tuple | Mapping):
        items = value.values() if isinstance(value, Mapping) else value
        return depth > 0 and any(is_tracked(each, depth - 1) for each in items)
    has_children = hasattr(type(value), "_checkpoint_children")
    return has_children or isinstance(value, Variable)


def _children(value: Any) -> dict[str, Any]:
    if isinstance(value, Variable):
        return {}
    if isinstance(value, list | tuple | Mapping):
        named = dict(value if isinstance(value, Mapping) else enumerate(value))
    else:
        named = value._checkpoint_children()
    return {str(name): child for name, child in named.items() if is_tracked(child)}


def _slots(optimizer: Any, variables: list[Any]) -> Iterator[tuple[Variable, str, Variable]]:
    for name in optimizer.get_slot_names() if hasattr(optimizer, "get_slot_names") else ():
        for variable in variables:
            try:
                slot = optimizer.get_slot(variable, name)
            except KeyError:
                continue
            if slot is not None:
                yield variable, name, slot


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


def _described(root: Any) -> tuple[Any, dict[str, Variable]]:
    """The graph of objects, and its variables by checkpoint key."""
    graph, objects, paths, places = protos.TrackableObjectGraph(), [root], [""], {id(root): 0}
    for owner, path in zip(objects, paths):  # Both grow as the search widens.
        node = graph.nodes.add()
        for name, child in _children(owner).items():
            if places.setdefault(id(child), len(objects)) == len(objects):
                objects.append(child)
                paths.append(f"{path}/{_escaped(name)}".removeprefix("/"))
            node.children.add(node_id=places[id(child)], local_name=name)
    variables = [each for each in objects if isinstance(each, Variable)]
    for at, owner in enumerate(list(objects)):
        for variable, name, slot in _slots(owner, variables):
            place = places[id(variable)]
            graph.nodes[at].slot_variables.add(
                original_variable_node_id=place, slot_name=name, slot_variable_node_id=len(objects)
            )
            graph.nodes.add()
            objects.append(slot)
            paths.append(f"{paths[place]}/.OPTIMIZER_SLOT/{paths[at]}/{_escaped(name)}")
    keyed = {}
    for node, each, path in zip(graph.nodes, objects, paths):
        if isinstance(each, Variable):
            keyed[key := f"{path}/.ATTRIBUTES/{_VALUE}"] = each
            node.attributes.add(name=_VALUE, full_name=each.op.name, checkpoint_key=key)
    return graph, keyed


def variables_by_key(root: Any) -> dict[str, Variable]:
    return _described(root)[1]


def variables_of(root: Any) -> list[Variable]:
    return list(variables_by_key(root).values())


def write(root: Any, prefix: str, session: Any) -> None:
    graph, keyed = _described(root)
    items = [
        ToSave(key, np.asarray(value), keyed[key].dtype.base_dtype)
        for key, value in session.run(keyed).items()
    ]
    with files.op_errors(prefix):
        os.makedirs(files.folder_of(prefix), exist_ok=True)
    write_bundle(
        prefix,
        [*items, ToSave(GRAPH_KEY, np.array(graph.SerializeToString(), object), dtypes.string)],
    )


def save(root: Any, prefix: str, session: Any) -> None:
    """Writes a checkpoint, and records it as its folder's latest."""
    write(root, prefix, session)
    update_checkpoint_state(os.path.dirname(prefix), prefix, save_relative_paths=True)


def _saved_objects(reader: CheckpointReader) -> Any:
    """None for a checkpoint that goes by names."""
    if not reader.has_tensor(GRAPH_KEY):
        return None
    return protos.TrackableObjectGraph.FromString(reader.get_tensor(GRAPH_KEY)).nodes


def keys_by_name(reader: CheckpointReader) -> dict[str, str]:
    """The key that each variable has in an object-based checkpoint. Empty for any other."""
    nodes = _saved_objects(reader) or ()
    return {each.full_name: each.checkpoint_key for node in nodes for each in node.attributes}


class Restoration:
    """Matches a checkpoint to the objects under `root`, again whenever more have been made."""

    def __init__(self, root: Any, path: str) -> None:
        self._root, self._path, self._reader = root, path, open_checkpoint(path)
        self._taken: set[Variable] = set()
        self._nodes = _saved_objects(self._reader)

    def _matched_objects(self) -> list[tuple[Any, int]]:
        pairs, places = [(self._root, 0)], {id(self._root): 0}
        for owner, at in pairs:  # It grows as the search widens.
            stored = {each.local_name: each.node_id for each in self._nodes[at].children}
            for name, child in _children(owner).items():
                if name in stored and id(child) not in places:
                    places[id(child)] = stored[name]
                    pairs.append((child, stored[name]))
        variables = [each for each, _ in pairs if isinstance(each, Variable)]
        for owner, at in list(pairs):
            slots = {
                (each.original_variable_node_id, each.slot_name): each.slot_variable_node_id
                for each in self._nodes[at].slot_variables
            }
            for variable, name, slot in _slots(owner, variables):
                if (place := slots.get((places[id(variable)], name))) is not None:
                    pairs.append((slot, place))
        return pairs

    def _keys(self) -> dict[Variable, str]:
        if self._nodes is None:  # Written by a Saver, so the variables go by name.
            return {
                x: x.op.name for x in variables_of(self._root) if self._reader.has_tensor(x.op.name)
            }
        return {
            each: attribute.checkpoint_key
            for each, at in self._matched_objects()
            for attribute in self._nodes[at].attributes
            if isinstance(each, Variable) and attribute.name == _VALUE
        }

    def _values(self, keys: dict[Variable, str]) -> list[tuple[Variable, Any]]:
        pairs = [(variable, self._reader.get_tensor(key)) for variable, key in keys.items()]
        for variable, value in pairs:
            if not variable.shape.is_compatible_with(np.shape(value)):
                raise ValueError(
                    f"Shapes {variable.shape} and {np.shape(value)} are incompatible: "
                    f"{variable.op.name} cannot be restored from {keys[variable]} in {self._path}."
                )
        return pairs

    def take_new(self) -> list[tuple[Variable, Any]]:
        """The stored value of each variable that no earlier call gave one."""
        new = {
            variable: key for variable, key in self._keys().items() if variable not in self._taken
        }
        pairs = self._values(new)
        self._taken.update(new)
        return pairs

    def run_restore_ops(self, session: Any = None) -> None:
        for variable, value in self._values(self._keys()):
            variable.load(value, session)

    def initialize_or_restore(self, session: Any = None) -> None:
        initialize(self._unmatched(), session)
        self.run_restore_ops(session)

    def _unmatched(self) -> list[Variable]:
        keys = self._keys()
        return [each for each in variables_of(self._root) if each not in keys]

    def assert_existing_objects_matched(self) -> "Restoration":
        if names := [each.op.name for each in self._unmatched()]:
            raise AssertionError(f"These variables have no value in {self._path}: {names}")
        return self

    def assert_consumed(self) -> "Restoration":
        stored = self._reader.get_variable_to_shape_map()
        left = {key for key in stored if self._nodes is None or key.endswith(_VALUE)}
        if left := left - set(self._keys().values()):
            raise AssertionError(f"Unresolved object in checkpoint {self._path}: {sorted(left)}")
        return self.assert_existing_objects_matched()

    def assert_nontrivial_match(self) -> "Restoration":
        if variables_of(self._root) and not self._keys():
            raise AssertionError(f"Nothing except the root object matched a value in {self._path}.")
        return self

    def expect_partial(self) -> "Restoration":
        return self


def initialize(variables: list[Variable], session: Any) -> None:
    if variables:
        session_for(variables[0], session).run([each.initializer for each in variables])
