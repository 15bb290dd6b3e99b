"""cond, and the many-way choices that are built from it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.base.old_signatures import name_was_at
from evergraph.graph import (
    Block,
    IndexedSlices,
    Operation,
    Tensor,
    control_dependencies,
    convert_to_tensor,
    get_default_graph,
    is_tensor,
    name_scope,
)
from evergraph.ops.control import carried
from evergraph.ops.control.structure import inside, make_if
from evergraph.ops.control.tensor_array import TensorArray

__all__ = ["case", "cond", "smart_case", "smart_cond", "smart_constant_value", "switch_case"]

Branch = Callable[[], Any]


def as_predicate(value: Any) -> Tensor:
    predicate = convert_to_tensor(value)
    if predicate.dtype.base_dtype is not dtypes.bool:
        raise TypeError(
            f"Input 'pred' of 'Switch' Op has type {predicate.dtype.base_dtype.name} that does not "
            "match expected type of bool. A condition must be a comparison or a tf.bool tensor."
        )
    if any(size not in (1, None) for size in predicate.shape.sizes or ()):
        raise ValueError(
            f"Shape must be rank 0 but is rank {predicate.shape.rank} for a condition, with shape "
            f"{predicate.shape}. Use tf.where to choose element by element."
        )
    return ops.reshape(predicate, []) if predicate.shape.sizes else predicate


def _chosen_function(new: Any, old: Any, name: str, old_name: str) -> Branch:
    if new is not None and old is not None:
        raise TypeError(f"cond(): {name} and {old_name} may not be set simultaneously.")
    if new is None and old is None:
        raise TypeError(f"cond(): {name} argument required")
    function = old if new is None else new
    if not callable(function):
        raise TypeError(f"{name} must be callable. Pass `lambda: value`, not the value.")
    return function


def _branch_value(value: Any, taken_when: bool) -> Any:
    if isinstance(value, Operation):
        with control_dependencies([value]):
            return ops.identity(taken_when, "control_dependency")
    return None if value is None else carried.converted(value)


def _build_branch(block: Block, function: Branch, taken_when: bool, strict: bool) -> Any:
    with inside(get_default_graph(), block):
        result = function()
        if result is None:
            raise ValueError(f"{str(taken_when).lower()}_fn must have a return value.")
        if not strict and isinstance(result, list | tuple) and len(result) == 1:
            result = result[0]
        return nest.map_structure(lambda value: _branch_value(value, taken_when), result)


def _matched(value: Any, other: Any) -> Any:
    """Slices in the form that the other branch's value can share."""
    if not isinstance(value, IndexedSlices):
        return value
    if not isinstance(other, IndexedSlices):
        return convert_to_tensor(value)
    indices = convert_to_tensor(value.indices)
    shape = None if other.dense_shape is None else value.dense_shape
    if indices.dtype != getattr(other.indices, "dtype", None):
        indices = ops.cast(indices, dtypes.int64)
    if shape is not None and getattr(shape, "dtype", None) != getattr(
        other.dense_shape, "dtype", 0
    ):
        shape = ops.cast(shape, dtypes.int64)
    return IndexedSlices(value.values, indices, shape)


def _add_results(blocks: Sequence[Block], pair: Sequence[Any]) -> list[Any]:
    values = []
    for block, value, other in zip(blocks, pair, pair[::-1]):
        with inside(get_default_graph(), block):
            values.append(_matched(value, other))
            block.results += [] if value is None else carried.parts(values[-1])
    kinds = ["None" if value is None else carried.kind_of(value) for value in values]
    if kinds[0] == kinds[1] and values[0] is not None:
        kinds = [value.dtype.base_dtype.name for value in values]
    if kinds[0] != kinds[1]:
        raise ValueError(
            f"Outputs of true_fn and false_fn must have the same type: {kinds[0]}, {kinds[1]}"
        )
    return values


@name_was_at(3)
def cond(
    pred: Any,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Branch | None = None,
    fn2: Branch | None = None,
) -> Any:
    """What `true_fn` builds if `pred` holds in a run, and otherwise what `false_fn` builds.

    Both functions are called once, now. Only the ops that they build are conditional; a tensor
    built outside is computed either way.
    """
    true_fn = _chosen_function(true_fn, fn1, "true_fn", "fn1")
    false_fn = _chosen_function(false_fn, fn2, "false_fn", "fn2")
    if isinstance(pred, bool):
        raise TypeError("pred must not be a Python bool. Use Python's `if` on it.")
    with name_scope(name, "cond", [pred]):
        predicate = as_predicate(pred)
        blocks = [Block(predicate.graph.state.block, is_loop=False) for _ in range(2)]
        first = _build_branch(blocks[0], true_fn, True, strict)
        second = _build_branch(blocks[1], false_fn, False, strict)
        try:
            nest.assert_same_structure(first, second, check_types=strict)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"Incompatible return values of true_fn and false_fn: {error}"
            ) from None
        pairs = [_add_results(blocks, pair) for pair in zip(*map(nest.flatten, (first, second)))]
        # Through an Identity, depending on one result's op does not call for the other results.
        outputs = (ops.identity(each, "Merge") for each in make_if(predicate, *blocks).outputs)
        results: list[Any] = []
        for value, other in pairs:
            if isinstance(value, TensorArray):
                results.append(value.join(other, next(outputs)))
            else:
                results.append(None if value is None else carried.rebuilt(value, outputs))
        return nest.pack_sequence_as(first, results)


