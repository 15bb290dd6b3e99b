"""Runs a dataset's function, or a queue runner's step, for a group of elements, one step at a time.

A value is a Column if it differs between the elements, and otherwise an array. A step with a rule
makes one call for the whole group. Any other makes one for each element.
"""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

from evergraph.base import errors, settings
from evergraph.graph import Operation
from evergraph.ops.context import Context
from evergraph.ops.datasets.calls import draws, streams_of_seeded
from evergraph.ops.datasets.columns import LARGEST_ELEMENT_BYTES, Column, as_column
from evergraph.ops.values import from_numpy, to_numpy
from evergraph.runtime.array_kernels import REFUSALS, has_usual_types
from evergraph.runtime.executor import Linker, StepFunction
from evergraph.runtime.program import Kind, Program, Step
from evergraph.runtime.transfers import HOST


class Call(NamedTuple):
    op: Operation
    context: Context
    kernel: StepFunction  # The op's own, on arrays of any shape.
    elements: int


class _Rule(NamedTuple):
    # Takes a Call and the op's inputs, and gives its outputs. It raises to decline.
    apply: Callable[..., Any]
    varying: list[int] | None  # The places of the inputs that are Columns, unless any may be.


GROUP_RULES: dict[str, _Rule] = {}
FORMULA = "any formula"
_KINDS = Kind.NOTHING, Kind.CONSTANT, Kind.KERNEL, Kind.IF


def group_rule(*op_types: str, varying: list[int] | None = None) -> Callable[[Any], Any]:
    def register(apply: Callable[..., Any]) -> Any:
        GROUP_RULES.update(dict.fromkeys(op_types, _Rule(apply, varying)))
        return apply

    return register


def _rule_for(step: Step) -> _Rule | None:
    definition = step.op.definition
    if step.kind is not Kind.KERNEL or not has_usual_types(step.op, or_handles=True):
        return None
    return GROUP_RULES.get(definition.type, GROUP_RULES[FORMULA] if definition.formula else None)


def can_run_groups(program: Program) -> bool:
    is_plain = all(s.kind in _KINDS and s.kernel_device == HOST for s in program.all_steps())
    return is_plain and not settings.FIND_NAN.is_on()


def _read_once_in_order(steps: list[Step], outputs: Sequence[int]) -> set[int]:
    """The slots that one step reads, an element at a time if they are large."""
    uses = Counter([*outputs, *(slot for step in steps for slot in step.inputs)])
    readers = (s for s in steps if s.kind is not Kind.IF and not s.op.definition.reads_shapes)
    return {slot for step in readers for slot in step.inputs if uses[slot] == 1}


class _Pending:
    """Large values, made only as the next step reads them, so that it finds each in the cache."""

    def __init__(self, first: Any, rest: Iterator[Any], count: int) -> None:
        self._first, self._rest, self._count = [first], rest, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        return self._first[index]

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain(self._first, self._rest)


class GroupExecutable:
    def __init__(self, executable: Any, linker: Linker) -> None:
        program, linked = executable.linked_steps()
        self._program = program
        self._constants = {
            step.outputs[0]: to_numpy(value)
            for step, value in linked.items()
            if step.kind is Kind.CONSTANT
        }
        live, passed_on = {*program.outputs}, _read_once_in_order(list(linked), program.outputs)
        self._steps: list[tuple[Step, Callable[..., Sequence[Any]], set[int]]] = []
        for step in reversed([each for each in linked if each.kind is not Kind.CONSTANT]):
            known = [self._constants.get(slot) for slot in step.inputs]
            work: Callable[..., Sequence[Any]] = (
                _Branch(step, linker)
                if step.kind is Kind.IF
                else _Kernel(step, program, linker, linked[step], known, passed_on)
            )
            self._steps.append((step, work, {*step.inputs, *step.outputs} - live))
            live.update(step.inputs)
        self._steps.reverse()
        inner = [each for step in linked for each in step.with_inner_steps()]
        self._streams = streams_of_seeded((step.op for step in inner), linker.context)
        self.has_all_rules = all(_rule_for(step) for step in inner if step.kind is Kind.KERNEL)

    def __call__(self, count: int, inputs: Sequence[Any], sizes: list[int]) -> list[Any]:
        """Adds to `sizes` the bytes that each value takes for one element.

        If it fails, seeded ops have drawn nothing.
        """
        places = [stream.place for stream in self._streams]
        try:
            return self._run(count, inputs, sizes)
        except BaseException:
            for stream, place in zip(self._streams, places):
                stream.undo(place)
            raise

    def _run(self, count: int, inputs: Sequence[Any], sizes: list[int]) -> list[Any]:
        slots = self._constants | dict(zip(self._program.inputs, inputs))
        for step, work, last_uses in self._steps:
            results = work(count, [slots[slot] for slot in step.inputs], sizes)
            slots.update(zip(step.outputs, results))
            sizes += [each.bytes_each() for each in results if type(each) is Column]
            for slot in last_uses:
                slots.pop(slot, None)
        return [slots[slot] if slot else None for slot in self._program.outputs]


