"""Works out ahead of time what a frozen graph would compute from its constants."""

from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.graph import Effect, Graph, attr
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef import import_graph_def
from evergraph.graphdef.editing import extract_sub_graph, node_name
from evergraph.graphdef.frames import inputs_first
from evergraph.graphdef.nodes import Node
from evergraph.saving.tools.nodes import Draft
from evergraph.session.session import Session

_FUSED = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
_WEIGHTED = ("Conv2D", "DepthwiseConv2dNative", "MatMul")
_LARGEST_FOLDED_BYTES = 10 << 20


def _setting(node: Any, name: str, kind: attr.Attr) -> Any:
    return Node.from_proto(node).get(name, kind)


def _only_feeder(draft: Draft, edges: Any, node: Any, *op_types: str, place: int = 0) -> Any:
    """The node behind an input, if it has such a type and constant weights, and no other user."""
    source = draft.source(node, place)
    fits = source.op in op_types and len(edges[source.name]) == 1 and source.name not in draft.ends
    return source if fits and draft.value(source.input[1]) is not None else None


def _scale_weights(draft: Draft, layer: Any, factors: np.ndarray) -> None:
    """Multiplies each of the layer's output channels."""
    weights: Any = draft.value(old := layer.input[1])
    if factors.size > 1 and layer.op == "DepthwiseConv2dNative":
        factors = factors.reshape(weights.shape[2:])
    elif layer.op == "MatMul" and _setting(layer, "transpose_b", attr.BOOL(False)):
        factors = factors.reshape(-1, 1)
    name = draft.fresh(f"{node_name(old)}/folded")
    layer.input[1] = draft.constant(name, weights * factors, weights.dtype)


def _affine(draft: Draft, norm: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """What the batch norm multiplies by and then adds, if it is all constant."""
    values: list[Any] = [draft.value(edge) for edge in norm.input[1:5]]
    if any(each is None for each in values):
        return None
    if norm.op in _FUSED:
        if _setting(norm, "is_training", attr.BOOL(True)):
            return None
        (gamma, beta, mean, variance), epsilon = values, _setting(norm, "epsilon", attr.FLOAT(1e-4))
    else:
        (mean, variance, beta, gamma), epsilon = values, norm.attr["variance_epsilon"].f
        gamma = gamma if norm.attr["scale_after_normalization"].b else 1
    factors = gamma / np.sqrt(variance.astype(np.float64) + epsilon)
    return factors, beta - mean * factors


def fold_norms(draft: Draft) -> None:
    """A batch norm after a convolution, and after its bias if it has one, becomes a BiasAdd."""
    edges, unused = draft.edges_from(), []
    for norm in draft.of_type(*_FUSED, "BatchNormWithGlobalNormalization"):
        bias = _only_feeder(draft, edges, norm, "BiasAdd")
        layer = _only_feeder(draft, edges, bias or norm, *_WEIGHTED[:2])
        layouts = {_setting(x, "data_format", attr.STRING("NHWC")) for x in (norm, layer or norm)}
        uses_statistics = any(":" in edge for edge in edges[norm.name])
        if not layer or uses_statistics or len(layouts) > 1 or not (found := _affine(draft, norm)):
            continue
        factors, offsets = found
        offsets = offsets + factors * draft.value(bias.input[1]) if bias else offsets
        unused += [layer.input[1], *norm.input]
        _scale_weights(draft, layer, factors)
        dtype = dtypes.as_dtype(norm.attr["T"].type)
        added = draft.constant(draft.fresh(f"{layer.name}_bn_offset"), offsets, dtype)
        inputs = [layer.name, added, *norm.input[5:]]
        draft.put(norm.name, "BiasAdd", inputs, T=dtype, data_format=layouts.pop())
    draft.drop_unused(unused)


def fold_products(draft: Draft) -> None:
    """A layer whose channels are multiplied by a constant takes the place of the product."""
    edges, unused = draft.edges_from(), []
    for product in draft.of_type("Mul"):
        for place in 0, 1:
            layer = _only_feeder(draft, edges, product, *_WEIGHTED, place=place)
            factors = draft.value(product.input[1 - place])
            if not layer or factors is None or factors.ndim > 1:
                continue
            if _setting(layer, "data_format", attr.STRING("NHWC")) == "NHWC":
                unused += [layer.input[1], *product.input]
                _scale_weights(draft, layer, factors)
                draft.put(product.name, layer.op, [*layer.input, *product.input[2:]], **layer.attr)
                break
    draft.drop_unused(unused)


def _constant_nodes(draft: Draft, excluded: Any) -> set[str]:
    def needs(name: str) -> list[str]:
        node = draft.nodes[name]
        return [] if node.op.endswith("NextIteration") else list(map(node_name, node.input))

    constant: set[str] = set()
    for name in inputs_first(draft.nodes, needs):
        node = draft.nodes[name]
        definition = OP_DEFS.get(node.op)
        if definition is None or definition.effect is not Effect.NONE or name in draft.inputs:
            continue
        is_fed = node.op.startswith("Placeholder") or node.op in excluded
        # A control input names no constant, so a node in a branch or loop stays there.
        if not is_fed and all(
            edge[:1] != "^" and node_name(edge) in constant for edge in node.input
        ):
            constant.add(name)
    return constant


def fold_constants(draft: Draft, excluded: Any = (), largest: int = _LARGEST_FOLDED_BYTES) -> None:
    draft.prune()
    constant = _constant_nodes(draft, excluded)
    users = [node for node in draft.nodes.values() if node.name not in constant]
    wanted = {edge.removesuffix(":0") for node in users for edge in node.input} | {*draft.outputs}
    wanted = {x for x in wanted if node_name(x) in constant and x[:1] != "^"}
    edges = sorted(x for x in wanted if draft.nodes[node_name(x)].op != "Const")
    with Graph().as_default() as graph, Session() as session:
        import_graph_def(extract_sub_graph(draft.finished(), list(map(node_name, edges))), name="")
        found = [graph.get_tensor_by_name(x if ":" in x else f"{x}:0") for x in edges]
        values = {}
        for edge, tensor in zip(edges, found):
            try:
                if tensor.dtype.kind != "o":
                    values[edge] = np.asarray(session.run(tensor)), tensor.dtype
            except errors.OpError:  # It is left to fail in the run that needs it.
                continue
    renamed = {}
    for edge, (value, dtype) in values.items():
        source = draft.nodes[node_name(edge)]
        is_read = source.op == "Identity" or source.op == "Dequantize"
        if value.nbytes <= largest or is_read:
            is_whole = len(graph.get_operation_by_name(source.name).outputs) == 1
            name = source.name if is_whole else draft.fresh(edge.replace(":", "_") + "/folded")
            renamed[edge] = draft.constant(name, value, dtype)
    draft.redirect(lambda edge: renamed.get(edge.removesuffix(":0"), edge))
    draft.prune()
