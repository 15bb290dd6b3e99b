"""Variables that the model assigns to as it runs, such as moving averages and carried states."""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING

from evergraph.export.program import Statement
from evergraph.export.values import Unsupported, Value
from evergraph.graph import Operation, Tensor

if TYPE_CHECKING:
    from evergraph.export.translation import Translator


def variable_behind(tensor: Tensor) -> Tensor:
    while tensor.dtype.is_ref and tensor.op.inputs:
        tensor = tensor.op.inputs[0]
    return tensor


def written_by(op: Operation) -> set[Tensor]:
    if not op.definition.takes_refs:
        return set()
    pairs = zip(op.definition.input_arguments(op.attrs), op.inputs)
    return {variable_behind(tensor) for argument, tensor in pairs if argument.is_ref}


def _owners(op: Operation) -> list[Operation]:
    owner = op.block and op.block.owner
    return [owner, *_owners(owner)] if owner else []


def _followed_by(op: Operation) -> list[Operation]:
    """The op, and what must have run before its branch or its turn of a loop began."""
    found = [op]
    for owner in _owners(op):
        found += [owner] if owner.type == "While" else [owner.inputs[0].op, *owner.control_inputs]
    return found


class Writes:
    """As in a Session, an op sees the writes that it depends on, and otherwise the first value."""

    def __init__(
        self, translator: "Translator", needed: Sequence[Operation], idle: Set[Tensor]
    ) -> None:
        self._translator = translator
        self._changed: set[Tensor] = set()
        self._first: dict[Tensor, Value] = {}
        # For each variable, the ops that write it or come after a write.
        self._later: dict[Tensor, set[Operation]] = {}
        for op in needed:
            for variable in written_by(op) - idle:
                self._later.setdefault(variable, set()).add(op)
        followers: dict[Operation, list[Operation]] = {}
        for op in needed if self._later else ():
            for source in [each.op for each in op.inputs] + op.control_inputs:
                followers.setdefault(source, []).append(op)
        for later in self._later.values():
            pending = [*later, *(owner for op in later for owner in _owners(op))]
            later.clear()
            while pending:
                if (op := pending.pop()) not in later:
                    later.add(op)
                    pending += followers.get(op, ())

    def idle(self) -> set[Tensor]:
        """The variables whose writes all lie in dead branches, or change nothing."""
        return set(self._later) - self._changed

    def read(self, tensor: Tensor, reader: Operation | None) -> Value | None:
        if (later := self._later.get(tensor)) is None:
            return None
        t = self._translator
        weight, hint = t.values[tensor], tensor.op.name.rpartition("/")[2]
        if not weight.is_weight:
            return None
        if reader is None or not later.isdisjoint(_followed_by(reader)):
            value = t.emit(weight.text, weight, hint=hint)
            t.body.statements[-1].state = weight.text
            return value
        if tensor not in self._first:
            name = t.variable(hint)
            statement = Statement([name], weight.text, tensor.op.name, state=weight.text)
            t.program.body.statements.insert(0, statement)
            self._first[tensor] = replace(weight, text=name)
        return self._first[tensor]

    def write(self, value: Value) -> Value:
        t = self._translator
        self._changed.add(variable := variable_behind(t.op.inputs[0]))
        weight = t.values.get(variable)
        if weight is None or not weight.is_weight or t.program.weights[weight.text].trainable:
            raise Unsupported("assigns to a trainable variable")
        text = f"{value}.detach().clone()"
        t.body.statements.append(Statement([], text, t.op.name, state=weight.text))
        return value
