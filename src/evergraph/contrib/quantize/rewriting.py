"""Adds fake quantization to a built graph, under the names by which checkpoints keep its ranges."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.contrib.graph_editor import reroute_ts
from evergraph.contrib.quantize import ranges
from evergraph.contrib.quantize.batch_norms import LAYERS, fold_batch_norms
from evergraph.graph import Graph, GraphKeys, Operation, Tensor, get_default_graph

_SUMS = ("Add", "AddV2")
_ARITHMETIC = (*_SUMS, "Mul")
_RELUS = ("Relu", "Relu6")
_ACTIVATIONS = (*_RELUS, "Identity")
_KEEPING_LEVELS = ("Reshape", "Identity", "BatchToSpaceND", "SpaceToBatchND", "MaxPool", "Max")


def _users(op: Operation, *op_types: str) -> list[Operation]:
    return [each for each in op.outputs[0].consumers() if each.type in op_types]


def _scope_of(name: str) -> str:
    return name.rpartition("/")[0]


class _Layer(NamedTuple):
    """`joined` is a sum with a shortcut before the activation, and `joined_after` one after it."""

    op: Operation
    weights: Operation
    result: Operation
    biased: Any = None
    joined: Any = None
    joined_after: Any = None


def _is_weight(op: Operation) -> bool:
    source = op
    while source.type in ("Identity", "ConcatV2"):
        source = source.inputs[0].op
    return op.type == "Mul" or (op.type == "Identity" and source.definition.type == "VariableV2")


def _readings(op: Operation, folded: dict[Operation, Tensor]) -> Iterator[tuple[Any, _Layer]]:
    """Each way to see the op as the start of a layer, after its rank. The fullest ranks first."""
    weights = next(filter(_is_weight, (each.op for each in op.inputs[::-1])), None)
    if weights is None:
        return
    outputs = [op, *_users(op, "BatchToSpaceND")]
    biases = [each for output in outputs for each in _users(output, *_SUMS, "BiasAdd")]
    biases = [folded[op].op] if op in folded else biases
    starts: list[Any] = [(op, None, None), *((each, each, None) for each in biases)]
    starts += [(joined, each, joined) for each in biases for joined in _users(each, *_SUMS)]
    for start, biased, joined in starts:
        for result in _users(start, *_ACTIVATIONS):
            layer = _Layer(op, weights, result, biased, joined)
            for after in _users(result, *_SUMS):
                yield (0, after._id), layer._replace(joined_after=after)
            is_normalized = any("BatchNorm" in x.type for x in result.outputs[0].consumers())
            if result.type != "Identity" or not is_normalized:
                yield (1, result._id), layer
    for each in biases:
        yield (2, each._id), _Layer(op, weights, each)
    for each in (user for output in outputs for user in _users(output, *LAYERS)):
        yield (3, each._id), _Layer(op, weights, op)


def _is_quantized_later(op: Operation) -> bool:
    return any(
        user.type.startswith("FakeQuant")
        or (user.type in ("Reshape", "Identity") and _is_quantized_later(user))
        for user in op.outputs[0].consumers()
    )


@dataclasses.dataclass
class _Rewrite:
    is_training: bool
    weight_bits: int
    activation_bits: int
    symmetric: bool
    delay: int | None
    scope: str
    # The ops whose results have been dealt with, and the ops that give rounded values.
    done: set[Operation] = dataclasses.field(default_factory=set)
    rounded: set[Operation] = dataclasses.field(default_factory=set)

    def insert(self, scope: str, name: str, op: Operation, low: float = -6.0) -> None:
        x, is_weight = op.outputs[0], name == "weights_quant"
        users = x.consumers()
        self.done.add(op)
        judged = (
            users if is_weight else [op, *users] if name in ("conv_quant", "add_quant") else [op]
        )
        if _is_quantized_later(op) or not all(each.name.startswith(self.scope) for each in judged):
            return
        prefix = f"{scope}/{name}".lstrip("/").removeprefix(op.graph.get_name_scope() + "/")
        quantize: Any = ranges.LastValueQuantize if is_weight else ranges.MovingAvgQuantize
        y = quantize(
            x, init_min=low, vars_collection=GraphKeys.GLOBAL_VARIABLES, name_prefix=prefix,
            is_training=self.is_training, narrow_range=is_weight,
            num_bits=self.weight_bits if is_weight else self.activation_bits,
            symmetric=self.symmetric and not name.startswith("activation_"),
        )  # fmt: skip
        if self.delay and self.delay > 0:
            is_due, rounded = ranges.steps_taken() >= self.delay, y
            y = ops.cond(is_due, lambda: rounded, lambda: x, name=f"{prefix}/delayed_quant")
        self.rounded.add(y.op)
        reroute_ts([y], [x], can_modify=users)

    def quantize_layer(self, layer: _Layer) -> None:
        scope = _scope_of(layer.op.name)
        outer = _scope_of(scope) if layer.joined else scope
        self.insert(scope, "weights_quant", layer.weights)
        self.insert(outer, "act_quant", layer.result, low=0.0)
        if layer.joined:
            self.insert(scope, "conv_quant", layer.biased)
            if not _users(layer.joined, *_ACTIVATIONS):
                self.insert(outer, "add_quant", layer.joined)
        if (after := layer.joined_after) and not _users(after, *_RELUS):
            self.insert(_scope_of(after.name), "post_activation_bypass_quant", after)

    def mixes_rounded_values(self, op: Operation, depth: int = 20) -> bool:
        if op in self.done or op.type not in _ARITHMETIC or not depth:
            return False
        if len(op.outputs[0].consumers()) == len(_users(op, *_RELUS)) == 1:
            return False
        for source in (each.op for each in op.inputs):
            while source.type in _KEEPING_LEVELS and source not in self.rounded:
                source = source.inputs[0].op
            if source in self.rounded or source.type == "FakeQuantWithMinMaxVars":
                return True
            earlier = source.inputs if source.type in _ARITHMETIC else ()
            if any(self.mixes_rounded_values(each.op, depth - 2) for each in earlier):
                return True
        return False

    def apply(self, graph: Graph | None, freezing_step: int | None = None) -> None:
        graph = graph or get_default_graph()
        steps = {op.type for op in graph.get_operations() if "use_locking" in op.attrs}
        if steps := {each for each in steps if "Apply" in each}:
            raise ValueError(
                f"Training op found in graph, exiting {steps}. Quantize before adding an optimizer."
            )
        with graph.as_default():
            folded = fold_batch_norms(graph, freezing_step)
            starts = [op for op in graph.get_operations() if op.type in LAYERS and not op.block]
            found = (min(_readings(op, folded), default=None, key=lambda x: x[0]) for op in starts)
            for _, layer in sorted(filter(None, found), key=lambda each: each[0]):
                self.quantize_layer(layer)
            for op in graph.get_operations():
                if not op.block and self.mixes_rounded_values(op):
                    self.insert(op.name, f"activation_{op.type}_quant", op)


def experimental_create_training_graph(
    input_graph: Graph | None = None, weight_bits: int = 8, activation_bits: int = 8,
    symmetric: bool = False, quant_delay: int | None = 0, freeze_bn_delay: int | None = None,
    scope: str | None = None,
) -> None:  # fmt: skip
    prefix = scope.rstrip("/") + "/" if scope else ""
    rewrite = _Rewrite(True, weight_bits, activation_bits, symmetric, quant_delay, prefix)
    rewrite.apply(input_graph, freeze_bn_delay)


def experimental_create_eval_graph(
    input_graph: Graph | None = None, weight_bits: int = 8, activation_bits: int = 8,
    symmetric: bool = False, quant_delay: int | None = None, scope: str | None = None,
) -> None:  # fmt: skip
    prefix = scope.rstrip("/") + "/" if scope else ""
    _Rewrite(False, weight_bits, activation_bits, symmetric, quant_delay, prefix).apply(input_graph)


def create_training_graph(input_graph: Graph | None = None, quant_delay: int | None = 0) -> None:
    """Rounds weights and activations from the step `quant_delay` on, and learns their ranges."""
    experimental_create_training_graph(input_graph, quant_delay=quant_delay)


def create_eval_graph(input_graph: Graph | None = None) -> None:
    """Rounds weights and activations over the ranges that a checkpoint restores."""
    experimental_create_eval_graph(input_graph)
