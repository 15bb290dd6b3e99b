"""Adds up a graph's costs and prints them as a tree."""

import collections
import itertools
import re
from collections.abc import Iterator
from typing import Any

from evergraph.base import gfile
from evergraph.graph import Graph, GraphKeys, Operation, get_default_graph
from evergraph.profiler import options as presets
from evergraph.profiler.operations import float_operations

# What can be selected, with the field of the result that holds it and the unit shown.
_MEASURES = {
    "params": ("parameters", " params"),
    "float_ops": ("float_ops", " flops"),
    "micros": ("exec_micros", " us"),
    "bytes": ("requested_bytes", " bytes"),
}
Costs = collections.Counter[str]


class Node:
    """Has `parameters`, `total_parameters` and the like, as a GraphNodeProto does."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.children: list[Node] = []
        self.own, self.total = Costs(), Costs()

    def __getattr__(self, name: str) -> int:
        for measure, (field, _) in _MEASURES.items():
            if name.removeprefix("total_") == field:
                return (self.own if name == field else self.total)[measure]
        raise AttributeError(f"A profile has no {name!r}.")


def _matches(options: dict[str, Any], key: str, names: list[str]) -> bool:
    return any(re.fullmatch(each, name) for each in options[f"{key}_regexes"] for name in names)


def _path(name: str) -> list[str]:
    return list(itertools.accumulate(name.split("/"), "{}/{}".format))


def _is_shown(name: str, options: dict[str, Any]) -> bool:
    path = _path(name)
    return (
        _matches(options, "start_name", path)
        and _matches(options, "show_name", [name])
        and not _matches(options, "hide_name", [name])
        and not _matches(options, "trim_name", path[:-1])
    )


def _costs(
    graph: Graph, run_meta: Any, options: dict[str, Any]
) -> Iterator[tuple[Operation, Costs]]:
    trainable = {each.op for each in graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)}
    micros = Costs()
    for device in run_meta.step_stats.dev_stats if run_meta else ():
        for stats in device.node_stats:
            micros[stats.node_name] += stats.all_end_rel_micros
    for op in graph.get_operations():
        types = [op.type, op.device, *[presets.TRAINABLE] * (op in trainable)]
        is_hidden = options["account_displayed_op_only"] and not _is_shown(op.name, options)
        if _matches(options, "account_type", types) and not is_hidden:
            sizes = [(y.shape.num_elements() or 0, y.dtype.size) for y in op.outputs]
            yield op, Costs(
                params=sizes[0][0] if op in trainable else 0,
                float_ops=float_operations(op),
                micros=micros[op.name],
                bytes=sum(count * width for count, width in sizes) if micros[op.name] else 0,
            )  # fmt: skip


def _tree(graph: Graph, run_meta: Any, by_type: bool, options: dict[str, Any]) -> Node:
    root = Node("_TFProfRoot")
    nodes: dict[str, Node] = {}
    for op, costs in _costs(graph, run_meta, options):
        node = root
        root.total += costs
        for name in [op.type] if by_type else _path(op.name):
            if name not in nodes:
                nodes[name] = Node(name)
                node.children.append(nodes[name])
            node = nodes[name]
            node.total += costs
        node.own += costs
    order = options["order_by"]
    for node in (root, *nodes.values()):
        node.children = sorted(
            (c for c in node.children if all(c.total[m] >= options[f"min_{m}"] for m in _MEASURES)),
            key=lambda child: (-child.total[order], child.name),
        )
    return root


def _short(number: int) -> str:
    for limit, suffix in ((10**9, "b"), (10**6, "m"), (10**3, "k")):
        if number >= limit:
            return f"{number / limit:.2f}{suffix}"
    return str(number)


def _lines(node: Node, depth: int, options: dict[str, Any]) -> Iterator[str]:
    if not depth or _is_shown(node.name, options):
        figures = (
            f"{_short(node.own[m]) if node.own[m] else '--'}/{_short(node.total[m])}{unit}"
            for m, (_, unit) in _MEASURES.items()
            if m in options["select"]
        )
        yield f"{'  ' * depth}{node.name} ({', '.join(figures)})"
    for child in node.children if depth < options["max_depth"] else ():
        yield from _lines(child, depth + 1, options)


def profile(
    graph: Graph | None = None, run_meta: Any = None, op_log: Any = None, cmd: str = "scope",
    options: dict[str, Any] | None = None,
) -> Node:  # fmt: skip
    options = presets.DEFAULTS | (options or presets.PARAMETERS)
    output, _, path = options["output"].partition(":outfile=")
    if cmd not in ("scope", "op") or output not in ("stdout", "file", "none") or op_log:
        raise NotImplementedError(
            "Evergraph profiles by 'scope' or 'op', to stdout or a file, with no op_log. For time "
            "by line of source, use `evergraph run --profile`."
        )
    root = _tree(graph or get_default_graph(), run_meta, cmd == "op", options)
    report = "\n".join(["Model Analysis Report", *_lines(root, 0, options), ""])
    if path := path or options.get("dump_to_file"):
        gfile.write_string_to_file(path, report)
    elif output == "stdout":
        print(report)
    return root


def print_model_analysis(
    graph: Graph, run_meta: Any = None, op_log: Any = None, tfprof_cmd: str = "scope",
    tfprof_options: dict[str, Any] | None = None,
) -> Node:  # fmt: skip
    return profile(graph, run_meta, op_log, tfprof_cmd, tfprof_options)
