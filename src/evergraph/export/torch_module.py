"""evergraph.to_torch: part of a graph as a torch.nn.Module."""

import functools
import linecache
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from evergraph.base import errors, nest
from evergraph.export import helpers, rules  # noqa: F401
from evergraph.export.program import WEIGHT, Program, Weight, walk
from evergraph.export.runtime_module import GraphModule
from evergraph.export.source.functions import FunctionText, with_device
from evergraph.export.source.names import identifier, unused
from evergraph.export.translation import Translator, needed_ops, translate
from evergraph.export.weights_module import WeightsModule
from evergraph.graph import GraphKeys, Operation, Tensor, get_default_session, graph_of
from evergraph.ops.values import from_numpy
from evergraph.runtime.pruning import Demand

_OWN_GRADIENTS = ("_gradient_function", "_gradient_op_type")


class TranslatedModule(WeightsModule):
    """It is PyTorch alone. Its `_code` is the source of what it computes."""

    def __init__(
        self, inputs: list[Tensor], outputs: Any, weights: Mapping[Tensor, Weight], t: Translator
    ) -> None:
        super().__init__(inputs, outputs, weights)
        program = t.program
        self._checked = [op.name for op in t.checks or ()]
        attributes = dict(zip(program.weights, self.names))
        for name in program.used_weights():
            if name not in attributes:
                attributes[name] = f"_constant_{len(attributes)}"
                self.register_buffer(attributes[name], program.weights[name].value.clone(), False)
        self._code = _source(program, attributes)
        self._function = _compiled(self._code)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_function": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_function": _compiled(state["_code"])})

    def _compute(self, values: list[Any]) -> Sequence[Any]:
        held = values[len(self._arguments) :]
        inputs = values[: len(self._arguments)]
        return self._function(self, *(x.to(held[0].device) if held else x for x in inputs))

    def _check(self, condition: Any, number: int) -> None:
        # A traced program cannot look at values.
        if not torch.compiler.is_compiling() and not condition:
            raise errors.InvalidArgumentError.of(f"assertion failed: {self._checked[number]}")


def _source(program: Program, attributes: Mapping[str, str]) -> str:
    def spelled(name: str) -> str:
        is_plain = unused(identifier(name)) == name
        return f"self.{name}" if is_plain else f"self.__dict__['_{kinds[name]}'][{name!a}]"

    def respelled(text: str) -> str:
        text = text.replace("check(", "self._check(")
        return WEIGHT.sub(lambda found: spelled(attributes[found[0]]), text)

    kinds = {
        name: "parameters" if program.weights[key].trainable else "buffers"
        for key, name in attributes.items()
    }
    sources = [*program.inputs, *program.used_weights()]
    with_device(program.body, f"{sources[0]}.device" if sources else "None")
    for statement in walk(program.body):
        if statement.state and not statement.targets:
            statement.text = f"{statement.state} = {statement.text}"
        statement.rewrite(respelled)
    # The caller owns the results, so none may be a weight itself.
    program.body.results = [
        respelled(f"{text}.clone()" if text.startswith("_w") else text)
        for text in program.body.results
    ]
    arguments, lines, results = FunctionText(program.variables, program.inputs, program.body).text(
        {}
    )
    lines.append(f"return [{', '.join(results)}]")
    return "\n    ".join([f"def forward({', '.join(['self', *arguments])}):", *lines]) + "\n"


@functools.lru_cache(64)
def _compiled(code: str) -> Callable[..., Sequence[Any]]:
    filename = f"<evergraph.to_torch {hash(code):x}>"
    linecache.cache[filename] = len(code), None, code.splitlines(True), filename
    space: dict[str, Any] = {}
    exec(compile(code, filename, "exec"), vars(helpers), space)
    return space["forward"]


def _is_weight(op: Operation) -> bool:
    is_array = op.type == "Const" and op.attrs["value"].ndim > 0
    return is_array and op.block is None and op.outputs[0].dtype.is_floating


def _weights(
    needed: list[Operation], session: Any, train_constants: bool | None
) -> dict[Tensor, Weight]:
    variables = [op for op in needed if op.definition.type == "VariableV2"]
    if variables and session is None:
        raise ValueError("The outputs depend on variables: pass the session that holds them.")
    if train_constants is None:
        train_constants = not variables
    constants = [op for op in needed if train_constants and _is_weight(op)]
    listed = session.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES) if variables else []
    learners = {each.op for each in listed}.union(constants)
    arrays = session.run([op.outputs[0] for op in variables]) if variables else []
    found = {}
    for op, array in zip(variables + constants, arrays + [c.attrs["value"] for c in constants]):
        dtype = op.outputs[0].dtype
        if dtype.kind in "so":
            raise TypeError(f"Variable {op.name} holds {dtype.base_dtype.name}s; torch cannot.")
        is_learned = dtype.kind in "fc" and op in learners
        found[op.outputs[0]] = Weight(op.name, from_numpy(array, dtype), is_learned)
    return found


def _needs_runtime(op: Operation) -> bool:
    """Whether a translation would lose something: a gradient, a seed or a side effect."""
    if any(name in op.attrs for name in _OWN_GRADIENTS) or op.attrs.get("seed2"):
        return True
    return op.type in ("Print", "PrintV2") or any(x.dtype.name in _UNSIGNED for x in op.outputs)


def to_torch(
    inputs: Any, outputs: Any, session: Any = None, train_constants: bool | None = None
) -> WeightsModule:
    session = get_default_session() if session is None else session
    graph = graph_of(nest.flatten([inputs, outputs])) if session is None else session.graph

    def tensor(element: Any) -> Tensor:
        return graph.as_graph_element(element, allow_operation=False)

    if not nest.flatten(outputs):
        raise ValueError("to_torch needs at least one output.")
    sources, results = list(map(tensor, nest.flatten(inputs))), nest.map_structure(tensor, outputs)
    needed = needed_ops(Demand(nest.flatten(results), [], set(sources)))
    if unfed := [op.name for op in needed if op.type == "Placeholder"]:
        raise ValueError(f"The outputs also depend on {', '.join(unfed)}: add that to the inputs.")
    weights = _weights(needed, session, train_constants)
    is_numeric = all(x.dtype.kind not in "so" for x in sources + nest.flatten(results))
    if is_numeric and not any(map(_needs_runtime, needed)):
        named = [(x.op.name, x) for x in sources]
        translator = translate(named, nest.flatten(results), weights, {}, checks=True)
        if not any(each.refusal for each in walk(translator.program.body)):
            return TranslatedModule(sources, results, weights, translator)
    return GraphModule(sources, results, weights)


_UNSIGNED = ("uint16", "uint32", "uint64")
