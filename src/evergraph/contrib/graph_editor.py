"""Walking a built graph, copying parts of it, and moving its edges."""

import copy as copying
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from evergraph.base import nest
from evergraph.graph import Graph, Operation, Tensor, convert_to_tensor, get_default_graph
from evergraph.graph.ordering import inputs_first

Ops = list[Operation]


def _items(given: Any) -> list[Any]:
    if isinstance(given, Graph):
        return given.get_operations()
    if isinstance(given, SubGraphView):
        return given.ops
    is_single = isinstance(given, Operation) or hasattr(given, "dtype")
    return [given] if is_single else list(given or ())


def make_list_of_op(ops: Any, check_graph: bool = True, allow_graph: bool = True) -> Ops:
    return [each if isinstance(each, Operation) else each.op for each in _items(ops)]


def make_list_of_t(ts: Any, check_graph: bool = True, allow_graph: bool = True) -> list[Tensor]:
    groups = (x.outputs if isinstance(x, Operation) else [convert_to_tensor(x)] for x in _items(ts))
    return [tensor for group in groups for tensor in group]


def get_tensors(graph: Graph) -> list[Tensor]:
    return make_list_of_t(graph)


def get_generating_ops(ts: Any) -> Ops:
    return make_list_of_op(ts)


def get_consuming_ops(ts: Any) -> Ops:
    return list(dict.fromkeys(op for each in make_list_of_t(ts) for op in each.consumers()))


class SubGraphView:
    """Some ops, with the tensors that enter them from outside and all that they give."""

    def __init__(self, inside_ops: Any = ()) -> None:
        self.ops = list(dict.fromkeys(make_list_of_op(inside_ops)))
        inside = set(self.ops)
        entering = (x for op in self.ops for x in op.inputs if x.op not in inside)
        self.inputs = list(dict.fromkeys(entering))
        self.outputs = make_list_of_t(self.ops)

    graph = property(lambda self: self.ops[0].graph if self.ops else None)


def sgv(*args: Any) -> SubGraphView:
    return SubGraphView([op for each in args for op in make_list_of_op(each)])


def sgv_scope(scope: str, graph: Graph) -> SubGraphView:
    return SubGraphView(get_name_scope_ops(graph, scope))


def filter_ops(ops: Any, positive_filter: Any) -> Ops:
    return [op for op in make_list_of_op(ops) if positive_filter is True or positive_filter(op)]


def filter_ts(ops: Any, positive_filter: Any) -> list[Tensor]:
    touched = (x for op in make_list_of_op(ops) for x in (*op.inputs, *op.outputs))
    return [x for x in dict.fromkeys(touched) if positive_filter is True or positive_filter(x)]


def filter_ops_from_regex(ops: Any, regex: Any) -> Ops:
    return filter_ops(ops, lambda op: re.search(regex, op.name))


def filter_ts_from_regex(ops: Any, regex: Any) -> list[Tensor]:
    return filter_ts(ops, lambda tensor: re.search(regex, tensor.name))


def get_name_scope_ops(ops: Any, scope: str) -> Ops:
    return filter_ops_from_regex(ops, f"^{scope.rstrip('/')}(/.*)?$")


def select_ops(*args: Any, graph: Graph | None = None, positive_filter: Any = True) -> Ops:
    """Each argument is some ops, or a regular expression for names in `graph`."""
    groups = (
        filter_ops_from_regex(graph or get_default_graph(), each)
        if isinstance(each, str | re.Pattern)
        else make_list_of_op(each)
        for each in args
    )
    return filter_ops(list(dict.fromkeys(op for each in groups for op in each)), positive_filter)


def select_ts(*args: Any, graph: Graph | None = None, positive_filter: Any = True) -> list[Tensor]:
    groups = (
        filter_ts_from_regex(graph or get_default_graph(), each)
        if isinstance(each, str | re.Pattern)
        else make_list_of_t(each)
        for each in args
    )
    found = dict.fromkeys(tensor for each in groups for tensor in each)
    return [each for each in found if positive_filter is True or positive_filter(each)]


def _walk(
    seeds: Ops, neighbours: Callable[[Operation], Iterable[Operation]], inclusive: bool,
    within_ops: Any, within_ops_fn: Any,
) -> Ops:  # fmt: skip
    allowed = None if within_ops is None else set(make_list_of_op(within_ops))
    seeds = [op for op in seeds if allowed is None or op in allowed]
    found = list(dict.fromkeys(seeds))
    seen = set(found)
    for op in found:
        for other in neighbours(op):
            is_allowed = allowed is None or other in allowed
            if other not in seen and is_allowed and (not within_ops_fn or within_ops_fn(other)):
                seen.add(other)
                found.append(other)
    return found if inclusive else found[len(set(seeds)) :]


