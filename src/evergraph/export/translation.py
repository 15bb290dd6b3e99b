"""Turns the ops that some tensors need into a Program. `rules/` has the translation of each op."""

import copy
import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.export import values
from evergraph.export.program import (
    WEIGHT,
    Body,
    Layer,
    Program,
    Sizes,
    Statement,
    Variable,
    Weight,
    prune,
    variables_in,
)
from evergraph.export.state import Writes
from evergraph.export.values import Number, Order, Unsupported, Value, literal, made, of_numbers
from evergraph.graph import Block, Effect, Operation, Tensor
from evergraph.graph.ordering import inputs_first
from evergraph.ops import kernels
from evergraph.ops.values import from_numpy, to_numpy
from evergraph.runtime.pruning import Demand

Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}

_MOST_NUMBERS = 16
_MOST_WRITTEN_OUT = 6
_MOST_FOLDED = 1 << 24
# Last parts of op names that say no more than the op's type does.
_DEFAULT_NAMES = re.compile(
    r"(add|sub|mul|div|truediv|floordiv|mod|pow|concat|stack|unstack|split|strided_slice|zeros|ones"
    r"|range|transpose|read|value|shape|size|one_hot|convolution|depthwise|separable_conv2d|[xy]"
    r"|conv\dd\w*|random_\w+|truncated_normal|embedding_lookup|matmul|and|or|clip_by_value|packed"
    r"|zeros_like|ones_like|values|pred_id|switch_[tf]|token|einsum|logistic_loss|l2_normalize|[A-Z]\w*)(_\d+)?"
)


class Refusal(NamedTuple):
    op: Operation
    reason: str


def rule(*types: str) -> Callable[[Rule], Rule]:
    """A rule takes the Translator and a Value for each input, or a list for a list of inputs.

    It gives a Value or an expression, or a list of those for several outputs.
    """

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(types, function))
        return function

    return register


def needed_ops(demand: Demand) -> list[Operation]:
    return sorted((op for block in demand.ops.values() for op in block), key=lambda op: op._id)


def array_behind(op: Operation) -> Operation | None:
    """Before 1.0, a TensorArray's first flow was not its output, but a constant in its scope."""
    scope, _, last = op.name.rpartition("/")
    if op.type != "Const" or last != "Const" or op.outputs[0].dtype is not dtypes.float32:
        return None
    # `get_operation_by_name` would search the whole graph for a suggestion at each miss.
    array = op.graph._nodes_by_name.get(scope)
    return array if array and array.type == "TensorArrayV3" and not op.attrs["value"].ndim else None


def _twin(op: Operation) -> Operation:
    """A copy outside the graph, whose outputs' shapes can be changed."""
    twin = copy.copy(op)
    twin.outputs = list(map(copy.copy, op.outputs))
    for tensor in twin.outputs:
        tensor.op = twin
    return twin


