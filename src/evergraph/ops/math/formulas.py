"""What the elementwise ops share: their definition, broadcasting, and undoing it in gradients."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.graph import OpDef, Operation, Tensor, attr, broadcast_shape
from evergraph.graph.attrs import Attr
from evergraph.ops.values import Value

__all__ = ["broadcast_gradient_args", "unbroadcast"]

Builder = Callable[..., Tensor]
Formula = Callable[..., Value]
WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)


def widened(formula: Formula) -> Formula:
    """Extends a kernel to the unsigned types that torch can store but not compute with."""

    @functools.wraps(formula)
    def kernel(x: Value, *others: Any, **attrs: Any) -> Value:
        if x.dtype not in WIDE_UNSIGNED:
            return formula(x, *others, **attrs)
        wide = [v.to(torch.int64) if getattr(v, "dtype", 0) == x.dtype else v for v in (x, *others)]
        return formula(*wide, **attrs).to(x.dtype)

    return kernel


def ordered(x: Value) -> Value:
    """Values that torch can compare, in the same order as `x`."""
    if x.dtype not in WIDE_UNSIGNED:
        return x
    return x.to(torch.int64) ^ dtypes.int64.min


def choose(condition: Value, x: Any, y: Any) -> Any:
    if isinstance(x, np.ndarray):
        return np.where(condition.numpy(force=True), x, y)
    if x.dtype in WIDE_UNSIGNED:
        return torch.where(condition, x.to(torch.int64), y.to(torch.int64)).to(x.dtype)
    return torch.where(condition, x, y)


def require_same_shapes(op: Operation, values: list[Any]) -> None:
    """For elementwise ops that do not broadcast."""
    shapes = dict.fromkeys(tuple(x.shape) for x in values)
    if len(shapes) > 1:
        raise errors.InvalidArgumentError.of(
            f"Inputs to operation {op.name} of type {op.type} must have the same size and shape: "
            + " != ".join(str(list(shape)) for shape in shapes)
        )


def unary(
    op_type: str,
    formula: Formula,
    gradient: Callable[[Tensor, Tensor, Tensor], Any] | None,
    types: Attr = attr.INEXACT,
    result: str = "T",
    name: str = "x",
) -> OpDef:
    """Defines y = f(x). `gradient` takes (grad, x, y); None stops gradients quietly."""
    definition = OpDef(f"{op_type}({name}: T) -> {result}", formula=True, T=types)
    definition.shape(lambda x: x.shape)
    definition.kernel(formula)
    if gradient is None:
        definition.no_gradient()
    else:
        definition.gradient(lambda op, grad: [gradient(grad, op.inputs[0], op.outputs[0])])
    return definition


def broadcasting(signature: str, formula: Formula, **attrs: Attr) -> OpDef:
    """Defines an elementwise op of several operands. Gradients stop at it until it is given one."""
    definition = OpDef(signature, formula=True, **attrs)  # type: ignore[arg-type]
    definition.shape(lambda *xs: functools.reduce(broadcast_shape, (x.shape for x in xs)))
    definition.kernel(formula)
    definition.no_gradient()
    return definition


def binary(
    op_type: str,
    formula: Formula,
    *partials: Callable[[Tensor, Tensor, Tensor, Tensor], Any] | None,
    types: Attr = attr.NUMERIC,
    names: str = "x y",
) -> OpDef:
    """Defines z = f(x, y). The two `partials` take (grad, x, y, z) and may ignore broadcasting."""
    first, second = names.split()
    definition = broadcasting(f"{op_type}({first}: T, {second}: T) -> T", formula, T=types)

    def gradient(op: Operation, grad: Any) -> list[Tensor | None]:
        x, y = op.inputs
        known = grad, x, y, op.outputs[0]
        return [
            unbroadcast(partial(*known), op.inputs[index], x, y)
            if partial and is_wanted(op, index)
            else None
            for index, partial in enumerate(partials)
        ]

    if partials:
        definition.gradient(gradient)
    return definition


def is_wanted(op: Operation, index: int) -> bool:
    """Whether the gradient being built has any use for this input's."""
    return index not in op.skip_input_indices


def _stretched_axes(x: Tensor, others: tuple[Tensor, ...]) -> list[int] | None:
    """The result's axes along which `x` may be repeated, or None if only a run can tell."""
    shapes = [each.shape.sizes for each in (x, *others) if each is not x]
    if not any(sizes is None or sizes for sizes in shapes):
        return []
    if x.shape.sizes is None or None in shapes:
        return None
    rank = max(len(sizes or ()) for sizes in (x.shape.sizes, *shapes))
    axes = list(range(rank - len(x.shape.sizes)))
    for axis, size in enumerate(x.shape.sizes, len(axes)):
        rest = [s[axis - rank] for s in shapes if s and len(s) >= rank - axis]
        if size in (1, None) and any(other != 1 for other in rest):
            if size is None:
                return None
            axes.append(axis)
    return axes


def unbroadcast(grad: Tensor, x: Tensor, *others: Tensor) -> Tensor:
    """Sums `grad` down to the shape of `x`. Naming the other operands often saves ops."""
    axes = _stretched_axes(x, others or (grad,))
    if axes == []:
        return grad
    if axes is None:
        if x.shape.rank == 0:
            return ops.reduce_sum(grad)
        shape = ops.shape(x)
        stretched, _ = broadcast_gradient_args(shape, ops.shape(grad))
        return ops.reshape(ops.reduce_sum(grad, stretched), shape)
    added = max(len(each.shape) for each in (x, *(others or (grad,)))) - len(x.shape)
    if not added:
        return ops.reduce_sum(grad, axes, keepdims=True)
    # Even where it changes nothing: K-FAC finds a bias's gradient two ops back.
    return ops.reshape(ops.reduce_sum(grad, axes), ops.shape(x))


BROADCAST_GRADIENT_ARGS = OpDef(
    "BroadcastGradientArgs(#s0: T, #s1: T) -> r0: T, r1: T", T=attr.INDEX(dtypes.int32)
)
BROADCAST_GRADIENT_ARGS.shape(lambda s0, s1: [[None], [None]])
BROADCAST_GRADIENT_ARGS.no_gradient()


def broadcast_gradient_args(s0: Any, s1: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    return BROADCAST_GRADIENT_ARGS(s0, s1, name=name)


@BROADCAST_GRADIENT_ARGS.kernel
def _(s0: list[int], s1: list[int], *, T: dtypes.DType) -> list[Value]:
    padded = [[1] * (len(b) - len(a)) + a for a, b in ((s0, s1), (s1, s0))]
    if any(a != b and 1 not in (a, b) for a, b in zip(*padded)):
        raise errors.InvalidArgumentError.of(f"Incompatible shapes: {s0} vs. {s1}")
    axes = [[] if s0 == s1 else [i for i, n in enumerate(sizes) if n == 1] for sizes in padded]
    return [torch.tensor(each, dtype=getattr(torch, T.name), device="cpu") for each in axes]
