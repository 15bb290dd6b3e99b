"""TransformGraph: edits named in a list such as `remove_nodes(op=Identity) fold_constants`.

A transform's keyword parameters are its arguments in the list. One that is a list may repeat.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from evergraph.base import dtypes, errors
from evergraph.base.messages import did_you_mean, notice
from evergraph.base.text import as_text
from evergraph.formats import protos
from evergraph.graph import Effect, TensorShape, attr
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.editing import node_name
from evergraph.graphdef.frames import inputs_first
from evergraph.saving.tools import folding, shrinking
from evergraph.saving.tools.nodes import Draft

_ARGUMENT = r'(\w+)\s*=\s*(?:"([^"]*)"|([^\s,()"]+))'
_STEP = re.compile(rf"\s*(\w+)(?:\(((?:[\s,]*{_ARGUMENT})*)[\s,]*\))?\s*")
TRANSFORMS: dict[str, Callable[..., None]] = {}


def _transform(function: Callable[..., None]) -> Callable[..., None]:
    TRANSFORMS[function.__name__] = function
    return function


def _shape(text: str) -> TensorShape:
    sizes = [int(each) for each in text.split(",") if each.strip()]
    return TensorShape([None if each < 0 else each for each in sizes] if text else None)


@_transform
def strip_unused_nodes(
    draft: Draft, type: str = "float", shape: str = "", name: Sequence[str] = (),
    type_for_name: Sequence[str] = (), shape_for_name: Sequence[str] = (),
) -> None:  # fmt: skip
    types, shapes = dict(zip(name, type_for_name)), dict(zip(name, shape_for_name))
    for each in draft.inputs:
        if draft.nodes[each].op != "Placeholder":
            dtype = dtypes.as_dtype(types.get(each, type))
            draft.put(each, "Placeholder", dtype=dtype, shape=_shape(shapes.get(each, shape)))
    draft.prune()


@_transform
def remove_nodes(draft: Draft, op: Sequence[str] = (), max_inputs: int = 1) -> None:
    """The users of each take its first input. One that a branch hangs on stays."""
    if not op:
        raise ValueError("remove_nodes expects at least one 'op' argument.")
    edges = draft.edges_from()
    skipped = {
        node.name: node.input[0]
        for node in draft.of_type(*op)
        if 0 < len(node.input) <= max_inputs and node.input[0][:1] != "^"
        if node.name not in draft.ends and set(edges[node.name]) <= {node.name}
    }

    def passed_on(edge: str) -> str:
        for _ in skipped:
            if node_name(edge) not in skipped:
                break
            edge = skipped[node_name(edge)]
        return edge

    draft.redirect(passed_on)
    draft.nodes = {name: node for name, node in draft.nodes.items() if name not in skipped}


@_transform
def fold_constants(
    draft: Draft, clear_output_shapes: bool = True, exclude_op: Sequence[str] = (),
    max_constant_size_in_bytes: int = 10 << 20,
) -> None:  # fmt: skip
    if clear_output_shapes:
        remove_attribute(draft, "_output_shapes")
    folding.fold_constants(draft, exclude_op, max_constant_size_in_bytes)


@_transform
def quantize_weights(draft: Draft, minimum_size: int = 1024) -> None:
    shrinking.quantize_weights(draft, minimum_size)


@_transform
def round_weights(draft: Draft, num_steps: int = 256) -> None:
    shrinking.round_weights(draft, num_steps)


@_transform
def quantize_nodes(draft: Draft, ignore_op: Sequence[str] = ()) -> None:
    sort_by_execution_order(draft)
    shrinking.quantize_nodes(draft, ignore_op)


@_transform
def sort_by_execution_order(draft: Draft) -> None:
    def needs(name: str) -> list[str]:
        sources = map(node_name, draft.nodes[name].input)
        return [each for each in sources if not draft.nodes[each].op.endswith("NextIteration")]

    draft.nodes = {name: draft.nodes[name] for name in inputs_first(draft.nodes, needs)}


def _renamed(edge: str, names: dict[str, str]) -> str:
    return edge.replace(name := node_name(edge), names.get(name, name), 1)


@_transform
def merge_duplicate_nodes(draft: Draft) -> None:
    sort_by_execution_order(draft)
    first: dict[bytes, str] = {}
    merged: dict[str, str] = {}
    for name, node in draft.nodes.items():
        is_pure = node.op in OP_DEFS and OP_DEFS[node.op].effect is Effect.NONE
        if is_pure and name not in draft.ends and not node.op.startswith("Placeholder"):
            inputs = [_renamed(edge, merged) for edge in node.input]
            work = protos.NodeDef(op=node.op, input=inputs, device=node.device, attr=node.attr)
            merged[name] = first.setdefault(work.SerializeToString(deterministic=True), name)
    draft.redirect(lambda edge: _renamed(edge, merged))
    draft.nodes = {name: x for name, x in draft.nodes.items() if merged.get(name, name) == name}


@_transform
def obfuscate_names(draft: Draft) -> None:
    hidden = [name for name in draft.nodes if name not in draft.ends]
    names = {name: draft.fresh(f"{number:x}") for number, name in enumerate(hidden)}
    draft.redirect(lambda edge: _renamed(edge, names))
    for name in hidden:
        draft.nodes[name].name = names[name]
    draft.nodes = {node.name: node for node in draft.nodes.values()}


@_transform
def add_default_attributes(draft: Draft) -> None:
    for node in draft.of_type(*OP_DEFS):
        for name, kind in OP_DEFS[node.op].attrs.items():
            if name not in node.attr and kind.default is not attr.REQUIRED:
                kind.write_proto(kind.default, node.attr[name])


@_transform
def remove_attribute(draft: Draft, attribute_name: str, op_name: str = "*") -> None:
    for node in draft.nodes.values() if op_name == "*" else draft.of_type(op_name):
        node.attr.pop(attribute_name, None)


@_transform
def rename_attribute(
    draft: Draft, old_attribute_name: str, new_attribute_name: str, op_name: str = "*"
) -> None:
    for node in draft.nodes.values() if op_name == "*" else draft.of_type(op_name):
        if old_attribute_name in node.attr and old_attribute_name != new_attribute_name:
            node.attr[new_attribute_name].CopyFrom(node.attr[old_attribute_name])
            del node.attr[old_attribute_name]


@_transform
def rename_op(draft: Draft, old_op_name: str, new_op_name: str) -> None:
    for node in draft.of_type(old_op_name):
        node.op = new_op_name


@_transform
def set_device(draft: Draft, device: str = "", if_default: bool = False) -> None:
    for node in draft.nodes.values():
        node.device = node.device if if_default and node.device else device


@_transform
def remove_control_dependencies(draft: Draft) -> None:
    for node in draft.nodes.values():
        node.input[:] = [edge for edge in node.input if edge[:1] != "^"]


TRANSFORMS |= {
    "fold_batch_norms": folding.fold_products,
    "fold_old_batch_norms": folding.fold_norms,
    "remove_device": lambda draft: set_device(draft),
    # These only saved time or memory in TensorFlow's kernels, and the graph computes the same.
    **dict.fromkeys(
        (
            "flatten_atrous_conv",
            "fuse_pad_and_conv",
            "fuse_resize_and_conv",
            "fuse_resize_pad_and_conv",
        ),
        lambda draft: None,
    ),
}


def _parsed(text: str) -> Iterable[tuple[str, dict[str, list[str]]]]:
    at = 0
    while text[at:].strip():
        if not (step := _STEP.match(text, at)):
            raise errors.InvalidArgumentError.of(f"Cannot read the transforms from {text[at:]!r}.")
        given: dict[str, list[str]] = {}
        for key, quoted, bare in re.findall(_ARGUMENT, step[2] or ""):
            given.setdefault(key, []).append(quoted or bare)
        at = step.end()
        yield step[1], given


def _typed(values: list[str], parameter: inspect.Parameter) -> Any:
    if parameter.default == ():
        return values
    if isinstance(parameter.default, bool):
        return values[-1] in ("true", "1")
    return int(values[-1]) if isinstance(parameter.default, int) else values[-1]


def _apply(name: str, given: dict[str, list[str]], draft: Draft) -> None:
    parameters = dict(list(inspect.signature(TRANSFORMS[name]).parameters.items())[1:])
    required = {key for key, each in parameters.items() if each.default is each.empty}
    if wrong := (given.keys() - parameters.keys()) | (required - given.keys()):
        raise ValueError(f"It takes {', '.join(parameters) or 'nothing'}; see {min(wrong)!r}.")
    TRANSFORMS[name](draft, **{key: _typed(x, parameters[key]) for key, x in given.items()})


def TransformGraph(input_graph_def: Any, inputs: Any, outputs: Any, transforms: Any) -> Any:
    """A new GraphDef, after each of the `transforms` in turn."""
    graph_def, ends = input_graph_def, [list(map(as_text, each)) for each in (inputs, outputs)]
    for name, given in _parsed(" ".join(map(as_text, transforms))):
        if name not in TRANSFORMS:
            raise errors.InvalidArgumentError.of(
                f"Transform '{name}' not recognized.{did_you_mean(name, TRANSFORMS)}"
            )
        is_optional = given.pop("ignore_errors", [""])[-1] in ("true", "1")
        try:
            _apply(name, given, draft := Draft(graph_def, *ends))
            graph_def = draft.finished()
        except (KeyError, TypeError, ValueError) as error:
            if not is_optional:
                raise errors.InvalidArgumentError.of(f"{name} failed. {error}") from None
            notice(f"{name} failed, and is left out. {error}")
    return Draft(graph_def).finished()
