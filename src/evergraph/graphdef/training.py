"""Op types that a training program left in its graph, and that are built here from ordinary ops."""

import copy
import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Operation, Tensor, attr
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.composed import composed
from evergraph.graphdef.nodes import Node, Unsupported
from evergraph.graphdef.upgrades import rebuilt, upgrades
from evergraph.ops.images.sampling import resampler
from evergraph.ops.summary_writers import WRITE

_REDUCTIONS = {"sum": ops.add, "prod": ops.multiply, "min": ops.minimum, "max": ops.maximum}


def join_all_reduces(nodes: Iterable[Node]) -> None:
    """Each tower's node names only its own input, and meets the others by a shared name."""
    groups: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.op == "NcclAllReduce":
            groups[node.get("shared_name", attr.STRING(""))].append(node)
    for group in groups.values():
        inputs = [edge for node in group for edge in node.inputs]
        for node in group:
            node.inputs = list(inputs)


def restore_cudnn_by_gates(nodes: Mapping[str, Node]) -> None:
    """A saver restores a cuDNN layer's buffer twice: as it is, and from the weights of its gates.

    Only the second way is kept, since a checkpoint from plain cells has nothing else.
    """
    assigns = [node for node in nodes.values() if node.op in ("Assign", "AssignVariableOp")]
    assigns = [node for node in assigns if len(node.inputs) == 2 and node.inputs[1][0] in nodes]
    by_gates = {
        (node.inputs[0], node.name.rpartition("/")[0]): node.inputs[1]
        for node in assigns
        if nodes[node.inputs[1][0]].op.startswith("CudnnRNNCanonicalToParams")
    }
    for node in assigns if by_gates else ():
        (name, place), key = node.inputs[1], (node.inputs[0], node.name.rpartition("/")[0])
        if nodes[name].op == "RestoreV2" and key in by_gates:
            node.inputs[1] = by_gates[key]
            # The op reads all its keys at once. This one's place goes to the next, a gate's.
            listing = nodes[nodes[name].inputs[1][0]]
            listing.attr = copy.deepcopy(dict(listing.attr))
            keys = listing.attr["value"].tensor.string_val
            keys[place] = next((x for x in keys[place:] if x.endswith(b"/kernel")), keys[place])


@composed("NcclAllReduce")
@composed("NcclReduce")
def _(node: Node, *inputs: Tensor) -> Tensor:
    if len(inputs) != (count := node.get("num_devices", attr.INT)):
        raise Unsupported(f"It reduces over {count} devices, but the graph has {len(inputs)}.")
    return functools.reduce(_REDUCTIONS[node.get("reduction", attr.STRING)], inputs)


def _step_by_velocity(node: Node, velocity: Tensor, push: Tensor, momentum: Tensor) -> Any:
    """Keras's momentum keeps the rate inside the velocity. Gives that, and the variable's step."""
    velocity = velocity * momentum - push
    is_ahead = node.get("use_nesterov", attr.BOOL(False))
    return velocity, velocity * momentum - push if is_ahead else velocity


@upgrades("ResourceApplyKerasMomentum")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    var, slot, rate, grad, momentum = inputs
    velocity, step = _step_by_velocity(node, slot, grad * rate, momentum)
    return ops.group(ops.assign(slot, velocity), ops.assign_add(var, step), name=name)


@upgrades("ResourceSparseApplyKerasMomentum")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    var, slot, rate, grad, rows, momentum = inputs
    velocity, step = _step_by_velocity(node, ops.gather(slot, rows), grad * rate, momentum)
    updates = ops.scatter_update(slot, rows, velocity), ops.scatter_add(var, rows, step)
    return ops.group(updates, name=name)


@upgrades("ResourceApplyAdamWithAmsgrad")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    var, *slots, power1, power2, rate, beta1, beta2, epsilon, grad = inputs
    m = slots[0] + (grad - slots[0]) * (1 - beta1)
    v = slots[1] + (grad * grad - slots[1]) * (1 - beta2)
    peak = ops.maximum(slots[2], v)
    step = m * (rate * ops.sqrt(1 - power2) / (1 - power1)) / (ops.sqrt(peak) + epsilon)
    return ops.group(*map(ops.assign, slots, (m, v, peak)), ops.assign_sub(var, step), name=name)


@upgrades("ZeroInitializer", "ZeroVarInitializer")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    zeros = ops.zeros(inputs[0].shape, inputs[0].dtype.base_dtype)
    return ops.assign(inputs[0], zeros, name=name).op


def _define_writing(op_type: str, summary_type: str) -> None:
    @upgrades(op_type)
    def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
        writer, step, *rest = inputs
        count = len(OP_DEFS[summary_type].inputs)
        if op_type == "WriteSummary":
            rest[:2] = rest[1::-1]
        summary = rebuilt(node, summary_type, rest[:count], None).outputs[0]
        return WRITE.build(writer, step, summary, name=name)


_define_writing("WriteScalarSummary", "ScalarSummary")
_define_writing("WriteHistogramSummary", "HistogramSummary")
_define_writing("WriteImageSummary", "ImageSummary")
_define_writing("WriteAudioSummary", "AudioSummaryV2")
_define_writing("WriteSummary", "TensorSummaryV2")


@upgrades("BoostedTreesBucketize")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    """tf.Transform's buckets. A value past the last boundary is in the last bucket."""
    buckets = []
    for values, boundaries in zip(inputs, inputs[len(inputs) // 2 :]):
        places = ops.searchsorted(boundaries, ops.reshape(values, [-1]))
        buckets.append(ops.minimum(places, ops.maximum(ops.size(boundaries) - 1, 0)))
    return ops.identity_n(buckets, name)[0].op


@upgrades("SparseFeatureCrossV2")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    return rebuilt(node, "SparseCross", inputs, name)


@composed("Resampler")
def _(node: Node, data: Tensor, warp: Tensor) -> Tensor:
    return resampler(data, warp)


@composed("RandomCrop")
def _(node: Node, image: Tensor, size: Tensor) -> Tensor:
    sizes = ops.concat([ops.cast(size, dtypes.int32), ops.shape(image)[2:]], 0)
    return ops.random_crop(image, sizes, node.get("seed2", attr.INT(0)) or None)


@composed("ScatterNdNonAliasingAdd")
def _(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return ops.tensor_scatter_add(x, indices, updates)


@upgrades("AnonymousIterator", "AnonymousIteratorV3")
def _(node: Node, inputs: list[Tensor], name: str) -> Operation:
    return rebuilt(node, "IteratorV2", [], name)
