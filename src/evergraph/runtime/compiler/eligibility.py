"""Decides which steps of a program go to the compiler, and which values it is compiled for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from evergraph.base import dtypes
from evergraph.graph import Effect, Tensor
from evergraph.ops.state.updates import SPARSE_RULES
from evergraph.runtime.compiler.lowering import ROW_UPDATES, SHAPE_QUERIES, accepts
from evergraph.runtime.program import UNUSED, Kind, Program, Step

_LARGEST_PINNED = 8


class Restrictions(NamedTuple):
    # A loop's body sees its lists grow, so lists stay out of the regions of blocks.
    in_block: bool = False
    fewest_steps: int = 1  # Of those that do real work, for a region to be worth making.
    excluded: frozenset[Step] = frozenset()
    # Slots that are computed outside any region, which is then compiled for their values.
    pinned: frozenset[int] = frozenset()


def is_small_integer(tensor: Tensor) -> bool:
    count = tensor.shape.num_elements()
    return tensor.dtype.kind in "ib" and (
        tensor.shape.rank is None if count is None else count <= _LARGEST_PINNED
    )


def _is_pure(step: Step) -> bool:
    return (
        step.kind is Kind.KERNEL and step.op.definition.effect is Effect.NONE and bool(step.inputs)
    )


class Eligibility:
    def __init__(self, program: Program, restrictions: Restrictions) -> None:
        self._program, self._restrictions = program, restrictions
        self._producer = {
            slot: step for step in program.steps for slot in step.outputs if slot != UNUSED
        }
        self.pinned = set(restrictions.pinned)
        self.static = set(self.pinned)  # Slots whose values follow from shapes and pinned slots.
        self.native: set[Step] = set()
        self._unsettled: set[int] = set()  # Slots that vary with real numbers or with chance.
        for step in program.steps:
            self._consider(step)
        self.native -= {self._producer[slot] for slot in self.pinned if slot in self._producer}
        if not any(step.kind is Kind.WHILE for step in self.native):
            self.native -= {step for step in self.native if self._touches_lists(step)}
        self.bundles = list(self._summed_updates())

    def _touches_lists(self, step: Step) -> bool:
        tensors = self._program.tensors
        return any(
            slot in tensors and tensors[slot].dtype is dtypes.variant
            for slot in (*step.inputs, *step.outputs)
        )

    def _consider(self, step: Step) -> None:
        if (
            step.kind is Kind.CONSTANT
            or step.op.definition.type in SHAPE_QUERIES
            or self._folds(step)
        ):
            self.static.update(step.outputs)
        elif (
            step.kind is Kind.KERNEL
            and step.op.definition.effect is not Effect.NONE
            or not all(map(self._is_settled, step.inputs))
        ):
            self._unsettled.update(step.outputs)
        if (
            step in self._restrictions.excluded
            or self._restrictions.in_block
            and self._touches_lists(step)
        ):
            return
        if not (self._folds(step) or _is_supported(step, self._program)):
            return
        wanted = [slot for slot in _compile_time_operands(step) if slot not in self.static]
        if all(
            self._is_settled(slot) and is_small_integer(self._program.tensors[slot])
            for slot in wanted
        ):
            self.pinned.update(wanted)
            self.static.update(wanted)
            self.native.add(step)

    def _folds(self, step: Step) -> bool:
        return (
            _is_pure(step)
            and self.static.issuperset(step.inputs)
            and not self._touches_lists(step)
            and all(tensor.dtype.kind != "o" for tensor in step.op.outputs)
        )

    def _is_settled(self, slot: int) -> bool:
        tensor = self._program.tensors.get(slot)
        return (
            slot in self.static
            or tensor is not None
            and tensor.dtype.kind in "ib"
            and slot not in self._unsettled
        )

    def _summed_updates(self) -> Iterator[list[Step]]:
        """Unique, a segment sum and a sparse update, which compile only when they stay together.

        Native code pads the distinct indices to a fixed length, and no other step may see that.
        """
        users: dict[int, list[Step | None]] = defaultdict(list)
        for step in self._program.steps:
            for slot in step.inputs:
                users[slot].append(step)
        for slot in self._program.outputs:
            users[slot].append(None)
        together: set[Step] = set()
        for first in [step for step in self._program.steps if step.op.definition.type == "Unique"]:
            bundle: list[Step | None] = [first]
            for member in bundle:
                if member is not None and member.kind is not Kind.WRITE and len(bundle) < 8:
                    bundle += [
                        user
                        for slot in member.outputs
                        if slot
                        for user in users[slot]
                        if user not in bundle
                    ]
            types = {member and member.op.definition.type for member in bundle} - {
                "Shape",
                "Size",
                "StridedSlice",
            }
            if (
                self.native.issuperset(bundle)
                and len(bundle) < 8
                and types - SPARSE_RULES.keys() == {"Unique", "UnsortedSegmentSum"}
                and len(types) == 3
            ):
                members = [member for member in bundle if member]
                together.update(members)
                yield members
        self.native -= {
            s
            for s in self.native - together
            if s.op.definition.type == "Unique" or s.op.definition.type in SPARSE_RULES
        }


def _is_supported(step: Step, program: Program, in_block: bool = False) -> bool:
    if step.kind in (Kind.NOTHING, Kind.CONSTANT):
        return True
    if step.waits or step.kind in (Kind.START, Kind.JOIN):
        return False
    if (
        step.op.definition.type in ROW_UPDATES
        and (in_block or step.outputs != [UNUSED])
        or in_block
        and step.op.definition.type == "Unique"
    ):
        return False
    if step.programs:
        # Inside a block, shape arithmetic of any kind is tried, since it may well fold.
        return accepts(step, program) and all(
            _is_supported(each, block, True)
            or _is_pure(each)
            and all(t.dtype.kind in "ib" for t in each.op.inputs)
            and each.op.definition.type != "Unique"
            for block in step.programs
            for each in block.steps
        )
    return accepts(step, program)


def _compile_time_operands(step: Step) -> list[int]:
    if step.kind is Kind.IF:
        return step.inputs[:1]
    if step.programs or not step.inputs:
        return []
    arguments = step.op.definition.input_arguments(step.op.attrs)[-len(step.inputs) :]
    return [slot for slot, each in zip(step.inputs, arguments) if each.as_python]
