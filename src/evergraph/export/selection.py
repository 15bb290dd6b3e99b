"""Which tensors of a model go in and come out."""

import ast
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from evergraph.base.messages import did_you_mean
from evergraph.export.opening import Model, Signature
from evergraph.export.translation import needed_ops
from evergraph.formats import contents
from evergraph.formats.identify import Found
from evergraph.graph import Graph, Tensor
from evergraph.graph.literals import make_array
from evergraph.runtime.pruning import Demand
from evergraph.saving.saved_model import constants

_MOST_SUGGESTED = 12
_TRAINING_OPS = ("Apply", "Summary", "Iterator", "Queue", "Grad", "Assign", "Assert", "Table")


@dataclass
class Selection:
    """`fixed` holds inputs that become constants."""

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    fixed: dict[Tensor, np.ndarray] = field(default_factory=dict)

    def demand(self) -> Demand:
        return Demand(self.outputs.values(), [], {*self.inputs.values(), *self.fixed})


def short_name(tensor: Tensor) -> str:
    return tensor.name.removesuffix(":0")


def _tensor(graph: Graph, name: str, known: Mapping[str, str]) -> Tensor:
    name = known.get(name, name)
    try:
        tensor = graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
    except (KeyError, ValueError):
        others = [*known, *(op.name for op in graph.get_operations() if op.outputs)]
        hint = did_you_mean(name.partition(":")[0], others)
        raise ValueError(f"The model has no tensor named {name!r}.{hint}") from None
    if tensor.op.block is not None:
        raise ValueError(f"{name} lies inside a loop or a branch: choose a tensor outside it.")
    return tensor


def _chosen(graph: Graph, given: Sequence[str], known: Mapping[str, str]) -> dict[str, Tensor]:
    """Each is `TENSOR` or `KEY=TENSOR`. With none, they are the signature's."""
    found = {} if given else {key: _tensor(graph, key, known) for key in known}
    for each in given:
        key, _, name = each.rpartition("=")
        if (key := key or name.removesuffix(":0")) in found:
            raise ValueError(f"{key} is named twice.")
        found[key] = _tensor(graph, name, known)
    return found


def _signature(model: Model, name: str | None, is_needed: bool) -> Signature:
    default = constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if name is None and default in model.signatures:
        name = default
    elif name is None and len(model.signatures) == 1:
        (name,) = model.signatures
    if name in model.signatures:
        return model.signatures[name]
    if name is None and not (is_needed and model.signatures):
        return Signature({}, {})
    known = f"these: {', '.join(model.signatures)}" if model.signatures else "none"
    problem = f"There is no signature {name!r}" if name else "Choose one with --signature"
    raise ValueError(f"{problem}. Of signatures, the model has {known}.")


def _value(tensor: Tensor, text: str) -> np.ndarray:
    try:
        array = make_array(ast.literal_eval(text.capitalize()), tensor.dtype.base_dtype)
    except (ValueError, SyntaxError, TypeError):
        raise ValueError(f"{text!r} is no {tensor.dtype.name} for {tensor.name}.") from None
    if not tensor.shape.is_compatible_with(array.shape):
        raise ValueError(f"{text} does not have the shape of {tensor.name}, {tensor.shape}.")
    return array


def select(
    model: Model,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    signature: str | None = None,
    settings: Sequence[tuple[str, str]] = (),
) -> Selection:
    """What is not given comes from the signature, or is the placeholders that the outputs need."""
    graph, known = model.graph, _signature(model, signature, not outputs)
    if not outputs and not known.outputs:
        raise ValueError(_suggestion(model))
    found = Selection(_chosen(graph, inputs, known.inputs), _chosen(graph, outputs, known.outputs))
    for name, text in settings:
        tensor = _tensor(graph, name, known.inputs)
        found.fixed[tensor] = _value(tensor, text)
    if len(set(found.inputs.values())) < len(found.inputs):
        raise ValueError("One tensor is given as two inputs.")
    needed = needed_ops(found.demand())
    read = {*found.outputs.values(), *(each for op in needed for each in op.inputs)}
    found.inputs = {
        key: tensor
        for key, tensor in found.inputs.items()
        if tensor not in found.fixed and (inputs or not outputs or tensor in read)
    }
    for op in needed if not inputs else ():
        if op.definition.type == "Placeholder":
            found.inputs.setdefault(op.name, op.outputs[0])
    return found


def _described(tensor: Tensor) -> str:
    return f"  {short_name(tensor)}  {tensor.dtype.base_dtype.name} {tensor.shape}"


def _suggestion(model: Model) -> str:
    ops = model.graph.get_operations()
    inputs = [op.outputs[0] for op in ops if op.definition.type.startswith("Placeholder")]
    inputs = inputs or [x for op in ops if op.type.startswith(_SOURCES) for x in op.outputs]
    outputs = _likely_outputs(model)[:_MOST_SUGGESTED]
    lines = ["The model has no signature, so choose its outputs with --outputs."]
    for title, tensors in ("inputs", inputs[:_MOST_SUGGESTED]), ("outputs", outputs):
        lines += [f"Likely {title}:", *map(_described, tensors)] * bool(tensors)
    if outputs:
        # Beside the logits of a graph that trains, its loose ends are losses.
        best = _logits(model.graph)[:3] or outputs[:3]
        needed = Demand(best, [], set(inputs)).ops.values()
        read = {x for block in needed for op in block for x in op.inputs}
        chosen = {"--inputs": [x for x in inputs if x in read], "--outputs": best}
        words = [
            f"{k} {shlex.quote(','.join(map(short_name, xs)))}" for k, xs in chosen.items() if xs
        ]
        lines.append(f"For example: {' '.join(words)}")
    return "\n".join(lines)


def _logits(graph: Graph) -> list[Tensor]:
    found = []
    for op in graph.get_operations():
        if op.type.endswith("CrossEntropyWithLogits") and op.block is None:
            # The loss may have flattened them first.
            tensor, scope = op.inputs[0], op.name.rpartition("/")[0]
            is_own = tensor.op.type == "Reshape" and tensor.name.rpartition("/")[0] == scope
            found.append(tensor.op.inputs[0] if is_own else tensor)
    return found


def _likely_outputs(model: Model) -> list[Tensor]:
    """The graph's loose ends, and in one that trains, what its losses look at."""
    ops = model.graph.get_operations()
    graph_def = model.graph_def or model.graph.as_graph_def()
    ends = {each["name"] for each in contents.describe(Found("graph", "", graph_def))["outputs"]}
    found = _logits(model.graph)
    found += [
        op.outputs[0]
        for op in ops
        if op.name in ends and op.outputs and not any(word in op.type for word in _TRAINING_OPS)
    ]
    found += [op.outputs[0] for op in ops if op.type in ("Softmax", "LogSoftmax", "ArgMax")][::-1]
    return [
        tensor
        for tensor in dict.fromkeys(found)
        if tensor.op.block is None and tensor.dtype.kind not in "so"
        if not tensor.name.startswith(("gradients", "save", "global_step", "report_uninit"))
    ]


_SOURCES = ("IteratorGetNext", "QueueDequeue")
