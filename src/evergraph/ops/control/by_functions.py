"""`functional_ops.If`, `While` and `For`: control flow over functions of a flat list of tensors."""

from collections.abc import Callable, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.graph import Tensor, TensorShape, convert_to_tensor

BlockBuilder = Callable[..., Any]


def _truth(value: Any) -> Tensor:
    """A scalar is true unless it is zero or empty text, and anything else unless it is empty."""
    value = convert_to_tensor(value)
    if value.dtype.is_bool and not value.shape.rank:
        return value
    is_set = ops.reduce_all(ops.not_equal(value, ops.zeros_like(value)))
    return ops.where(ops.equal(ops.rank(value), 0), is_set, ops.size(value) > 0)


def If(
    cond: Any, inputs: Sequence[Any], then_branch: BlockBuilder, else_branch: BlockBuilder,
    name: str | None = None,
) -> list[Tensor]:  # fmt: skip
    def applied(branch: BlockBuilder) -> BlockBuilder:
        return lambda: nest.flatten(branch(*inputs))

    return ops.cond(_truth(cond), applied(then_branch), applied(else_branch), True, name=name)


def While(
    input_: Sequence[Any], cond: BlockBuilder, body: BlockBuilder, name: str | None = None,
    hostmem: Any = None,
) -> list[Tensor]:  # fmt: skip
    return ops.while_loop(
        lambda *values: _truth(cond(*values)),
        lambda *values: nest.flatten(body(*values)),
        list(input_),
        [TensorShape(None)] * len(input_),
        name=name,
        return_same_structure=True,
    )


def For(
    start: Any, limit: Any, delta: Any, inputs: Sequence[Any], body: BlockBuilder,
    name: str | None = None, hostmem: Any = None, rewrite_with_while: Any = None,
) -> list[Tensor]:  # fmt: skip
    """`body(index, *values)` for each index of `range(start, limit, delta)`."""
    indices = ops.range(start, limit, delta, dtypes.int32)

    def step(turn: Tensor, *values: Tensor) -> list[Any]:
        result = body(ops.gather(indices, turn), *values)
        return (
            [turn + 1, *nest.flatten(result)]
            if values
            else [ops.with_dependencies([result], turn + 1)]
        )

    return While([0, *inputs], lambda turn, *_: turn < ops.size(indices), step, name)[1:]
