"""Moves reads of variables out of branches and loops, so that a value crosses the network once."""

from evergraph.graph import Operation
from evergraph.runtime.program import UNUSED, Kind, Program, Step


def hoist_reads(program: Program, chosen: list[Step]) -> list[Step]:
    """Changes the program and the chosen If and While steps in place. Gives the new reads."""
    chosen = [step for step in chosen if not step.waits]
    if not chosen:
        return []
    waits = _latest_waits(program)
    program.tensors = dict(program.tensors)
    added: dict[Step, list[Step]] = {}
    for step in chosen:
        added[step] = []
        for variable in _only_read(step):
            slot = program.slot_count
            program.slot_count += 1
            program.tensors[slot] = variable.outputs[0]
            read = Step(Kind.READ, variable, [], [slot], [variable], after=list(waits[step]))
            added[step].append(read)
            step.inputs.append(slot)
            for block in step.programs:
                _take_as_input(block, variable)
        inner = (each for block in step.programs for each in block.steps)
        step.variables = list(dict.fromkeys(v for each in inner for v in each.variables))
    program.steps = [each for step in program.steps for each in (*added.get(step, ()), step)]
    return [read for reads in added.values() for read in reads]


def _only_read(step: Step) -> list[Operation]:
    reads = (each.op for block in step.programs for each in block.steps if each.kind is Kind.READ)
    return [variable for variable in dict.fromkeys(reads) if variable not in step.written]


def _take_as_input(block: Program, variable: Operation) -> None:
    reads = [step for step in block.steps if step.kind is Kind.READ and step.op is variable]
    slots = {step.outputs[0] for step in reads}
    slot = min(slots, default=UNUSED)
    for step in reads:
        step.kind, step.outputs, step.variables = Kind.NOTHING, [], []
    if len(slots) > 1:
        for step in block.steps:
            step.inputs = [slot if each in slots else each for each in step.inputs]
        block.outputs = [slot if each in slots else each for each in block.outputs]
    block.inputs.append(slot)


def _latest_waits(program: Program) -> dict[Step, frozenset[Step]]:
    """For each step, the nearest of its ancestors that wait: a read must not pass those."""
    found: dict[Step, frozenset[Step]] = {}
    for step, earlier in program.predecessors().items():
        parts = ({each} if each.waits else found[each] for each in earlier if each in found)
        found[step] = frozenset().union(*parts)
    return found
