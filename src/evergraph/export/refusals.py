"""The message that lists every op that cannot be exported, and where to cut them off."""

import shlex
from collections.abc import Iterable, Mapping

from evergraph.export.selection import Selection, short_name
from evergraph.export.translation import needed_ops
from evergraph.graph import Operation, Tensor

_MOST_NAMED = 3
# Ops that are spread through the model cannot be cut off.
_MOST_CUTS = 40


def _outermost(op: Operation) -> Operation:
    while op.block is not None and op.block.owner is not None:
        op = op.block.owner
    return op


def _downstream(sources: Iterable[Operation], ops: list[Operation]) -> set[Operation]:
    found = set(sources)
    for op in ops:
        if any(each.op in found for each in op.inputs):
            found.add(op)
    return found


def _named(tensor: Tensor) -> Tensor:
    """An imported If or While is known by the ops that take its results."""
    if tensor.op.is_listed and not tensor.op.blocks:
        return tensor
    return next(
        (op.outputs[0] for op in tensor.consumers() if op.type in ("Exit", "Merge")), tensor
    )


def _cuts(selection: Selection, refused: set[Operation], weights: Iterable[Tensor]) -> list[str]:
    """Ops ahead of the first weight are cut off with new inputs, and the others with outputs."""
    ops = [op for op in needed_ops(selection.demand()) if op.block is None]
    learned = _downstream((each.op for each in weights), ops)
    early = {op for op in refused if op not in learned and op.outputs}
    late = _downstream(refused - early, ops)
    ahead = set(early)
    for op in reversed(ops):
        ahead.update(each.op for each in op.inputs if op in ahead)
    ahead &= _downstream(early, ops)
    outputs = [x for x in selection.outputs.values() if x.op not in late]
    outputs += [
        x for op in ops if op in late for x in op.inputs if x.op in learned - late and x.op.inputs
    ]
    outputs = [x for x in dict.fromkeys(outputs) if x.dtype.kind not in "so" and x.op not in ahead]
    outputs = [x for x in outputs if x.op.type != "Identity" or x.op.inputs[0] not in weights]
    fed = {x for op in ahead for x in op.outputs} | set(selection.inputs.values())
    rest = Selection({x.name: x for x in fed}, {x.name: x for x in outputs}, selection.fixed)
    inputs = [x for op in needed_ops(rest.demand()) for x in op.inputs if x in fed]
    is_scattered = len({*inputs, *outputs}) > _MOST_CUTS
    if not outputs or is_scattered or any(x.dtype.kind in "so" for x in inputs):
        return []
    options = {"--inputs": inputs if early else [], "--outputs": outputs if late else []}
    return [
        f"{flag} {shlex.quote(','.join(dict.fromkeys(short_name(_named(x)) for x in tensors)))}"
        for flag, tensors in options.items()
        if tensors
    ]


def explain(
    selection: Selection, reasons: Mapping[Operation, str], weights: Iterable[Tensor]
) -> str:
    groups: dict[tuple[str, str], list[str]] = {}
    for op, reason in reasons.items():
        # Strings that are only handed on are no news beside the op that wants them.
        if op.type not in ("Const", "Identity") or all(each.type == op.type for each in reasons):
            groups.setdefault((op.type, reason or "has no translation"), []).append(op.name)
    lines = ["These ops cannot be exported:"]
    for (kind, reason), names in groups.items():
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        lines.append(f"  {kind} {reason}: {', '.join(names[:_MOST_NAMED])}{more}")
    if any(op.definition.takes_refs for op in reasons):
        lines.append("If only training assigns, fix its flag, as in: --set is_training=false")
    others = {_outermost(op) for op in reasons if not op.definition.takes_refs}
    if cuts := _cuts(selection, others, set(weights)):
        lines.append(f"To leave them out, cut the graph with: {' '.join(cuts)}")
    return "\n".join(lines)