def smart_constant_value(pred: Any) -> bool | None:
    """The predicate's value, if it is known while the graph is built."""
    if is_tensor(pred):
        value = ops.constant_value(pred)
        return None if value is None else bool(value)
    if isinstance(pred, int | np.bool_ | np.integer) and pred in (0, 1):
        return bool(pred)
    raise TypeError(f"`pred` must be a Tensor, or a Python bool, or 1 or 0. Found instead: {pred}")


def smart_cond(
    pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None
) -> Any:
    """`cond` that builds only one branch where the predicate is known."""
    for function, label in ((true_fn, "true_fn"), (false_fn, "false_fn")):
        if not callable(function):
            raise TypeError(f"`{label}` must be callable.")
    known = smart_constant_value(pred)
    if known is None:
        return cond(pred, true_fn, false_fn, name=name)
    return true_fn() if known else false_fn()


def _checked_pairs(pred_fn_pairs: Any, exclusive: bool, python_allowed: bool) -> list[Any]:
    if isinstance(pred_fn_pairs, dict):
        pairs = list(pred_fn_pairs.items())
        if type(pred_fn_pairs) is dict and not exclusive:
            pairs.sort(key=lambda pair: getattr(pair[0], "name", ""))
    elif isinstance(pred_fn_pairs, list | tuple):
        pairs = list(pred_fn_pairs)
    else:
        raise TypeError("fns must be a list, tuple, or dict")
    for pair in pairs:
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise TypeError("Each entry in pred_fn_pairs must be a 2-tuple")
        if not (is_tensor(pair[0]) or python_allowed):
            raise TypeError(f"pred must be a Tensor, got: {pair[0]!r}")
        if not callable(pair[1]):
            raise TypeError(f"fn for pred {pair[0]} must be callable.")
    return pairs


def _count_check(predicates: list[Any], least: int, most: int) -> Operation:
    flags = ops.stack([as_predicate(each) for each in predicates], name="preds_c")
    count = ops.reduce_sum(ops.cast(flags, dtypes.int32), name="num_true_conds")
    message = (
        f"Input error: between {least} and {most} of the conditions of a case must be True, "
        "but they are:"
    )
    allowed = ops.logical_and(count >= least, count <= most)
    return ops.Assert(allowed, [message, flags], summarize=len(predicates))


def _first_true(pairs: list[Any], default: Branch, choose: Callable[..., Any]) -> Any:
    """Halves the list, so that a long one does not nest deeply."""
    if len(pairs) <= 1:
        return choose(pairs[0][0], pairs[0][1], default) if pairs else default()
    if len(pairs) <= 8:
        return choose(pairs[0][0], pairs[0][1], lambda: _first_true(pairs[1:], default, choose))
    early, late = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
    return choose(
        ops.reduce_any([as_predicate(predicate) for predicate, _ in early]),
        lambda: _first_true(early[:-1], early[-1][1], choose),
        lambda: _first_true(late, default, choose),
    )


def _case(pairs: list[Any], default: Any, exclusive: bool, name: str, choose: Any) -> Any:
    if default is None and not pairs:
        raise ValueError("A case needs at least one pair or a default.")
    if default is not None and not callable(default):
        raise TypeError("default must be callable.")
    predicates = [predicate for predicate, _ in pairs]
    with name_scope(name, "case", [predicates]):
        checks = []
        if pairs and (exclusive or default is None):
            most = 1 if exclusive else len(pairs)
            checks.append(_count_check(predicates, int(default is None), most))
        if default is None:
            pairs, default = pairs[:-1], pairs[-1][1]
        with control_dependencies(checks):
            return _first_true(pairs, default, choose)


@name_was_at(3)
def case(
    pred_fn_pairs: Any,
    default: Branch | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    pairs = _checked_pairs(pred_fn_pairs, exclusive, python_allowed=False)
    return _case(pairs, default, exclusive, name, lambda *args: cond(*args, strict=strict))  # type: ignore[misc]


def smart_case(
    pred_fn_pairs: Any,
    default: Branch | None = None,
    exclusive: bool = False,
    name: str = "smart_case",
) -> Any:
    pairs = _checked_pairs(pred_fn_pairs, exclusive, python_allowed=True)
    return _case(pairs, default, exclusive, name, smart_cond)


def switch_case(
    branch_index: Any, branch_fns: Any, default: Branch | None = None, name: str = "switch_case"
) -> Any:
    if not is_tensor(branch_index) or not branch_index.dtype.is_integer:
        raise TypeError(f"branch_index must be an integer Tensor, got {branch_index!r}")
    if not isinstance(branch_fns, list | tuple | dict):
        raise TypeError("branch_fns must be a list, tuple, or dict")
    if not branch_fns:
        raise ValueError("Must provide at least one item in branch_fns")
    entries = list(branch_fns.items() if isinstance(branch_fns, dict) else branch_fns)
    numbered: Any = list(enumerate(entries)) if all(map(callable, entries)) else entries
    keys = sorted(key for key, _ in numbered)
    if keys != list(range(len(keys))):
        raise ValueError(
            f"branch indices (keys) must form contiguous range of [0 to {len(keys)}) but "
            f"found {keys}"
        )
    functions = [dict(numbered)[key] for key in keys] + ([] if default is None else [default])
    if not all(map(callable, functions)):
        raise TypeError("Every branch of a switch_case must be callable.")
    with name_scope(name, "switch_case", [branch_index]):
        pairs = [(ops.equal(branch_index, key), each) for key, each in enumerate(functions[:-1])]
        return _first_true(pairs, functions[-1], lambda *args: cond(*args, strict=True))  # type: ignore[misc]
