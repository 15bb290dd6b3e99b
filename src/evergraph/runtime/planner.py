"""Turns fetches and feeds into a Program, in which every read of a variable is a step.

An op sees the writes that it depends on and no others. So each op knows the set of *events*
(writes, and waits for other threads) among its ancestors, as a bit mask, and ops share a read of a
variable only if they agree on the events that bear on it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from evergraph.base import errors
from evergraph.graph import Block, Effect, Function, Operation, Tensor
from evergraph.graph.blocks import encloses
from evergraph.graph.ordering import inputs_first
from evergraph.runtime.program import UNUSED, Kind, Program, Step
from evergraph.runtime.pruning import Demand
from evergraph.runtime.scheduling import schedule

_ORDER_ONLY = {"NoOp", "VariableV2", "BlockParameter"}
_INSPECTING = {"IsVariableInitialized"}
# These pick rows under the variable's lock, so that a concurrent update need not copy the table.
_GATHERING = {"GatherV2", "Gather"}


def plan(
    fetches: Sequence[Tensor], targets: Sequence[Operation], feeds: Sequence[Tensor]
) -> Program:
    """The program takes one value a feed, and gives one a fetch."""
    demand = Demand(fetches, targets, set(feeds))
    return _BlockPlanner(demand, None, {}).program(feeds, fetches)


def plan_function(function: Function) -> Program:
    """Its stateful ops run whether or not a result needs them, and it sees variables change."""
    inputs = function.parameters + function.captured
    fed = [tensor for tensor in inputs if not _is_local_variable(tensor)]
    demand = Demand(function.results, list(filter(_acts, function.ops)), set(fed))
    program = _BlockPlanner(demand, function, {}).program(fed, function.results)
    slots = dict(zip(fed, program.inputs))
    program.inputs = [slots.get(tensor, UNUSED) for tensor in inputs]
    return program


def _is_local_variable(tensor: Tensor) -> bool:
    variable = variable_behind(tensor)
    return variable is not None and "/job:" not in variable.device


def _only_captured_variables(op: Operation) -> list[Tensor]:
    """A function reads its variables when it is called, so they need no value before that."""
    functions = (each for each in op.attrs.values() if isinstance(each, Function))
    captured = [x for function in functions for x in function.captured if _is_local_variable(x)]
    return [x for x in captured if captured.count(x) == op.inputs.count(x)]


def _acts(op: Operation) -> bool:
    if op.blocks:
        return any(_acts(inner) for block in op.blocks for inner in block.ops)
    gives_only_values = op.outputs and not op.definition.takes_refs and "token" not in op.attrs
    return op.definition.effect is not Effect.NONE and not gives_only_values


def constant_of(op: Operation) -> np.ndarray:
    """A Const's value; or the answer of an IsVariableInitialized in a run that initializes."""
    return op.attrs["value"] if op.type == "Const" else np.array(False)


def variable_behind(tensor: Tensor, fed: object = ()) -> Operation | None:
    """The variable that the tensor refers to, if it is a reference and not a value."""
    while tensor not in fed:  # type: ignore[operator]
        op = tensor.op
        if op.definition.type == "VariableV2":
            return op
        if not (tensor.dtype.is_ref or op.attrs.get("_alias")):
            break
        tensor = op.inputs[0]
    return None


def _cycle_error(names: list[str]) -> Exception:
    cycle = " needs ".join(names)
    return errors.InvalidArgumentError.of(f"Moved edges have made a cycle: {cycle}.")


