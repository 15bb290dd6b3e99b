"""A GraphDef that is being edited."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.base.messages import did_you_mean
from evergraph.formats import protos, tensors
from evergraph.graph.attrs import Attr, private_attr
from evergraph.graphdef import editing
from evergraph.graphdef.editing import node_name
from evergraph.graphdef.importer import as_message


class Draft:
    """A copy of the graph. `inputs` and `outputs` are the nodes that must keep their names."""

    def __init__(
        self, graph_def: Any, inputs: Iterable[str] = (), outputs: Iterable[str] = ()
    ) -> None:
        self._whole = protos.GraphDef()
        self._whole.CopyFrom(as_message(graph_def, protos.GraphDef, "Expected a GraphDef."))
        self.nodes = {node.name: node for node in self._whole.node}
        self.inputs, self.outputs = list(map(node_name, inputs)), list(map(node_name, outputs))
        self.ends = {*self.inputs, *self.outputs}
        for name in sorted(self.ends - self.nodes.keys()):
            raise ValueError(f"{name} is not in the graph.{did_you_mean(name, self.nodes)}")

    def finished(self) -> Any:
        for node in self.nodes.values():
            if not self.nodes.keys() >= set(editing.colocated(node)):
                del node.attr["_class"]
        return editing.with_nodes(self._whole, self.nodes.values())

    def of_type(self, *op_types: str) -> list[Any]:
        return [node for node in self.nodes.values() if node.op in op_types]

    def source(self, node: Any, place: int = 0) -> Any:
        return self.nodes[node_name(node.input[place])]

    def edges_from(self) -> dict[str, list[str]]:
        """For each node, every input that names it."""
        edges = defaultdict(list)
        for node in self.nodes.values():
            for edge in node.input:
                edges[node_name(edge)].append(edge.removesuffix(":0"))
        return edges

    def value(self, edge: str) -> np.ndarray | None:
        """That of a constant, which may be read through Identity nodes."""
        node = self.nodes[node_name(edge)]
        for _ in self.nodes:
            if node.op != "Identity" or node.name in self.inputs:
                break
            node = self.source(node)
        is_fixed = node.op == "Const" and node.name not in self.inputs
        return tensors.from_proto(node.attr["value"].tensor) if is_fixed else None

    def put(self, name: str, op_type: str, inputs: Iterable[str] = (), **attrs: Any) -> str:
        """Makes a node, in the place and on the device of any that had the name."""
        device = self.nodes[name].device if name in self.nodes else ""
        self.nodes[name] = node = protos.NodeDef(name=name, op=op_type, input=inputs, device=device)
        for key, value in attrs.items():
            if isinstance(value, protos.AttrValue):
                node.attr[key].CopyFrom(value)
            else:
                (private_attr(value) or Attr("tensor")).write_proto(
                    value, node.attr[key], attrs.get("dtype")
                )
        return name

    def fresh(self, name: str) -> str:
        while name in self.nodes:
            name += "_"
        return name

    def constant(self, name: str, value: Any, dtype: Any = None) -> str:
        dtype = dtypes.as_dtype(dtype or np.asarray(value).dtype)
        value = np.asarray(value, dtype.as_numpy_dtype)
        return self.put(name, "Const", dtype=dtype, value=value)

    def redirect(self, renamed: Callable[[str], str]) -> None:
        for node in self.nodes.values():
            node.input[:] = list(map(renamed, node.input))

    def drop_unused(self, names: Iterable[str]) -> None:
        """Removes those of these nodes that nothing uses any more, and what only they used."""
        counts = {name: len(edges) for name, edges in self.edges_from().items()}
        pending = list(names)
        while pending:
            name = node_name(pending.pop())
            if name in self.nodes and name not in self.ends and not counts.get(name):
                for edge in self.nodes.pop(name).input:
                    counts[node_name(edge)] -= 1
                    pending.append(edge)

    def prune(self) -> None:
        """Keeps only what the outputs need."""
        needed = editing.extract_sub_graph(self.finished(), sorted(self.ends))
        self.nodes = {node.name: self.nodes[node.name] for node in needed.node}
