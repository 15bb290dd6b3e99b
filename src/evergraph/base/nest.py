"""Nested lists, tuples and dicts, walked in TensorFlow's order (dict keys sorted)."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any


def is_sequence(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return True
    return isinstance(value, Mapping | MappingView | Sequence) and not isinstance(
        value, str | bytes | bytearray | range | memoryview
    )


is_nested = is_sequence


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _keys(structure: Any) -> Sequence[Any]:
    if isinstance(structure, Mapping):
        try:
            return sorted(structure)
        except TypeError:
            raise TypeError("nest only supports dicts with sortable keys.") from None
    return structure._fields if _is_named_tuple(structure) else range(len(structure))


def _children(structure: Any) -> Sequence[Any]:
    if isinstance(structure, Mapping):
        return [structure[key] for key in _keys(structure)]
    return list(structure) if isinstance(structure, MappingView) else structure  # type: ignore[call-overload]


def mapping_like(structure: Mapping[Any, Any], items: Sequence[tuple[Any, Any]]) -> Any:
    if isinstance(structure, defaultdict):
        return defaultdict(structure.default_factory, items)
    return type(structure)(items)  # type: ignore[call-arg]


def sequence_like(structure: Any, children: Sequence[Any]) -> Any:
    """A container of `structure`'s type that holds `children`."""
    if isinstance(structure, Mapping):
        by_key = dict(zip(_keys(structure), children))
        return mapping_like(structure, [(key, by_key[key]) for key in structure])
    if isinstance(structure, MappingView):
        return list(children)
    return type(structure)(*children) if _is_named_tuple(structure) else type(structure)(children)


def flatten(structure: Any) -> list[Any]:
    if not is_sequence(structure):
        return [structure]
    return [leaf for child in _children(structure) for leaf in flatten(child)]


def _fill(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_sequence(structure):
        return next(leaves)
    return sequence_like(structure, [_fill(child, leaves) for child in _children(structure)])


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    if not is_sequence(flat_sequence):
        raise TypeError("flat_sequence must be a sequence")
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(
            f"Could not pack sequence. Structure had {count} elements, but flat_sequence had "
            f"{len(flat_sequence)} elements. Structure: {structure}, flat: {flat_sequence}."
        )
    return _fill(structure, iter(flat_sequence))


def _same_kind(first: Any, second: Any) -> bool:
    if _is_named_tuple(first) and _is_named_tuple(second):
        return (type(first).__name__, first._fields) == (type(second).__name__, second._fields)
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return True
    return type(first) is type(second)


def _check_level(first: Any, second: Any, check_types: bool) -> None:
    kind: type[Exception] = ValueError
    if is_sequence(first) != is_sequence(second):
        reason = "only one is a sequence"
    elif check_types and not _same_kind(first, second):
        kind, reason = TypeError, "their sequence types differ"
    elif len(first) != len(second):
        reason = "their lengths differ"
    elif isinstance(first, Mapping) and isinstance(second, Mapping) and set(first) != set(second):
        reason = "their keys differ"
    else:
        return
    raise kind(
        f"The two structures don't have the same nested structure: {reason}."
        f"\n\nFirst structure: {first}\n\nSecond structure: {second}"
    )


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    if is_sequence(nest1) or is_sequence(nest2):
        _check_level(nest1, nest2, check_types)
        for first, second in zip(_children(nest1), _children(nest2)):
            assert_same_structure(first, second, check_types)


def map_structure(func: Callable[..., Any], *structure: Any, check_types: bool = True) -> Any:
    if not structure:
        raise ValueError("Must provide at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    return _fill(structure[0], iter([func(*each) for each in zip(*map(flatten, structure))]))


def flatten_up_to(shallow_tree: Any, input_tree: Any, check_types: bool = True) -> list[Any]:
    """The parts of `input_tree` that stand where `shallow_tree` has leaves."""
    if not is_sequence(shallow_tree):
        return [input_tree]
    if not is_sequence(input_tree):
        raise TypeError(
            "If shallow structure is a sequence, input must also be a sequence. "
            f"Input has type: {type(input_tree)}."
        )
    _check_level(shallow_tree, input_tree, check_types)
    pairs = zip(_children(shallow_tree), _children(input_tree))
    return [part for shallow, deep in pairs for part in flatten_up_to(shallow, deep, check_types)]


def assert_shallow_structure(shallow_tree: Any, input_tree: Any, check_types: bool = True) -> None:
    flatten_up_to(shallow_tree, input_tree, check_types)


def map_structure_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, check_types: bool = True
) -> Any:
    columns = [flatten_up_to(shallow_tree, each, check_types) for each in inputs]
    return _fill(shallow_tree, iter([func(*each) for each in zip(*columns)]))


def flatten_with_tuple_paths(structure: Any) -> list[tuple[tuple[Any, ...], Any]]:
    if not is_sequence(structure):
        return [((), structure)]
    return [
        ((key, *path), leaf)
        for key, child in zip(_keys(structure), _children(structure))
        for path, leaf in flatten_with_tuple_paths(child)
    ]


def flatten_with_joined_string_paths(structure: Any, separator: str = "/") -> list[tuple[str, Any]]:
    return [(separator.join(map(str, p)), leaf) for p, leaf in flatten_with_tuple_paths(structure)]


def map_structure_with_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    paths = iter([path for path, _ in flatten_with_joined_string_paths(structure[0])])
    return map_structure(lambda *leaves: func(next(paths), *leaves), *structure, **kwargs)


def flatten_dict_items(dictionary: Mapping[Any, Any]) -> dict[Any, Any]:
    """Spreads each nested key over its value, which is nested alike."""
    pairs = [
        pair
        for key, value in dictionary.items()
        for pair in zip(flatten(key), flatten_up_to(key, value, check_types=False))
    ]
    flat = dict(pairs)
    if len(flat) != len(pairs):
        raise ValueError("Could not flatten dictionary: a key is not unique.")
    return flat