class _BlockPlanner:
    def __init__(
        self, demand: Demand, block: Block | None, variables: dict[Tensor, Operation | None]
    ) -> None:
        self.demand, self.block, self._variables = demand, block, variables
        self.slots: dict[Tensor, int] = {}
        self.tensors: dict[int, Tensor] = {}
        self.slot_count = UNUSED + 1
        self.steps: list[Step] = []
        self.step_of: dict[Operation, Step] = {}
        self.captures: list[Tensor] = []
        self.outer_ops: dict[Operation, None] = {}

        self.events: list[Step] = []
        self.history: dict[Step, int] = {}  # The events among a step's ancestors and itself.
        self.wait_events = 0
        self.write_events: dict[Operation, int] = defaultdict(int)
        self.reads: dict[tuple[Operation, int], Step] = {}
        self.children = {op: self._plan_blocks(op) for op in demand.ops[block] if op.blocks}

    def program(self, parameters: Sequence[Tensor], results: Sequence[Tensor | None]) -> Program:
        """Its inputs are the parameters and then `self.captures`. A result of None is dead."""
        inputs = [self._define(tensor) for tensor in parameters]
        for op in inputs_first(self.demand.ops[self.block], self._dependencies, _cycle_error):
            self._add(op)
        outputs = [UNUSED if tensor is None else self._result(tensor) for tensor in results]
        self._let_offers_overlap()
        inputs += [self.slots[tensor] for tensor in self.captures]
        program = Program(self.steps, inputs, outputs, self.slot_count, self.tensors)
        schedule(program, self._writes_unseen())
        return program

    def _new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def _define(self, tensor: Tensor) -> int:
        self.slots[tensor] = self._new_slot()
        self.tensors[self.slots[tensor]] = tensor
        return self.slots[tensor]

    def _variable(self, tensor: Tensor) -> Operation | None:
        if tensor not in self._variables:
            self._variables[tensor] = variable_behind(tensor, self.demand.fed)
        return self._variables[tensor]

    def _plan_blocks(
        self, op: Operation
    ) -> tuple[tuple[Program, ...], list[Tensor], list[Operation]]:
        """An If's or While's programs, the tensors to give them, and the outer ops they follow."""
        used = self.demand.used_outputs(op)
        planners = [_BlockPlanner(self.demand, block, self._variables) for block in op.blocks]
        programs = []
        for block, planner in zip(op.blocks, planners):
            if op.type == "If":
                leaks = [t if encloses(block, t.op.block) else None for t in self.demand.leaks[op]]
                programs.append(planner.program([], [block.results[i] for i in used] + leaks))
            else:
                results = (
                    block.results if block is op.blocks[0] else [block.results[i] for i in used]
                )
                programs.append(planner.program([block.parameters[i] for i in used], results))
        captures = list(dict.fromkeys(t for planner in planners for t in planner.captures))
        for planner, program in zip(planners, programs):
            parameters = program.inputs[: len(program.inputs) - len(planner.captures)]
            program.inputs = parameters + [planner.slots.get(t, UNUSED) for t in captures]
        operands = op.inputs[:1] if op.type == "If" else [op.inputs[i] for i in used]
        outer_ops = [other for planner in planners for other in planner.outer_ops]
        return tuple(programs), operands + captures, outer_ops

    def _here(self, op: Operation) -> Operation | None:
        """The op of this block that is or contains `op`; None for one outside."""
        while op.block is not self.block:
            if op.block is None or op.block.owner is None:
                return None
            op = op.block.owner
        return op

    def _operands(self, op: Operation) -> list[Tensor]:
        return self.children[op][1] if op.blocks else op.inputs

    def _dependencies(self, op: Operation) -> Iterator[Operation]:
        producers = [t.op for t in self._operands(op) if t not in self.demand.fed]
        followed = [*op.control_inputs, *filter(self.demand.runs, op.attrs.get("_if_running", ()))]
        for other in (*producers, *followed, *(self.children[op][2] if op.blocks else ())):
            local = self._here(other)
            if local is None:
                self.outer_ops[other] = None
            elif local is not op or not op.blocks:
                yield local

    def _add(self, op: Operation) -> None:
        after = [self.step_of[each] for each in self._dependencies(op) if each in self.step_of]
        history = 0
        for earlier in after:
            history |= self.history[earlier]
        step = self._step_for(op, history)
        step.after = after
        self.step_of[op] = step
        self._append(step, history)

    def _step_for(self, op: Operation, history: int) -> Step:
        if op.definition.type in _ORDER_ONLY or (
            op.attrs.get("_alias") and self._variable(op.outputs[0])
        ):
            return Step(Kind.NOTHING, op)
        operands = self._operands(op)
        step = Step(Kind.KERNEL, op, waits=op.definition.effect in (Effect.WAITS, Effect.OFFERS))
        results = op.outputs
        if op.blocks:
            results = [op.outputs[i] for i in self.demand.used_outputs(op)] + list(
                self.demand.leaks[op]
            )
            self._summarize_blocks(step)
        elif op.type == "Const" or self.demand.runs(op.attrs.get("_unless_running")):
            step.kind, step.value, operands = Kind.CONSTANT, constant_of(op), []
        elif op.definition.takes_refs:
            count = sum(each.is_ref for each in op.definition.inputs)
            step.variables = [v for t in operands[:count] if (v := variable_behind(t))]
            operands = operands[count:]
            step.kind = Kind.INSPECT if op.type in _INSPECTING else Kind.WRITE
            step.written = step.variables if step.kind is Kind.WRITE else []
        elif op.type in _GATHERING and (table := self._variable(operands[0])):
            step.kind, step.variables, operands = Kind.INSPECT, [table], operands[1:]
        unread = _only_captured_variables(op)
        step.inputs = [
            self._stand_in(tensor) if tensor in unread else self._value(tensor, history)
            for tensor in operands
        ]
        step.outputs = [
            self._define(t) if t in self.demand.tensors and not self._variable(t) else UNUSED
            for t in results
        ]
        return step

    def _stand_in(self, variable: Tensor) -> int:
        slot, value = self._new_slot(), np.zeros(0, variable.dtype.as_numpy_dtype)
        self.tensors[slot] = variable
        self._append(Step(Kind.CONSTANT, variable.op, [], [slot], value=value), 0)
        return slot

    def _summarize_blocks(self, step: Step) -> None:
        step.kind = Kind.IF if step.op.type == "If" else Kind.WHILE
        step.programs = self.children[step.op][0]
        inner = [each for program in step.programs for each in program.steps]
        step.variables = list(dict.fromkeys(v for each in inner for v in each.variables))
        step.written = list(dict.fromkeys(v for each in inner for v in each.written))
        step.waits = any(each.waits for each in inner)

    def _append(self, step: Step, history: int) -> None:
        if step.written or step.waits:
            event = 1 << len(self.events)
            self.events.append(step)
            history |= event
            self.wait_events |= event * step.waits
            for variable in step.written:
                self.write_events[variable] |= event
            if step.kind is Kind.WRITE and step.op.outputs and step.op.outputs[0].dtype.is_ref:
                self.reads[self._read_key(step.written[0], history)] = step
        self.history[step] = history
        self.steps.append(step)

    def _read_key(self, variable: Operation, history: int) -> tuple[Operation, int]:
        return variable, history & (self.wait_events | self.write_events[variable])

    def _value(self, tensor: Tensor, history: int) -> int:
        """The slot in which a step with that history finds the tensor."""
        if tensor in self.slots:
            return self.slots[tensor]
        variable = self._variable(tensor)
        if variable is None:
            self.captures.append(tensor)
            return self._define(tensor)
        key = self._read_key(variable, history)
        if key not in self.reads:
            after = list(self._latest(key[1]))
            self.reads[key] = Step(Kind.READ, variable, [], [UNUSED], [variable], after=after)
            self._append(self.reads[key], key[1])
        outputs = self.reads[key].outputs
        if outputs[0] == UNUSED:
            outputs[0] = self._new_slot()
            self.tensors[outputs[0]] = variable.outputs[0]
        return outputs[0]

    def _latest(self, events: int) -> Iterator[Step]:
        """Those of the events that none of the others follows."""
        while events:
            step = self.events[events.bit_length() - 1]
            events &= ~self.history[step]
            yield step

    def _result(self, tensor: Tensor) -> int:
        producer = self._here(tensor.op)
        if producer is None:
            self.outer_ops[tensor.op] = None
        if self.block is None and tensor.op.definition.type == "VariableV2":
            return self._value(tensor, (1 << len(self.events)) - 1)
        return self._value(
            tensor, self.history[self.step_of[producer]] if producer in self.step_of else 0
        )

    def _let_offers_overlap(self) -> None:
        """An enqueue runs beside any unordered wait of the same run, since either may block."""
        takers = [s for s in self.events if s.waits and s.op.definition.effect is not Effect.OFFERS]
        for index, step in enumerate(self.events):
            if step.op.definition.effect is not Effect.OFFERS:
                continue
            event = 1 << index
            if any(
                not self.history[t] & event and self.history[t] & ~self.history[step]
                for t in takers
            ):
                start = Step(Kind.START, step.op, step.inputs, [self._new_slot()], after=step.after)
                step.kind, step.inputs, step.after = Kind.JOIN, list(start.outputs), []
                self.history[start] = self.history[step] & ~event
                self.steps.append(start)

    def _writes_unseen(self) -> Iterator[tuple[Step, Step]]:
        """Pairs of a step that looks at a variable and a write to it that the step must not see."""
        for step in self.steps:
            for variable in step.variables if step.kind is not Kind.WRITE else ():
                unseen = self.write_events[variable] & ~self.history[step]
                while unseen and variable not in step.written:
                    first = unseen & -unseen
                    unseen ^= first
                    yield step, self.events[first.bit_length() - 1]