class _Kernel:
    """Also for a compiled region, which has no rule."""

    def __init__(
        self,
        step: Step,
        program: Program,
        linker: Linker,
        ordinary: StepFunction,
        known: list[Any],
        passed_on: set[int],
    ) -> None:
        self._op, self._context, self._rule = step.op, linker.context, _rule_for(step)
        self._has_one = not step.programs and step.op.definition.has_one_output
        self._draws = any(draws(each.op) for each in step.with_inner_steps())
        self._may_wait = passed_on.issuperset(step.outputs) and not self._draws
        types = [program.tensors[slot].dtype for slot in step.inputs]

        def converting(*arrays: Any) -> Any:
            results = ordinary(*map(from_numpy, arrays, types))
            return to_numpy(results) if self._has_one else list(map(to_numpy, results))

        self._for_one, self._for_any = (
            not step.programs and linker.on_arrays(step, given, ordinary) or converting
            for given in (known, [None] * len(known))
        )

    def _listed(self, results: Any) -> list[Any]:
        return [results] if self._has_one else list(results)

    def _suits_rule(self, inputs: list[Any], varying: list[int]) -> bool:
        """Joining large values would cost more than the calls that it saves. No text is copied."""
        if not self._rule or self._rule.varying not in (None, varying):
            return False
        sizes = (getattr(inputs[place].first(), "nbytes", 0) for place in varying)
        return self._op.definition.reads_shapes or max(sizes, default=0) <= LARGEST_ELEMENT_BYTES

    def __call__(self, count: int, inputs: list[Any], sizes: list[int]) -> Sequence[Any]:
        varying = [place for place, each in enumerate(inputs) if type(each) is Column]
        if not (varying or self._draws):
            return self._listed(self._for_one(*inputs))
        if self._rule and self._suits_rule(inputs, varying):
            with contextlib.suppress(*REFUSALS, RuntimeError, errors.OpError):
                call = Call(self._op, self._context, self._for_any, count)
                return self._listed(self._rule.apply(call, *inputs))
        operands = [x.items() if type(x) is Column else itertools.repeat(x, count) for x in inputs]
        calls = zip(*operands) if operands else [()] * count
        results = itertools.starmap(self._for_one, calls)
        if not self._has_one:
            return list(map(Column, zip(*results)))
        first = next(results)
        if self._may_wait and Column([first]).bytes_each() > LARGEST_ELEMENT_BYTES:
            return [Column(cast(Any, _Pending(first, results, count)))]
        return [Column([first, *results])]


class _Branch:
    """Each branch runs for the elements that take it."""

    def __init__(self, step: Step, linker: Linker) -> None:
        self._branches = [GroupExecutable(linker.block(each), linker) for each in step.programs]

    def __call__(self, count: int, inputs: list[Any], sizes: list[int]) -> Sequence[Any]:
        holds, captured = as_column(inputs[0], count).stacked().reshape(count) != 0, inputs[1:]
        parts = []
        for branch, chosen in zip(self._branches, (holds.tolist(), (~holds).tolist())):
            if not (share := sum(chosen)):
                continue
            if share < count:
                captured = [x.where(chosen) if type(x) is Column else x for x in inputs[1:]]
            results = branch(share, captured, sizes)
            if any(each is None for each in results):
                raise ValueError("A result that the branch taken does not have.")
            if share == count:
                return results
            parts.append([iter(as_column(each, share).items()) for each in results])
        return [
            Column([next(then if taken else otherwise) for taken in holds.tolist()])
            for then, otherwise in zip(*parts)
        ]
