"""Finds dropout, which a graph spells out in arithmetic."""

from collections.abc import Iterable
from typing import NamedTuple

from evergraph.graph import Operation, Tensor
from evergraph.ops import constant
from evergraph.ops.control import structure
from evergraph.ops.static import static_value


class Dropout(NamedTuple):
    source: Tensor
    level: Tensor
    is_rate: bool  # Otherwise the level is the share that is kept.
    noise_shape: Tensor


def _inputs(tensor: Tensor, *types: str) -> list[Tensor]:
    return tensor.op.inputs if tensor.op.type in types else []


def _uniform_shape(noise: Tensor) -> Tensor | None:
    """The shape of noise between 0 and 1."""
    for kinds, neutral in (("Add", "AddV2"), 0), (("Mul",), 1):
        if (found := _inputs(noise, *kinds)) and static_value(found[1]) == neutral:
            noise = found[0]
    return next(iter(_inputs(noise, "RandomUniform")), None)


def _is_scale_for(scale: Tensor, rate: Tensor) -> bool:
    known = static_value(scale), static_value(rate)
    if known[0] is not None and known[1] is not None:
        return bool(abs(known[0] * (1 - known[1]) - 1) < 1e-5)
    kept = _inputs(scale, "RealDiv")[1:]
    return bool(kept) and _inputs(kept[0], "Sub")[1:] == [rate]


def dropout_at(op: Operation) -> Dropout | None:
    """`x / keep * floor(keep + noise)`, or from release 1.14 `x * scale * (noise >= rate)`."""
    if op.type != "Mul":
        return None
    scaled, mask = op.inputs
    test = next(iter(_inputs(mask, "Floor", "Cast")), mask)
    if mask.op.type == "Floor" and (parts := _inputs(test, "Add", "AddV2")):
        (level, noise), divided = parts, _inputs(scaled, "RealDiv", "Div", "Mul")
        is_match = scaled.op.type != "Mul" and divided[1:] == [level]
    elif parts := _inputs(test, "GreaterEqual"):
        (noise, level), divided = parts, _inputs(scaled, "Mul")
        is_match = bool(divided) and _is_scale_for(divided[1], level)
    else:
        return None
    shape = _uniform_shape(noise) if is_match else None
    return None if shape is None else Dropout(divided[0], level, mask.op.type == "Cast", shape)


def remove_dropout(ops: Iterable[Operation]) -> None:
    """Makes each dropout multiply its source by one."""
    for op in ops:
        if (found := dropout_at(op)) is not None:
            with op.graph.as_default(), structure.beside(op, op.block):
                one = constant(1, found.source.dtype.base_dtype)
            op._update_input(0, found.source)
            op._update_input(1, one)
