"""Turns what a kernel raised into an OpError that names the op and the user's line."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from evergraph.base import errors
from evergraph.graph import GraphKeys, Operation
from evergraph.runtime.program import Kind, Step
from evergraph.runtime.transfers import is_out_of_memory

_BAD_INPUT = (RuntimeError, ValueError, IndexError, ZeroDivisionError, OverflowError)


def explain(error: Exception, step: Step, inputs: Sequence[Any]) -> Exception:
    if not isinstance(error, errors.OpError):
        error = _as_op_error(error, step.op, inputs)
    elif error.op is not None or step.kind is Kind.REGION:
        return error
    op, advice = step.op, ""
    if isinstance(error, errors.FailedPreconditionError):
        for variable in step.variables:
            if error.message.endswith(f"uninitialized value {variable.name}"):
                op, advice = variable, _how_to_initialize(variable)
    return locate(error, op, advice)


def locate(error: errors.OpError, op: Operation, advice: str = "") -> errors.OpError:
    """A copy of the error, since a closed queue or a failed input raises the same one again."""
    message = (
        f"{error.message}\n\t [[node {op.name} ({op.type})]] was built at:\n{op.call_site}{advice}"
    )
    return errors.exception_type_from_error_code(error.error_code)(
        None, op, message
    ).with_traceback(error.__traceback__)


def _how_to_initialize(variable: Operation) -> str:
    local = variable.graph.get_collection(GraphKeys.LOCAL_VARIABLES)
    known = local + variable.graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
    setters = [op.name for op in variable.outputs[0].consumers() if op.type == "Assign"]
    if not any(getattr(each, "op", None) is variable for each in known):
        start = f"call session.run({setters[0]!r}), or " if setters else ""
        return (
            "\nIt is in no collection, like the variables of an imported GraphDef, so "
            f"tf.global_variables_initializer() leaves it out: {start}restore it from a checkpoint."
        )
    if any(getattr(each, "op", None) is variable for each in local):
        return "\nIt is a local variable: run tf.local_variables_initializer() first."
    return (
        "\nRun tf.global_variables_initializer(), or restore a checkpoint, in this session first. "
        "An initializer covers only the variables made before it, so build it after the optimizer."
    )


def _as_op_error(error: Exception, op: Operation, inputs: Sequence[Any]) -> errors.OpError:
    shapes = [list(value.shape) for value in inputs if isinstance(value, torch.Tensor | np.ndarray)]
    shown = [str(shape).replace(" ", "") for shape in shapes]
    text = str(error).partition("\n")[0]
    if is_out_of_memory(error):
        result = errors.ResourceExhaustedError.of(f"OOM when allocating tensor: {text}")
    elif isinstance(error, NotImplementedError):
        result = errors.UnimplementedError.of(text)
    elif isinstance(error, torch.AcceleratorError) or not isinstance(error, _BAD_INPUT):
        result = errors.InternalError.of(f"{type(error).__name__}: {text}")
    elif op.definition.formula and not _broadcastable(shapes):
        result = errors.InvalidArgumentError.of(f"Incompatible shapes: {' vs. '.join(shown)}")
    else:
        result = errors.InvalidArgumentError.of(f"{text} (input shapes: {', '.join(shown)})")
    return result.with_traceback(error.__traceback__)


def _broadcastable(shapes: list[list[int]]) -> bool:
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        return False
    return True
