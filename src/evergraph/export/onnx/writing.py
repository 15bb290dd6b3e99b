"""A whole Program as an ONNX model."""

import builtins
import functools
import re
import types
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from onnx import helper, numpy_helper

from evergraph.export.onnx import arithmetic, control, layers, solving, spectra  # noqa: F401
from evergraph.export.onnx.graphs import BUILDER, FUNCTIONS, OPSET, Builder, Symbol, names_read
from evergraph.export.program import (
    DEVICE,
    VARIABLE,
    Body,
    Branch,
    Loop,
    Program,
    Sizes,
    Statement,
    Weight,
    walk,
    weights_in,
)
from evergraph.export.source.names import HELPERS
from evergraph.export.values import Unsupported

_IR_VERSION = 8
_CALLED = re.compile(r"\.(\w+)\(")


class Failure(Exception):
    """Its arguments are the statement that ONNX cannot do, and why."""


class _Torch:
    """Stands for `torch` and its modules."""

    def __getattr__(self, name: str) -> Any:
        if name in ("linalg", "fft"):
            return self
        is_value = isinstance(getattr(torch, name, None), torch.dtype | float)
        return getattr(torch, name) if is_value else FUNCTIONS[name]

    def __call__(self, x: Any) -> Any:
        """`torch.fft.fft` has its module's name."""
        return FUNCTIONS["fft"](x)


