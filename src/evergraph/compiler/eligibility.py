"""Decides which steps of a program go to the compiler, and which values it is compiled for."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from evergraph.base import dtypes
from evergraph.compiler import explanations
from evergraph.compiler.lowering import ROW_UPDATES, accepts, moving_operands
from evergraph.compiler.signatures import LARGEST_SIZES
from evergraph.compiler.size_values import can_work_out
from evergraph.graph import Effect, Tensor
from evergraph.ops.state.updates import SPARSE_RULES
from evergraph.runtime.program import UNUSED, Kind, Program, Step

_LARGEST_BUNDLE = 8
_COUNTING = {"Shape", "Size", "StridedSlice"}
_CUTTING = {"Slice", "StridedSlice"}
_LIST_READS = {"TensorListGetItem", "TensorListPopBack"}


class Restrictions(NamedTuple):
    # A loop's body sees its lists grow, so lists stay out of the regions of blocks.
    in_block: bool = False
    fewest_steps: int = 1  # Of those that do real work, for a region to be worth making.
    only_fixed_shapes: bool = False
    excluded: frozenset[Step] = frozenset()
    # Slots that are computed outside any region, which is then compiled for their values.
    pinned: frozenset[int] = frozenset()
    given: frozenset[int] = frozenset()  # The program's inputs whose values are known.
    # If so, only small integers that follow from shapes are worked out while tracing.
    sizes_vary: bool = False
    has_waited: bool = False  # Whether these steps were once part of a region that was due.


def is_small_integer(tensor: Tensor) -> bool:
    count = tensor.shape.num_elements()
    is_small = not tensor.shape if count is None else count <= LARGEST_SIZES
    return is_small and tensor.dtype.kind in "ib"


def touches_lists(step: Step, program: Program) -> bool:
    return any(tensor.dtype is dtypes.variant for tensor in program.tensors_of(step))


def _type(step: Step) -> str:
    return step.op.definition.type


def _is_pure(step: Step) -> bool:
    has_effect = step.op.definition.effect is not Effect.NONE
    return step.kind is Kind.KERNEL and bool(step.inputs) and not has_effect


class Eligibility:
    def __init__(self, program: Program, restrictions: Restrictions) -> None:
        self._program, self._restrictions = program, restrictions
        self.pinned = set(restrictions.pinned)
        self.static = self.pinned | restrictions.given  # What follows from shapes and those.
        self._constant: set[int] = set()
        self.native: set[Step] = set()
        self._unsettled: set[int] = set()  # Slots that vary with real numbers or with chance.
        for step in program.steps:
            if self._is_allowed(step):
                self._consider(step)
            self._classify_outputs(step)
        self.native -= {step for step in self.native if not self.pinned.isdisjoint(step.outputs)}
        if not any(step.kind is Kind.WHILE for step in self.native):
            self.native -= {step for step in self.native if touches_lists(step, program)}
        self.bundles = list(self._summed_updates())

    def by_value(self) -> set[int]:
        """The slots whose values a region is compiled for, if it takes them as inputs."""
        wanted = set(self.pinned)
        for step in reversed(self._program.steps):
            wanted.update(slot for slot, _ in _compile_time_operands(step))
            if step.programs or not wanted.isdisjoint(step.outputs) and self._folds(step):
                wanted.update(step.inputs)
        tensors = self._program.tensors
        return {
            slot
            for slot in self.static & tensors.keys()
            if tensors[slot].dtype.kind in "ib"
            and (slot in wanted or is_small_integer(tensors[slot]))
        }

    def _is_allowed(self, step: Step) -> bool:
        restrictions = self._restrictions
        if step in restrictions.excluded or (
            restrictions.in_block and touches_lists(step, self._program)
        ):
            return False
        return not restrictions.only_fixed_shapes or self._program.has_fixed_shapes(step)

    def _consider(self, step: Step) -> None:
        if self._folds(step):
            self.native.add(step)
            return
        operands = _compile_time_operands(step)
        needs_only_those = _is_pure(step) and len(operands) == len(step.inputs)
        if not (_is_supported(step, self._program) or needs_only_those):
            explanations.record([step], _why_unsupported(step, self._program))
            return
        wanted = {slot: name for slot, name in operands if slot not in self.static}
        # An index that differs with every turn of a loop, or by chance, is better left to the run.
        if self._restrictions.in_block or not all(map(self._is_settled, wanted)):
            wanted = {s: name for s, name in wanted.items() if name not in moving_operands(step.op)}
        if all(self._is_settled(slot) or self._is_size(step, slot) for slot in wanted):
            self.pinned.update(wanted)
            self.static.update(wanted)
            self.native.add(step)
        else:
            explanations.record([step], f"its `{'`, `'.join(wanted.values())}` depends on the data")

    def _is_size(self, step: Step, slot: int) -> bool:
        """Whether the slot can be a symbol, so that it may differ with every run."""
        tensor = self._program.tensors[slot]
        is_size = tensor.dtype.is_integer and is_small_integer(tensor)
        return is_size and not step.programs and _type(step) not in _CUTTING

    def _classify_outputs(self, step: Step) -> None:
        if step.kind is Kind.CONSTANT or _is_pure(step) and self._constant.issuperset(step.inputs):
            self._constant.update(step.outputs)
        if step.kind is Kind.CONSTANT or step.op.definition.reads_shapes or self._folds(step):
            self.static.update(step.outputs)
        elif _type(step) in _LIST_READS:
            pass  # A loop's gradient reads the shapes and indices that the loop saved.
        elif (
            step.kind is Kind.KERNEL
            and step.op.definition.effect is not Effect.NONE
            or not all(map(self._is_settled, step.inputs))
        ):
            self._unsettled.update(step.outputs)

    def _folds(self, step: Step) -> bool:
        if not (_is_pure(step) and self.static.issuperset(step.inputs)):
            return False
        if self._restrictions.sizes_vary and not self._constant.issuperset(step.inputs):
            is_small = all(map(is_small_integer, step.op.outputs)) and can_work_out(step.op)
            if not (is_small or _type(step) in ("Range", "BroadcastGradientArgs", "DynamicStitch")):
                return False
        return all(tensor.dtype.kind != "o" for tensor in self._program.tensors_of(step))

    def _is_settled(self, slot: int) -> bool:
        """Whether the slot is likely to hold only a few different values."""
        tensor = self._program.tensors.get(slot)
        is_discrete = tensor is not None and tensor.dtype.kind in "ib"
        return slot in self.static or (is_discrete and slot not in self._unsettled)

    def _summed_updates(self) -> Iterator[list[Step]]:
        """Unique, a segment sum and a sparse update, which compile only when they stay together.

        Native code pads the distinct indices to a fixed length, and no other step may see that.
        """
        users: dict[int, list[Step]] = defaultdict(list)
        for step in self._program.steps:
            for slot in step.inputs:
                users[slot].append(step)
        loose = {step for step in self.native if _type(step) in ("Unique", *SPARSE_RULES)}
        for first in [step for step in self._program.steps if _type(step) == "Unique"]:
            bundle, made = [first], set[int]()
            for member in bundle:
                if member.kind is not Kind.WRITE and len(bundle) < _LARGEST_BUNDLE:
                    made.update(member.outputs)
                    bundle += {user for slot in member.outputs for user in users[slot]} - {*bundle}
            is_closed = len(bundle) < _LARGEST_BUNDLE and made.isdisjoint(self._program.outputs)
            types = sorted(_type(member) for member in bundle if _type(member) not in _COUNTING)
            is_update = types[0] in SPARSE_RULES and types[1:] == ["Unique", "UnsortedSegmentSum"]
            if is_closed and is_update and self.native.issuperset(bundle):
                loose -= set(bundle)
                yield bundle
        self.native -= loose


def _is_supported(step: Step, program: Program) -> bool:
    if step.kind in (Kind.NOTHING, Kind.CONSTANT):
        return True
    if step.waits or step.kind is Kind.START:
        return False
    if _type(step) in ROW_UPDATES and step.outputs != [UNUSED]:
        return False
    return accepts(step, program) and has_supported_blocks(step)


def _why_unsupported(step: Step, program: Program) -> str:
    if step.waits or step.kind in (Kind.START, Kind.JOIN):
        return "it waits, or runs the program's Python"
    for block in step.programs:
        if inner := next((each for each in block.steps if not _can_be_inlined(each, block)), None):
            return f"it holds {inner.op.type}"
    if odd := {t.dtype.base_dtype.name for t in program.tensors_of(step) if t.dtype.kind in "sco"}:
        return f"it works on {' and '.join(sorted(odd))} values"
    return "the compiler has no rule for it"


def has_supported_blocks(step: Step) -> bool:
    return all(_can_be_inlined(each, block) for block in step.programs for each in block.steps)


def _can_be_inlined(step: Step, block: Program) -> bool:
    if _type(step) in ROW_UPDATES or _type(step) == "Unique":
        return False
    # Integer arithmetic of any kind is tried, since it may well fold.
    may_fold = _is_pure(step) and all(tensor.dtype.kind in "ib" for tensor in step.op.inputs)
    return may_fold or _is_supported(step, block)


def _compile_time_operands(step: Step) -> list[tuple[int, str]]:
    """The slots that tracing needs the values of, with their arguments' names."""
    if step.kind is Kind.IF:
        return [(step.inputs[0], "cond")]
    if step.programs or not step.inputs:
        return []
    arguments = step.op.definition.input_arguments(step.op.attrs)[-len(step.inputs) :]
    return [(slot, each.name) for slot, each in zip(step.inputs, arguments) if each.as_python]