class Translator:
    """Makes its `program`. Rules ask it for the `op` in hand, and to emit statements."""

    op: Operation

    def __init__(
        self,
        inputs: Sequence[tuple[str, Tensor]],
        outputs: Sequence[Tensor],
        weights: Mapping[Tensor, Weight],
        fixed: Mapping[Tensor, np.ndarray],
        checks: bool,
        idle: Set[Tensor],
    ) -> None:
        self.program = Program()
        self.body = self.program.body
        self.demand = Demand(outputs, [], {*(x for _, x in inputs), *fixed})
        self.checks: list[Operation] | None = [] if checks else None
        self.values: dict[Tensor, Value] = {}
        self._outputs = outputs
        self._numbers: dict[tuple[Body, str, str], str] = {}
        self._meanings: dict[str, str] = {}
        self._constants: dict[Any, str] = {}
        for tensor, weight in weights.items():
            name = self.program.add_weight(weight)
            self.values[tensor] = Value(name, tensor.dtype.base_dtype, tuple(weight.value.shape))
        for tensor, array in fixed.items():
            self.op = tensor.op
            self.values[tensor] = self.constant(array, tensor.dtype.base_dtype)
        for key, tensor in inputs:
            sizes = tensor.shape.sizes
            name = self.program.add_variable(Variable(key, True, True, sizes, key))
            self.program.inputs.append(name)
            self.values[tensor] = Value(name, tensor.dtype.base_dtype, sizes)
        self._given = set(self.values)
        self.writes = Writes(self, needed_ops(self.demand), idle)
        self.run_block(None)
        self.body.results = [f"{self.read(tensor, None)}" for tensor in outputs]
        prune(self.body)

    @property
    def origin(self) -> str:
        """The op's name. An imported If or While lies in the scope of its Merge or Exit nodes."""
        outputs = self.op.outputs if self.op.blocks else ()
        readers = (each for output in outputs for each in output.consumers())
        paths = [each.name.split("/")[:-1] for each in readers if each.type in ("Merge", "Exit")]
        return "/".join([*os.path.commonprefix(paths), self.op.type]) if paths else self.op.name

    def run_block(self, block: Block | None) -> None:
        def needs(op: Operation) -> list[Operation]:
            array = array_behind(op)
            return [each.op for each in op.inputs] + op.control_inputs + ([array] if array else [])

        def cycle(names: list[str]) -> Exception:
            return ValueError(f"The graph has a cycle: {' needs '.join(names)}.")

        for op in inputs_first(self.demand.ops.get(block, ()), needs, cycle):
            if op.type == "BlockParameter" or op.outputs and self._given.issuperset(op.outputs):
                continue
            self.op, body = op, self.body
            try:
                results = self._translated(op)
            except Unsupported as error:
                self.op, self.body = op, body
                results = self._refused(op, str(error))
            self.op = op
            for tensor, result, sizes in zip(op.outputs, results, self._output_sizes(op)):
                if result is not None and tensor not in self._given:
                    value = self.emit(result, tensor) if isinstance(result, str) else result
                    self.values[tensor] = self._described(value, sizes)

    def _translated(self, op: Operation) -> Sequence[Any]:
        kind = op.definition.type
        if op.blocks:
            return RULES[kind](self)
        if any(tensor.dtype.kind == "s" for tensor in op.outputs):
            raise Unsupported("works on strings")
        inputs = [self.read(tensor, op) for tensor in op.inputs]
        if (known := self._folded(op, inputs) or self._rearranged(op, inputs)) is not None:
            return known
        if kind not in RULES:
            raise Unsupported
        result = RULES[kind](self, *op.definition.group_inputs(op.attrs, inputs))
        return result if isinstance(result, list) else [result]

    def _refused(self, op: Operation, reason: str) -> list[Value]:
        """A statement that counts against the model only if something turns out to need it."""
        sources = [self.values[each].text for each in op.inputs if each in self.values]
        results = self.emit_all(values.listed(sources), op.outputs)
        statement = self.body.statements[-1]
        statement.refusal = Refusal(op, reason)
        # An op that is there only for its effect, such as a write or a call of Python, counts too.
        if (
            op.definition.takes_refs
            or op.definition.effect is not Effect.NONE
            and self.checks is not None
        ):
            self.body.statements.append(Statement([], values.listed(results), op.name))
        return results

    def read(self, tensor: Tensor, reader: Operation | None) -> Value:
        if tensor not in self.values:
            raise Unsupported("uses a value of a branch from outside that branch")
        return self.writes.read(tensor, reader) or self.values[tensor]

    def _output_sizes(self, op: Operation) -> list[Sizes | None]:
        """A file's loops lose their shapes, so a shape rule is asked again where more is known."""
        known = {
            x: self.values[x].sizes for x in op.inputs if x in self.values and x.dtype.kind != "o"
        }
        if op.blocks or all(sizes == x.shape.sizes for x, sizes in known.items()):
            return [x.shape.sizes for x in op.outputs]
        twin = _twin(op)
        twin.inputs = [_twin(x.op).outputs[x.value_index] for x in op.inputs]
        try:
            for x, original in zip(twin.inputs, op.inputs):
                x.set_shape(known.get(original))
            op.definition.infer_shapes(twin)
            return [x.shape.merge_with(y.shape).sizes for x, y in zip(op.outputs, twin.outputs)]
        except ValueError:
            return [x.shape.sizes for x in op.outputs]

    def _described(self, value: Value, sizes: Sizes | None) -> Value:
        if value.dtype is dtypes.variant:
            return value
        value = value.with_sizes(sizes)
        if (variable := self.program.variables.get(value.text)) and value.sizes is not None:
            variable.sizes = tuple(value.held(value.sizes))
        return value

    def _folded(self, op: Operation, inputs: list[Value]) -> list[Value] | None:
        """What follows from constants alone, unless code that makes it would be shorter."""
        if op.definition.effect is not Effect.NONE or op.definition.type in _NEVER_FOLDED:
            return None
        if not inputs or not op.outputs or any(each.constant is None for each in inputs):
            return None
        counts = [tensor.shape.num_elements() or 0 for tensor in op.outputs]
        if max(counts) > _MOST_FOLDED or any(each.dtype.kind == "o" for each in op.outputs):
            return None
        if op.type == "Range" and counts[0] > _MOST_NUMBERS:
            return None
        arrays = self._run(op, [from_numpy(each.constant, each.dtype) for each in inputs])
        if arrays is None:
            return None
        return [self.constant(array, x.dtype.base_dtype) for array, x in zip(arrays, op.outputs)]

    def _rearranged(self, op: Operation, inputs: list[Value]) -> list[Value] | None:
        """Slices and joins sizes, by running the op's kernel on their places in a pool."""
        if not op.definition.moves_data or op.outputs[0].dtype.kind not in "iu":
            return None
        pool: list[Number] = [0]
        given = []
        for argument, value in zip(op.definition.input_arguments(op.attrs), inputs):
            array = value.constant
            if argument.type_attr in ("T", "Tparams") and value.numbers is not None:
                array = np.arange(value.numbers.size).reshape(value.numbers.shape) + len(pool)
                pool += value.numbers.flat
            elif array is None or argument.type_attr in ("T", "Tparams"):
                return None
            given.append(from_numpy(array, value.dtype))
        dtype = op.outputs[0].dtype.base_dtype
        places = self._run(op, given) if len(pool) < dtype.max else None
        if places is None or any(each.size > _MOST_NUMBERS for each in places):
            return None
        return [of_numbers(np.array(pool, object)[each], dtype) for each in places]

    def _run(self, op: Operation, inputs: list[Any]) -> list[np.ndarray] | None:
        try:
            results = kernels.bind(op, None)(*inputs)
        except (errors.OpError, RuntimeError, ValueError, IndexError):
            return None  # It may lie in a branch that is never taken.
        return [to_numpy(each) for each in ([results] if op.definition.has_one_output else results)]

    def constant(self, array: Any, dtype: DType) -> Value:
        array = np.asarray(array, dtype.as_numpy_dtype)
        if not array.size or dtype.kind in "iub" and array.size <= _MOST_NUMBERS:
            return of_numbers(array.astype(object), dtype)
        first, shape = array.flat[0], literal(array.shape)
        if array.size <= _MOST_WRITTEN_OUT and dtype.kind == "f":
            text = f"torch.tensor({literal(array)}, {made(dtype)})"
        elif dtype.kind != "c" and (array == first).all():
            text = filled(shape, literal(first), dtype)
        else:
            text = self.stored(array, dtype)
        return Value(text, dtype, array.shape, constant=array)

    def stored(self, array: np.ndarray, dtype: DType) -> str:
        key = dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in self._constants:
            weight = Weight(self.op.name, from_numpy(array, dtype), is_constant=True)
            self._constants[key] = self.program.add_weight(weight)
        return self._constants[key]

    def variable(self, hint: str | None = None, is_tensor: bool = True) -> str:
        *scopes, last = self.op.name.split("/")
        if hint is None and not _DEFAULT_NAMES.fullmatch(last):
            return self.program.add_variable(Variable(last, is_tensor, is_tensor))
        return self.program.add_variable(Variable(hint or last, False, is_tensor))

    def keep_name(self, x: Value) -> None:
        """Gives the variable behind `x` the op's name, if its author chose that."""
        last, variable = self.op.name.rpartition("/")[2], self.program.variables.get(x.text)
        if variable and not variable.is_named and not _DEFAULT_NAMES.fullmatch(last):
            variable.hint, variable.is_named = last, variable.is_tensor

    def emit(
        self,
        text: str,
        like: Tensor | Value | None = None,
        order: Order | None = None,
        layer: Layer | None = None,
        hint: str | None = None,
    ) -> Value:
        """A tensor with the type and shape of `like`, or of the op's first output."""
        like = self.op.outputs[0] if like is None else like
        sizes = like.sizes if isinstance(like, Value) else like.shape.sizes
        name = self.variable(hint, like.dtype.kind != "o")
        self.program.variables[name].theme = self._theme(text)
        self.body.statements.append(Statement([name], text, self.origin, layer))
        return Value(name, like.dtype.base_dtype, sizes, order)

    def _theme(self, text: str) -> str | None:
        sources = [self.program.variables[name] for name in variables_in(text)]
        themes = {each.theme for each in sources if each.is_tensor} - {""}
        return None if WEIGHT.search(text) or len(themes) > 1 else next(iter(themes), "")

    def emit_all(
        self, text: str, likes: Sequence[Tensor], order: Order | None = None
    ) -> list[Value]:
        """The items of an expression that gives a tuple."""
        names = [self.variable() for _ in likes]
        self.body.statements.append(Statement(names, text, self.origin))
        return [
            Value(name, like.dtype.base_dtype, like.shape.sizes, order)
            for name, like in zip(names, likes)
        ]

    def let(self, text: str, hint: str = "size") -> Number:
        """A variable for a Python number."""
        key = self.body, self.origin.rpartition("/")[0], text
        if key not in self._numbers:
            self._numbers[key] = name = self.variable(hint, is_tensor=False)
            self._meanings[name] = text
            self.body.statements.append(Statement([name], text, self.origin))
        return self._numbers[key]

    def is_same(self, first: Number, second: Number) -> bool:
        return self._meanings.get(first, first) == self._meanings.get(second, second)

    def is_size(self, number: Number) -> bool:
        return re.fullmatch(r"\w+\.shape\[-?\d+\]", self._meanings.get(number, "")) is not None

    def from_number(self, number: Number) -> Value:
        return of_numbers(number, dtypes.int32)

    def compute(self, form: str, *numbers: Number) -> Number:
        """Integer arithmetic, such as "{} + {}", which is done now if it can be."""
        if not any(isinstance(each, str) for each in numbers):
            try:
                return eval(form.format(*map(literal, numbers)))
            except ZeroDivisionError:
                pass
        for neutral, place in _NEUTRAL.get(form, ()):
            if numbers[place] == neutral:
                return numbers[1 - place]
        added = re.fullmatch(r"(\w+) \+ (\w+)", self._meanings.get(numbers[0], ""))
        if form == "{} - {}" and added and added[2] == numbers[1]:
            return int(added[1]) if added[1].isdigit() else added[1]
        if form == "min({}, {})":
            for inner, outer in numbers, numbers[::-1]:
                if self._meanings.get(outer, "").startswith(f"min({inner}, "):
                    return outer
        is_test = re.search("[<>=]|and|or|not", form)
        return self.let(form.format(*map(literal, numbers)), "flag" if is_test else "size")

    def size(self, x: Value, axis: int) -> Number:
        if (known := x.size(axis)) is not None:
            return known
        is_batch = x.axis(axis) == 0 and (x.text in self.program.inputs or (x.rank or 0) > 3)
        return self.let(f"{x.text}.shape[{x.axis(axis)}]", "batch_size" if is_batch else "size")

    def number(self, x: Value) -> Number:
        if x.numbers is not None:
            return x.numbers.flat[0]
        return self.let(f"{'bool' if x.dtype.is_bool else 'int'}({x})")

    def numbers(self, x: Value, count: int | None = None) -> list[Number]:
        """The elements of a short integer tensor. `count` says how many, if its shape does not."""
        if x.numbers is not None or x.constant is not None:
            return x.fixed_list if x.numbers is None else list(x.numbers.flat)
        count = count if x.count is None else x.count
        if count is None:
            raise Unsupported("has an input of unknown rank")
        flat = f"{x}" if x.rank == 1 else f"{x}.flatten()"
        return [self.let(f"int({flat}[{place}])") for place in range(count)]

    def shape(self, x: Value) -> str:
        """A list of sizes, from the vector that holds them."""
        return literal(self.numbers(x)) if x.numbers is not None else f"{x}.tolist()"

    def is_only_reader(self, tensor: Tensor) -> bool:
        readers = [op for op in tensor.consumers() if self.demand.runs(op)]
        used = [op for op in readers if op.type not in ("Shape", "ShapeN")]
        return len(used) == 1 and tensor not in self._outputs

    def maker(self, tensor: Tensor, *types: str) -> Operation | None:
        """The op behind a tensor, past any Identity, if it is of one of these types."""
        while tensor not in self._given and tensor.op.definition.type == "Identity":
            tensor = tensor.op.inputs[0]
        op = array_behind(tensor.op) or tensor.op
        return op if tensor not in self._given and op.definition.type in types else None