def get_backward_walk_ops(
    seed_ops: Any, inclusive: bool = True, within_ops: Any = None, within_ops_fn: Any = None,
    stop_at_ts: Any = (), control_inputs: bool = False,
) -> Ops:  # fmt: skip
    stops = set(make_list_of_t(stop_at_ts))

    def sources(op: Operation) -> Iterator[Operation]:
        yield from (each.op for each in op.inputs if each not in stops)
        yield from op.control_inputs if control_inputs else ()

    return _walk(make_list_of_op(seed_ops), sources, inclusive, within_ops, within_ops_fn)


class ControlOutputs:
    """The ops that wait for each op."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.update()

    def update(self) -> "ControlOutputs":
        self._waiting: dict[Operation, Ops] = {}
        for op in self.graph.get_operations():
            for awaited in op.control_inputs:
                self._waiting.setdefault(awaited, []).append(op)
        return self

    def get(self, op: Operation) -> Ops:
        return self._waiting.get(op, [])


def get_forward_walk_ops(
    seed_ops: Any, inclusive: bool = True, within_ops: Any = None, within_ops_fn: Any = None,
    stop_at_ts: Any = (), control_outputs: ControlOutputs | None = None,
) -> Ops:  # fmt: skip
    stops = set(make_list_of_t(stop_at_ts))

    def users(op: Operation) -> Iterator[Operation]:
        yield from (user for x in op.outputs if x not in stops for user in x.consumers())
        yield from control_outputs.get(op) if control_outputs else ()

    seeds = [
        op
        for each in _items(seed_ops)
        for op in ([each] if isinstance(each, Operation) else get_consuming_ops(each))
    ]
    return _walk(seeds, users, inclusive, within_ops, within_ops_fn)


def get_walks_intersection_ops(
    forward_seed_ops: Any, backward_seed_ops: Any, forward_inclusive: bool = True,
    backward_inclusive: bool = True, within_ops: Any = None, within_ops_fn: Any = None,
    control_inputs: bool = False, control_outputs: Any = None, control_ios: Any = None,
) -> Ops:  # fmt: skip
    limits = within_ops, within_ops_fn, ()
    behind = get_backward_walk_ops(
        backward_seed_ops, backward_inclusive, *limits, control_inputs or bool(control_ios)
    )
    ahead = get_forward_walk_ops(
        forward_seed_ops, forward_inclusive, *limits, control_outputs or control_ios
    )
    kept = set(behind)
    return [op for op in ahead if op in kept]


class TransformerInfo:
    def __init__(self) -> None:
        self._transformed_ops: dict[Operation, Operation] = {}
        self._transformed_ts: dict[Tensor, Tensor] = {}

    def transformed(self, original: Any, missing_fn: Any = None) -> Any:
        copies: dict[Any, Any] = {**self._transformed_ops, **self._transformed_ts}
        return nest.map_structure(
            lambda each: copies[each] if each in copies else missing_fn and missing_fn(each),
            original,
        )

    def original(self, transformed: Any, missing_fn: Any = None) -> Any:
        pairs = *self._transformed_ops.items(), *self._transformed_ts.items()
        sources: dict[Any, Any] = {new: old for old, new in pairs}
        return nest.map_structure(
            lambda each: sources[each] if each in sources else missing_fn and missing_fn(each),
            transformed,
        )


def in_order(ops: Ops) -> Ops:
    """A list, so that a cycle is refused before anything is copied."""

    def needs(op: Operation) -> Ops:
        return [*(each.op for each in op.inputs), *op.control_inputs]

    def refusal(names: list[str]) -> Exception:
        cycle = " -> ".join(reversed(names))
        return ValueError(f"These ops form a cycle, so they cannot be copied: {cycle}")

    return list(inputs_first(ops, needs, refusal))


def copy_with_input_replacements(
    sgv: Any, replacement_ts: dict[Any, Any], dst_graph: Graph | None = None, dst_scope: str = "",
    src_scope: str = "", reuse_dst_scope: bool = False,
) -> tuple[SubGraphView, TransformerInfo]:  # fmt: skip
    view, info = SubGraphView(sgv), TransformerInfo()
    if dst_graph not in (None, view.graph):
        raise NotImplementedError("To copy ops to another graph, use tf.import_graph_def.")
    graph, ops, tensors = view.graph, info._transformed_ops, info._transformed_ts
    if dst_scope and not reuse_dst_scope:
        dst_scope = graph.unique_name(dst_scope.rstrip("/"))
    old_prefix, prefix = (each and f"{each.rstrip('/')}/" for each in (src_scope, dst_scope))
    for op in in_order(view.ops):
        if op.blocks or op.block:
            raise NotImplementedError(f"Evergraph cannot copy {op.name}: it is control flow.")
        inputs = [
            replacement_ts[x] if x in replacement_ts else tensors.get(x, x) for x in op.inputs
        ]
        controls = [ops.get(each, each) for each in op.control_inputs]
        attrs = {key: copying.copy(x) for key, x in op.attrs.items() if key != "_class"}
        name = prefix + op.name.removeprefix(old_prefix)
        with graph.name_scope(None), graph.control_dependencies(controls), graph.device(op.device):
            types = [each.dtype for each in op.outputs]
            ops[op] = graph.add_op(op.definition, make_list_of_t(inputs), attrs, name, types)
        tensors.update(zip(op.outputs, ops[op].outputs))
    return SubGraphView([ops[op] for op in view.ops]), info


def copy(
    sgv: Any, dst_graph: Graph | None = None, dst_scope: str = "", src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> tuple[SubGraphView, TransformerInfo]:  # fmt: skip
    return copy_with_input_replacements(sgv, {}, dst_graph, dst_scope, src_scope, reuse_dst_scope)


def graph_replace(
    target_ts: Any, replacement_ts: dict[Any, Any], dst_scope: str = "", src_scope: str = "",
    reuse_dst_scope: bool = False,
) -> Any:  # fmt: skip
    """The targets, computed anew from the replacements."""
    replacements = {convert_to_tensor(old): new for old, new in replacement_ts.items()}
    targets = nest.flatten(target_ts)
    waiting = ControlOutputs(targets[0].graph)
    between = get_walks_intersection_ops(list(replacements), targets, control_ios=waiting)
    if not between:
        raise ValueError("Targets and replacements are not connected!")
    scopes = dst_scope, src_scope, reuse_dst_scope
    _, info = copy_with_input_replacements(between, replacements, None, *scopes)
    return info.transformed(target_ts, lambda each: each)


def _move_users(pairs: Iterable[tuple[Tensor, Tensor]], can_modify: Any, cannot_modify: Any) -> int:
    allowed = None if can_modify is None else set(make_list_of_op(can_modify))
    barred = set(make_list_of_op(cannot_modify))
    edges = []
    for new, old in pairs:
        if new.dtype.base_dtype != old.dtype.base_dtype:
            raise ValueError(f"Dtypes {new.dtype} and {old.dtype} are not compatible.")
        new.shape.assert_is_compatible_with(old.shape)
        for op in dict.fromkeys(old.consumers()):
            if op not in barred and (allowed is None or op in allowed):
                edges += [(op, index, new) for index, x in enumerate(op.inputs) if x is old]
    for op, index, new in edges:
        op._update_input(index, new)
    return len(edges)


def reroute_ts(ts0: Any, ts1: Any, can_modify: Any = None, cannot_modify: Any = None) -> int:
    """What used each of `ts1` now uses its partner in `ts0`. Gives the number of edges moved."""
    pairs = zip(make_list_of_t(ts0), make_list_of_t(ts1), strict=True)
    return _move_users(pairs, can_modify, cannot_modify)


def swap_ts(ts0: Any, ts1: Any, can_modify: Any = None, cannot_modify: Any = None) -> int:
    first, second = make_list_of_t(ts0), make_list_of_t(ts1)
    pairs = [*zip(first, second, strict=True), *zip(second, first)]
    return _move_users(pairs, can_modify, cannot_modify)


def add_control_inputs(op: Operation, cops: Any) -> None:
    op._add_control_inputs(make_list_of_op(cops))


def remove_control_inputs(op: Operation, cops: Any) -> None:
    unwanted = make_list_of_op(cops)
    if absent := [each.name for each in unwanted if each not in op.control_inputs]:
        raise ValueError(f"{absent} is not a control_input of {op.name}")
    op.control_inputs = [each for each in op.control_inputs if each not in unwanted]
    op.graph.rewirings += 1
