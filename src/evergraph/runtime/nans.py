"""`--find-nan`: stops a run at the first op that makes a NaN."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from evergraph.base import errors
from evergraph.graph import Operation, Tensor
from evergraph.runtime.context import RunContext
from evergraph.runtime.program import Kind, Step

_GRADIENT = re.compile(r"(?:.*/)?gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/")
_PLACEHOLDERS = ("Placeholder", "PlaceholderWithDefault")


def forward_of(op: Operation) -> Operation:
    """The op that a gradient's op was made for, since all gradients come from one line."""
    while found := _GRADIENT.match(op.name):
        try:
            op = op.graph.get_operation_by_name(found[1])
        except KeyError:
            break
    return op


def _holds(test: Callable[[torch.Tensor], torch.Tensor], value: Any) -> bool:
    is_inexact = isinstance(value, torch.Tensor) and (
        value.is_floating_point() or value.is_complex()
    )
    return is_inexact and bool(test(value).any())


def checked(step: Step, function: Callable[..., Any], context: RunContext) -> Callable[..., Any]:
    op = step.op
    # For each op whose result held an infinity when it last ran, the op that made that.
    infinities: dict[Operation, Operation] = context.private("infinities", dict)

    def call(*inputs: Any) -> Any:
        result = function(*inputs)
        outputs = [*result] if isinstance(result, list | tuple) else [result]
        outputs += [context.cell(variable).read() for variable in step.written]
        named = list(zip(op.inputs[len(op.inputs) - len(inputs) :], inputs))
        sources = [
            infinities.get(tensor.op, tensor.op)
            for tensor, value in named
            if _holds(torch.isinf, value)
        ]
        if any(_holds(torch.isnan, each) for each in outputs):
            if cause := _cause(step, named):
                raise errors.InvalidArgumentError.of(_report(cause, op, named, sources))
        elif any(_holds(torch.isinf, each) for each in outputs):
            infinities[op] = next(iter(sources), op)
        return result

    return call


def _cause(step: Step, inputs: list[tuple[Tensor, Any]]) -> str | None:
    """None for a NaN that the program spelled out, as a marker, and which is only handed on."""
    if step.kind is Kind.READ:
        return f"the variable {step.variables[0].name} holds NaN"
    carriers = [tensor for tensor, value in inputs if _holds(torch.isnan, value)]
    if fed := [tensor for tensor in carriers if tensor.op.type in _PLACEHOLDERS]:
        return f"NaN was fed to {fed[0].name}"
    if step.written:
        return f"{step.op.type} wrote NaN to the variable {step.written[0].name}"
    return None if carriers else f"{step.op.type} made the first NaN"


def _report(
    cause: str, op: Operation, inputs: Sequence[tuple[Tensor, Any]], infinite: list[Operation]
) -> str:
    lines = [f"Tensor had NaN values: {cause}."]
    lines += [f"  input {tensor.name}: {_range(value)}" for tensor, value in inputs]
    for source in dict.fromkeys(infinite):
        built = forward_of(source)
        whose = f", in the gradient of {built.name}" * (built is not source)
        lines += [f"The infinity came from {source.name} ({source.type}){whose}, built at:"]
        lines += [str(built.call_site)]
    if (forward := forward_of(op)) is not op:
        lines += [f"This is the gradient of {forward.name} ({forward.type}), built at:"]
        lines += [str(forward.call_site)]
    return "\n".join(lines)


def _range(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return "not numbers"
    numbers = (value.abs() if value.is_complex() else value).cpu().double()
    finite = numbers[numbers.isfinite()]
    parts = [f"shape {list(value.shape)}"]
    if finite.numel():
        parts.append(f"from {finite.min().item():.6g} to {finite.max().item():.6g}")
    counts = {
        "zero": numbers == 0,
        "inf": numbers.isposinf(),
        "-inf": numbers.isneginf(),
        "NaN": numbers.isnan(),
    }
    return ", ".join(
        parts + [f"{int(mask.sum())} {name}" for name, mask in counts.items() if mask.any()]
    )
