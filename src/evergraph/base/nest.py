"""Nested lists, tuples and dicts, walked in TensorFlow's order (dict keys sorted)."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any


def is_sequence(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return True
    if _has_attrs(value):
        return True
    return isinstance(value, Mapping | MappingView | Sequence) and not isinstance(
        value, str | bytes | bytearray | range | memoryview
    )


is_nested = is_sequence


def _has_attrs(value: Any) -> bool:
    """Whether its class was made with the `attrs` package."""
    return hasattr(type(value), "__attrs_attrs__")


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _keys(structure: Any) -> Sequence[Any]:
    if isinstance(structure, Mapping):
        try:
            return sorted(structure)
        except TypeError:
            raise TypeError("nest only supports dicts with sortable keys.") from None
    if _has_attrs(structure):
        return [each.name for each in structure.__attrs_attrs__]
    return structure._fields if _is_named_tuple(structure) else range(len(structure))


def _children(structure: Any) -> Sequence[Any]:
    if isinstance(structure, Mapping):
        return [structure[key] for key in _keys(structure)]
    if _has_attrs(structure):
        return [getattr(structure, name) for name in _keys(structure)]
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
    has_fields = _is_named_tuple(structure) or _has_attrs(structure)
    return type(structure)(*children) if has_fields else type(structure)(children)


def is_composite(value: Any) -> bool:
    """Whether it is made of tensors, as a SparseTensor is."""
    return hasattr(type(value), "_with_components")


def is_sequence_or_composite(value: Any) -> bool:
    return is_sequence(value) or is_composite(value)


def _expanded(structure: Any) -> Any:
    leaves = (_expanded(x._components()) if is_composite(x) else x for x in flatten(structure))
    return _fill(structure, leaves)


def _contracted(structure: Any, expanded: Any) -> Any:
    """Undoes `_expanded`, for new leaves."""
    leaves = (
        old._with_components(_contracted(old._components(), new)) if is_composite(old) else new
        for old, new in zip(flatten(structure), flatten_up_to(structure, expanded))
    )
    return _fill(structure, leaves)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    if expand_composites:
        return flatten(_expanded(structure))
    if not is_sequence(structure):
        return [structure]
    return [leaf for child in _children(structure) for leaf in flatten(child)]


def _fill(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_sequence(structure):
        return next(leaves)
    return sequence_like(structure, [_fill(child, leaves) for child in _children(structure)])


def pack_sequence_as(
    structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False
) -> Any:
    if expand_composites:
        return _contracted(structure, pack_sequence_as(_expanded(structure), flat_sequence))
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
    elif len(_children(first)) != len(_children(second)):
        reason = "their lengths differ"
    elif isinstance(first, Mapping) and isinstance(second, Mapping) and set(first) != set(second):
        reason = "their keys differ"
    else:
        return
    raise kind(
        f"The two structures don't have the same nested structure: {reason}."
        f"\n\nFirst structure: {first}\n\nSecond structure: {second}"
    )


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    if expand_composites:
        nest1, nest2 = _expanded(nest1), _expanded(nest2)
    if is_sequence(nest1) or is_sequence(nest2):
        _check_level(nest1, nest2, check_types)
        for first, second in zip(_children(nest1), _children(nest2)):
            assert_same_structure(first, second, check_types)


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    if not structure:
        raise ValueError("Must provide at least one structure")
    if expand_composites:
        mapped = map_structure(func, *map(_expanded, structure), check_types=check_types)
        return _contracted(structure[0], mapped)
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


def yield_flat_paths(nest: Any) -> Iterator[tuple[Any, ...]]:
    return (path for path, _ in flatten_with_tuple_paths(nest))


def flatten_with_tuple_paths_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True
) -> list[tuple[tuple[Any, ...], Any]]:
    return list(
        zip(yield_flat_paths(shallow_tree), flatten_up_to(shallow_tree, input_tree, check_types))
    )


def map_structure_with_tuple_paths_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **kwargs: Any
) -> Any:
    paths = yield_flat_paths(shallow_tree)
    return map_structure_up_to(
        shallow_tree, lambda *parts: func(next(paths), *parts), *inputs, **kwargs
    )


def map_structure_with_tuple_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    return map_structure_with_tuple_paths_up_to(structure[0], func, *structure, **kwargs)


def get_traverse_shallow_structure(traverse_fn: Callable[[Any], Any], structure: Any) -> Any:
    """The structure down to where `traverse_fn` says False, with its answers as the leaves."""
    answer = traverse_fn(structure)
    if not is_sequence(structure) or answer is False:
        return answer
    children = _children(structure)
    answers = [True] * len(children) if answer is True else _children(answer)
    parts = [
        go_on and get_traverse_shallow_structure(traverse_fn, child)
        for go_on, child in zip(answers, children, strict=True)
    ]
    return sequence_like(structure, parts)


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
