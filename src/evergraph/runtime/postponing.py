"""Leaves an image in bytes until a resize reads it.

Input pipelines convert a whole photograph to floats and then keep a fraction of it. A bilinear
resize reads any type, and here also takes over the scaling, so the values are the same.
"""

import copy
from collections import defaultdict
from typing import Any

from evergraph.base import dtypes
from evergraph.runtime.program import Kind, Program, Step

_CARRIERS = ("Slice", "StridedSlice", "ExpandDims", "Squeeze", "Reshape", "ReverseV2")


def postpone_conversions(program: Program) -> None:
    """Changes the program's own steps, so it is for one that `simplified` has just made."""
    users: dict[int, list[Step]] = defaultdict(list)
    for step in program.steps:
        for slot in step.inputs:
            users[slot].append(step)
    constants = (step for step in program.steps if step.kind is Kind.CONSTANT)
    scalars = {
        step.outputs[0]: step.value for step in constants if step.op.outputs[0].shape.sizes == ()
    }
    for cast in [step for step in program.steps if _widens_bytes(step)]:
        path = [cast]
        while path[-1].op.type != "ResizeBilinear" and path[-1].outputs[0] not in program.outputs:
            slot = path[-1].outputs[0]
            step, *others = [s for s in users[slot] if not s.op.definition.reads_shapes] or [cast]
            scales = step.op.type == "Mul" and len(path) == 1 and step.inputs[1] in scalars
            goes_on = scales or step.op.type in (*_CARRIERS, "ResizeBilinear")
            if others or not goes_on or step.inputs[0] != slot:
                break
            path.append(step)
        if path[-1].op.type == "ResizeBilinear":
            _convert_last(program, path, users, scalars)


def _widens_bytes(step: Step) -> bool:
    if step.kind is not Kind.KERNEL or step.op.type != "Cast" or len(step.inputs) != 1:
        return False
    return (step.op.inputs[0].dtype, step.op.outputs[0].dtype) == (dtypes.uint8, dtypes.float32)


def _convert_last(
    program: Program, path: list[Step], users: dict[int, list[Step]], scalars: dict[int, Any]
) -> None:
    resize, source = path[-1], path[0].inputs[0]
    early = path[: 1 + (path[1].op.type == "Mul")]
    for slot in (step.outputs[0] for step in early):
        for user in users[slot]:
            user.inputs = [source if each == slot else each for each in user.inputs]
    for slot in (step.outputs[0] for step in path[len(early) : -1]):
        program.tensors[slot] = copy.copy(program.tensors[slot])
        program.tensors[slot].dtype = dtypes.uint8
    for scaling in early[1:]:
        resize.op = copy.copy(resize.op)
        resize.op.attrs = resize.op.attrs | {"_scale": float(scalars[scaling.inputs[1]])}
    for step in early:
        step.kind, step.inputs, step.outputs = Kind.NOTHING, [], []