def _on_symbols(plain: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *xs: (symbolic if any(isinstance(x, Symbol) for x in xs) else plain)(*xs)


def _as_number(dtype: torch.dtype) -> Callable[[Symbol], Symbol]:
    return lambda x: arithmetic.marked(arithmetic.cast(x.reshape([]) if x.ndim else x, dtype), True)


@functools.cache
def _namespace() -> dict[str, Any]:
    """The helpers are the written model's own, but for those that ONNX has a better way to do."""
    space = {"torch": _Torch(), "F": _Torch(), "__builtins__": builtins, "Tensor": Symbol}
    space |= {
        "len": control.length,
        "int": _on_symbols(int, _as_number(torch.int64)),
        "bool": _on_symbols(bool, _as_number(torch.bool)),
        "max": _on_symbols(max, arithmetic.maximum),
        "min": _on_symbols(min, arithmetic.minimum),
    }
    for name, plain in HELPERS.items():
        rebound = types.FunctionType(plain.__code__, space, name, plain.__defaults__)
        space[name] = FUNCTIONS.setdefault(name, rebound)
    return space


def refusals(program: Program) -> dict[Statement, str]:
    """What can be told without building anything."""
    return {
        statement: "has no counterpart in ONNX"
        for statement in walk(program.body)
        if not statement.refusal and set(_CALLED.findall(statement.text)) - set(FUNCTIONS)
    }


def _assigned(statements: Iterable[Statement]) -> list[str]:
    """The weights that they replace."""
    return list(dict.fromkeys(each.state for each in statements if each.state and not each.targets))


class _Writer:
    def __init__(self, program: Program, values: dict[str, Any]) -> None:
        self._program, self._values = program, values

    def evaluated(self, text: str) -> Any:
        # Python's words for logic cannot be given a meaning for Symbols, but its operators can.
        text = re.sub(
            r"^not (.*)", r"\1 == False", text.replace(" and ", " & ").replace(" or ", " | ")
        )
        return eval(text, _namespace(), self._values)

    def run(self, body: Body, states: Sequence[str] = ()) -> list[Any]:
        """Gives the body's results, and then what those weights have become."""
        for statement in body.statements:
            BUILDER.get().origin = statement.origin
            try:
                self._run(statement, _assigned(statement.walk()))
            except Unsupported as error:
                raise Failure(statement, str(error)) from None
            except (AttributeError, TypeError):
                read = [*statement.reads(), *weights_in(*statement.expressions())]
                if any(isinstance(self._values[x], spectra.Complex) for x in read):
                    raise Failure(statement, "works on complex numbers") from None
                raise
        return list(map(self.evaluated, [*body.results, *states]))

    def _run(self, statement: Statement, states: list[str]) -> None:
        targets = [*statement.targets, *states]
        if isinstance(statement, Branch):
            values = self._branch(statement, states)
        elif isinstance(statement, Loop):
            values = self._loop(statement, states)
        else:
            result = self.evaluated(statement.text)
            values = [result] if len(targets) == 1 else result
        for place, target in enumerate(targets):
            x = values[place]
            sizes = None if target in states else self._program.variables[target].sizes
            if isinstance(x, Symbol) and sizes is not None and len(sizes) == x.ndim:
                x.sizes = tuple(b if a is None else a for a, b in zip(x.sizes, sizes))
            self._values[target] = x

    def _branch(self, branch: Branch, states: list[str]) -> list[Any]:
        before = {name: self._values[name] for name in states}

        def side(body: Body) -> list[Any]:
            self._values.update(before)
            return self.run(body, states)

        sides = (functools.partial(side, body) for body in branch.bodies)
        return control.branch(self.evaluated(branch.text), *sides)

    def _scanned(self, loop: Loop) -> Iterator[int]:
        """The places of the lists that a turn only writes its own item of, to be stacked later."""
        inside = " ".join(text for each in loop.walk() for text in each.expressions())
        uses, whole = Counter(VARIABLE.findall(inside)), " ".join(self._program.expressions())
        texts = {name: each.text for each in loop.body.statements for name in each.targets}
        for place, (items, result) in enumerate(zip(loop.targets, loop.body.results)):
            is_put = texts.get(result, "").startswith(f"put({items}, {loop.counter}, ")
            others = re.findall(rf"(?<!stacked\()(?<!len\()\b{items}\b", whole)
            if is_put and uses[items] == uses[result] == len(others) == 1:
                yield place

    def _loop(self, loop: Loop, states: list[str]) -> list[Any]:
        if _assigned(walk(loop.test)):
            raise Unsupported("assigns to a variable in a loop's condition")

        def turn(step: Symbol, carried: list[Any]) -> list[Any]:
            self._values.update(zip([*loop.targets, *states], carried))
            self._values.update({loop.counter: step} if loop.counter else {})
            return self.run(loop.body, states)

        def test(carried: list[Any]) -> Any:
            self._values.update(zip([*loop.targets, *states], carried))
            return self.run(loop.test)[0]

        initial = list(map(self.evaluated, [*loop.initial, *states]))
        if loop.counter:
            for place in self._scanned(loop):
                if isinstance(x := initial[place], list) or getattr(x, "written", x) is None:
                    initial[place] = control.Scan(x)
            return control.loop(initial, turn, count=self.evaluated(loop.text))
        return control.loop(initial, turn, test=test)


Inputs = Mapping[str, tuple[torch.dtype, Sizes]]


def _weight(builder: Builder, weight: Weight) -> Any:
    if weight.value.is_complex():
        parts = weight.value.real, weight.value.imag
        return spectra.Complex(*(builder.constant(part, weight.name) for part in parts))
    return builder.constant(weight.value, weight.name)


def _graph(program: Program, inputs: Inputs, outputs: Sequence[str]) -> tuple[Any, Builder]:
    builder = Builder([*inputs, *outputs])
    token = BUILDER.set(builder)
    try:
        given = [Symbol(name, *described) for name, described in inputs.items()]
        values: dict[str, Any] = {DEVICE: None, **dict(zip(program.inputs, given))}
        for name in program.used_weights():
            values[name] = _weight(builder, program.weights[name])
        # A variable that is assigned to is an input with a default, and its new value an output.
        states = _assigned(walk(program.body))
        for name in states:
            if not isinstance(values[name], Symbol):
                raise Unsupported("assigns complex numbers")
            values[name] = values[name].like(values[name].name)
            given.append(values[name])
            outputs = [*outputs, builder.fresh(f"{values[name].name}_next")]
        found = _Writer(program, values).run(program.body, states)
    finally:
        BUILDER.reset(token)
    results = []
    for name, x in zip(outputs, found):
        if not isinstance(x, Symbol):
            raise Unsupported("gives complex numbers")
        results.append(x.like(builder.fresh(name) if name in inputs else name))
        builder.scope.nodes.append(helper.make_node("Identity", [x.name], [results[-1].name]))
    return builder.graph(builder.scope, given, results), builder


def write_onnx(
    program: Program, inputs: Inputs, outputs: Sequence[str], unranked: Sequence[str]
) -> Any:
    """The sizes of the `unranked` inputs are guesses, kept only if the nodes depend on them."""
    graph, builder = _graph(program, inputs, outputs)
    for key in unranked:
        dtype, sizes = inputs[key]
        try:
            other, made = _graph(program, {**inputs, key: (dtype, (None, *sizes))}, outputs)
        except (Failure, ValueError, IndexError):
            continue
        if other.node == graph.node and made.small_constants() == builder.small_constants():
            for ours, theirs in zip([*graph.input, *graph.output], [*other.input, *other.output]):
                shapes = [each.type.tensor_type.shape.dim for each in (ours, theirs)]
                if len(shapes[0]) != len(shapes[1]):
                    ours.type.tensor_type.ClearField("shape")
    for side in *graph.input, *graph.output:
        for axis, size in enumerate(side.type.tensor_type.shape.dim):
            if not size.HasField("dim_value"):
                size.dim_param = f"{side.name}_size{axis}"
    used = {name for node in graph.node for name in names_read(node)}
    used.update(each.name for each in graph.input)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    model.producer_name = "evergraph"
    for name, value in builder.constants.items():
        if name in used:
            model.graph.initializer.append(numpy_helper.from_array(value.numpy(), name))
    return model
