"""A piece of a program as a message: its ops as a GraphDef, and its steps as a list."""

from collections.abc import Iterator
from typing import Any

from evergraph.base import dtypes, errors
from evergraph.cluster.placement import Assignment, is_work, runs_python
from evergraph.formats import protos
from evergraph.graph import Graph, Operation, Tensor, TensorShape
from evergraph.graphdef import read_ops, write_ops
from evergraph.ops.core.sources import PLACEHOLDER
from evergraph.runtime.planner import constant_of
from evergraph.runtime.program import UNUSED, Kind, Program, Step

_MOST_SLOTS = 1 << 24


def ops_of(program: Program) -> dict[str, Operation]:
    return {op.name: op for step in program.all_steps() for op in (step.op, *step.variables)}


def _with_contents(ops: list[Operation]) -> set[Operation]:
    found = set(ops)
    for op in ops:
        inner = [each for block in op.blocks for each in block.ops if each not in found]
        found.update(inner)
        ops += inner
    return found


def _slots(program: Program) -> dict[int, Tensor]:
    used = [slot for step in program.steps for slot in (*step.inputs, *step.outputs)]
    used += program.inputs + program.outputs
    return {slot: program.tensors[slot] for slot in used if slot in program.tensors}


def _tensors(program: Program) -> Iterator[Tensor]:
    yield from _slots(program).values()
    for step in program.steps:
        for block in step.programs:
            yield from _tensors(block)


def write_piece(program: Program, assignment: Assignment) -> tuple[dict[str, Any], bytes]:
    ops = _with_contents(list(ops_of(program).values()))
    edges = [tensor for op in ops for tensor in op.inputs]
    edges += [tensor for op in ops for block in op.blocks for tensor in block.results]
    outside = {
        tensor.name: (tensor.dtype.as_datatype_enum, tensor.shape.sizes)
        for tensor in (*edges, *_tensors(program))
        if tensor.op not in ops
    }
    description = {"outside": outside, "program": _describe(program, assignment)}
    return description, write_ops(ops).SerializeToString()


def _describe(program: Program, assignment: Assignment) -> dict[str, Any]:
    position = {step: index for index, step in enumerate(program.steps)}
    steps = [
        {
            "kind": step.kind.name,
            "op": step.op.name,
            "task": assignment.get(step),
            "inputs": step.inputs,
            "outputs": step.outputs,
            "variables": [variable.name for variable in step.variables],
            "written": [variable.name for variable in step.written],
            "after": [position[each] for each in step.after if each in position],
            "programs": [_describe(block, assignment) for block in step.programs],
            "waits": step.waits,
        }
        for step in program.steps
    ]
    return {
        "steps": steps,
        "inputs": program.inputs,
        "outputs": program.outputs,
        "slot_count": program.slot_count,
        "tensors": [(slot, tensor.name) for slot, tensor in _slots(program).items()],
    }


def read_piece(description: dict[str, Any], graph_def: bytes) -> tuple[Program, Assignment]:
    """Builds the piece in a graph of its own."""
    with Graph().as_default() as graph:
        outside = {}
        for index, (name, (enum, sizes)) in enumerate(description["outside"].items()):
            dtype = dtypes.as_dtype(int(enum))
            attrs = {"dtype": dtype.base_dtype, "shape": TensorShape(sizes)}
            stand_in = graph.add_op(PLACEHOLDER, [], attrs, f"outside>{index}", [dtype])
            outside[name] = stand_in.outputs[0]
        read_ops(protos.GraphDef.FromString(graph_def), outside)
    assignment: Assignment = {}
    return _rebuild(description["program"], graph, outside, assignment), assignment


def _rebuild(
    description: dict[str, Any], graph: Graph, outside: dict[str, Tensor], assignment: Assignment
) -> Program:
    if not UNUSED < description["slot_count"] <= _MOST_SLOTS:
        raise ValueError("the number of slots is impossible")
    op_named = graph.get_operation_by_name
    steps: list[Step] = []
    for entry in description["steps"]:
        op = op_named(entry["op"])
        if runs_python(op):
            raise errors.PermissionDeniedError.of(
                f"A server runs no Python for a peer, so it refuses {op.name} ({op.type})."
            )
        step = Step(
            Kind[entry["kind"]],
            op,
            list(map(int, entry["inputs"])),
            list(map(int, entry["outputs"])),
            list(map(op_named, entry["variables"])),
            list(map(op_named, entry["written"])),
            [steps[index] for index in entry["after"]],
            tuple(_rebuild(block, graph, outside, assignment) for block in entry["programs"]),
            bool(entry["waits"]),
        )
        if step.kind is Kind.CONSTANT:
            step.value = constant_of(op)
        if is_work(step):
            assignment[step] = str(entry["task"])
        steps.append(step)
    tensors = {
        int(slot): outside[name] if name in outside else graph.get_tensor_by_name(name)
        for slot, name in description["tensors"]
    }
    inputs, outputs = (list(map(int, description[key])) for key in ("inputs", "outputs"))
    return Program(steps, inputs, outputs, description["slot_count"], tensors)
