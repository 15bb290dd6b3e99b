"""`tensorflow.python.data.util.nest`: like `tf.nest`, but a list is a leaf."""

from collections.abc import Callable
from typing import Any

from evergraph.base import nest
from evergraph.data.specs import each_part, is_structure

is_sequence = is_structure


class _Leaf:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)


def _shielded(structure: Any) -> Any:
    return each_part(_Leaf, structure)


def _bare(shielded: Any) -> Any:
    return nest.map_structure(lambda leaf: leaf.value, shielded)


def flatten(structure: Any) -> list[Any]:
    return [leaf.value for leaf in nest.flatten(_shielded(structure))]


def pack_sequence_as(structure: Any, flat_sequence: Any) -> Any:
    return nest.pack_sequence_as(_shielded(structure), flat_sequence)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    nest.assert_same_structure(_shielded(nest1), _shielded(nest2), check_types)


def map_structure(func: Callable[..., Any], *structure: Any, check_types: bool = True) -> Any:
    shielded = map(_shielded, structure)
    return nest.map_structure(lambda *xs: func(*_bare(xs)), *shielded, check_types=check_types)


def flatten_up_to(shallow_tree: Any, input_tree: Any, check_types: bool = True) -> list[Any]:
    return _bare(nest.flatten_up_to(_shielded(shallow_tree), _shielded(input_tree), check_types))


def assert_shallow_structure(shallow_tree: Any, input_tree: Any, check_types: bool = True) -> None:
    flatten_up_to(shallow_tree, input_tree, check_types)


def map_structure_up_to(shallow_tree: Any, func: Callable[..., Any], *inputs: Any) -> Any:
    columns = [flatten_up_to(shallow_tree, each) for each in inputs]
    return pack_sequence_as(shallow_tree, [func(*each) for each in zip(*columns)])
