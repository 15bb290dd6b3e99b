"""A builder for each update op, for optimizers that programs define: `apply_adam(var, m, ...)`."""

import re
from collections.abc import Callable
from typing import Any

from evergraph.graph.registry import OP_DEFS
from evergraph.ops.state.updates import SPARSE_RULES, UPDATE_RULES, rule_attributes


def _builder(op_type: str, flags: list[str]) -> Callable[..., Any]:
    definition = OP_DEFS[op_type]
    inputs = [each.name for each in definition.inputs]
    in_order = [*inputs, "use_locking", *flags, "name"]

    def build(*args: Any, **given: Any) -> Any:
        given = dict(zip(in_order, args), **given)
        if len(args) > len(in_order) or any(name not in given for name in inputs):
            raise TypeError(f"{op_type} takes {', '.join(in_order)}.")
        return definition(*[given.pop(name) for name in inputs], **given)

    return build


def _builders() -> dict[str, Callable[..., Any]]:
    rules = UPDATE_RULES | {op_type: each.rule for op_type, each in SPARSE_RULES.items()}
    named = {}
    for op_type, rule in rules.items():
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()
        named[name] = named[f"resource_{name}"] = _builder(op_type, list(rule_attributes(rule)))
    return named


_BUILDERS = _builders()
globals().update(_BUILDERS)
__all__ = list(_BUILDERS)