def translate(
    inputs: Sequence[tuple[str, Tensor]],
    outputs: Sequence[Tensor],
    weights: Mapping[Tensor, Weight],
    fixed: Mapping[Tensor, np.ndarray],
    checks: bool = False,
) -> Translator:
    """`fixed` holds values for placeholders. With `checks`, assertions are kept."""
    first = Translator(inputs, outputs, weights, fixed, checks, set())
    idle = first.writes.idle()
    return Translator(inputs, outputs, weights, fixed, checks, idle) if idle else first


def filled(shape: str, number: str, dtype: DType) -> str:
    if name := _FILLERS.get(number):
        return f"torch.{name}({shape}, {made(dtype)})"
    return f"torch.full({shape}, {number}, {made(dtype)})"


_FILLERS = dict.fromkeys(("0", "0.0", "False"), "zeros") | dict.fromkeys(
    ("1", "1.0", "True"), "ones"
)
_NEVER_FOLDED = {"Fill", "Identity", "IdentityN", "PlaceholderWithDefault"}
_NEUTRAL: dict[str, list[tuple[int, int]]] = {
    "{} + {}": [(0, 0), (0, 1)],
    "{} - {}": [(0, 1)],
    "{} * {}": [(1, 0), (1, 1)],
    "{} // {}": [(1, 1)],
    "{} and {}": [(True, 0), (True, 1)],
    "{} or {}": [(False, 0), (False, 1)],
}
