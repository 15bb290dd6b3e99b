"""Softmax and the cross entropies."""

from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes, errors, releases
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    broadcast_shape,
    convert_to_tensor,
    merge_sizes,
    name_scope,
)
from evergraph.ops.arrays.common import positive_axis
from evergraph.ops.values import Value

__all__ = [
    "log_poisson_loss", "log_softmax", "sigmoid_cross_entropy_with_logits", "softmax",
    "softmax_cross_entropy_with_logits", "softmax_cross_entropy_with_logits_v2",
    "sparse_softmax_cross_entropy_with_logits", "weighted_cross_entropy_with_logits",
]  # fmt: skip

Name = str | None

SOFTMAX = OpDef("Softmax(logits: T) -> T", traceable=True, T=attr.FLOATING)
LOG_SOFTMAX = OpDef("LogSoftmax(logits: T) -> T", traceable=True, T=attr.FLOATING)
SOFTMAX.shape(lambda x: x.shape.with_rank_at_least(1))
LOG_SOFTMAX.shape(lambda x: x.shape.with_rank_at_least(1))
SOFTMAX.kernel(lambda x: torch.softmax(x, -1))
LOG_SOFTMAX.kernel(lambda x: torch.log_softmax(x, -1))


def _through_softmax(grad: Tensor, y: Tensor) -> Tensor:
    return (grad - ops.reduce_sum(grad * y, -1, keepdims=True)) * y


SOFTMAX.gradient(lambda op, grad: _through_softmax(grad, op.outputs[0]))


@LOG_SOFTMAX.gradient
def _(op: Operation, grad: Tensor) -> Tensor:
    return grad - ops.reduce_sum(grad, -1, keepdims=True) * ops.exp(op.outputs[0])


def _is_last(x: Tensor, axis: Any) -> bool:
    if axis is None:
        return True
    known, rank = ops.constant_value(axis), x.shape.rank
    if known is not None and rank and not -rank <= known < rank:
        raise errors.InvalidArgumentError.of(
            f"Dimension ({known}) must be in the range [{-rank}, {rank}) where {rank} is the "
            "number of dimensions in the input."
        )
    return known is not None and known in (-1, (rank or 0) - 1)


def _orders(x: Tensor, axis: Any) -> tuple[Any, Any]:
    """The permutation that moves an axis to the end, and the one that moves it back."""
    known, rank = ops.constant_value(axis), x.shape.rank
    if known is not None and rank:
        moved = positive_axis(int(known), rank)
        order = [each for each in range(rank) if each != moved] + [moved]
        return order, [order.index(each) for each in range(rank)]
    count = ops.rank(x)
    axis = ops.cast(axis, dtypes.int32)
    axis = ops.where(axis < 0, axis + count, axis)  # One out of range gives no permutation.
    running = ops.concat([ops.range(axis), ops.range(axis + 1, count), [axis]], 0)
    return running, ops.invert_permutation(running)


def _along(definition: OpDef, logits: Any, axis: Any, name: Name) -> Tensor:
    x = convert_to_tensor(logits)
    if _is_last(x, axis):
        return definition(x, name=name)
    there, back = _orders(x, axis)
    y = ops.transpose(definition(ops.transpose(x, there)), back, name=name or "transpose")
    y.set_shape(x.shape)
    return y


def softmax(logits: TensorLike, axis: Any = None, name: Name = None, dim: Any = None) -> Tensor:
    """Probabilities in proportion to `exp(logits)`, along the last axis or along `axis`."""
    return _along(SOFTMAX, logits, renamed("dim", dim, "axis", axis), name)


def log_softmax(logits: TensorLike, axis: Any = None, name: Name = None, dim: Any = None) -> Tensor:
    """The logarithm of the softmax, computed so that it does not overflow."""
    return _along(LOG_SOFTMAX, logits, renamed("dim", dim, "axis", axis), name)


CROSS_ENTROPY = OpDef(
    "SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> loss: T, backprop: T", T=attr.FLOATING
)
SPARSE_CROSS_ENTROPY = OpDef(
    "SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> loss: T, backprop: T",
    T=attr.FLOATING,
    Tlabels=attr.INDEX(dtypes.int64),
)


@CROSS_ENTROPY.shape
def _(logits: Tensor, labels: Tensor) -> Any:
    shapes = logits.shape.with_rank(2), labels.shape.with_rank(2)
    if not all(each.is_fully_defined() for each in shapes):  # Then a mismatch shows at run time.
        return [broadcast_shape(*(each[:1] for each in shapes)), [None, None]]
    both = broadcast_shape(*shapes)
    return [both[:1], both]


@CROSS_ENTROPY.kernel
def _(logits: Value, labels: Value) -> tuple[Value, Value]:
    if logits.shape != labels.shape:
        try:
            logits, labels = torch.broadcast_tensors(logits, labels)
        except RuntimeError:
            raise errors.InvalidArgumentError.of(
                f"logits and labels must be broadcastable: logits_size={list(logits.shape)} "
                f"labels_size={list(labels.shape)}"
            ) from None
    logs = torch.log_softmax(logits, -1)
    return (logs * labels).sum(-1).neg_(), logs.exp_().sub_(labels)


@SPARSE_CROSS_ENTROPY.shape
def _(logits: Tensor, labels: Tensor) -> Any:
    rows, classes = logits.shape.with_rank(2).as_list()
    rows = merge_sizes(rows, labels.shape.with_rank(1)[0].value)
    return [[rows], [rows, classes]]


@SPARSE_CROSS_ENTROPY.kernel
def _(logits: Value, labels: Value) -> tuple[Value, Value]:
    if logits.ndim != 2 or labels.shape != logits.shape[:1]:
        raise errors.InvalidArgumentError.of(
            "logits and labels must have the same first dimension, got logits shape "
            f"{list(logits.shape)} and labels shape {list(labels.shape)}"
        )
    for label in map(int, torch.aminmax(labels)) if labels.numel() else ():
        if not 0 <= label < logits.shape[1]:
            raise errors.InvalidArgumentError.of(
                f"Received a label value of {label} which is outside the valid range of "
                f"[0, {logits.shape[1]})."
            )
    logs, places = torch.log_softmax(logits, 1), labels.long().unsqueeze(1)
    loss = logs.gather(1, places).squeeze(1).neg()
    return loss, logs.exp_().scatter_add_(1, places, logs.new_full(places.shape, -1))


def _is_zero(grad: Tensor | None) -> bool:
    """Whether this is what `tf.gradients` passes for an output that nothing used."""
    if grad is None or grad.op.type == "ZerosLike":
        return True
    source = grad.op.inputs[1].op if grad.op.type == "Fill" else grad.op
    return source.type == "Const" and not source.attrs["value"].any()


@CROSS_ENTROPY.gradient
@SPARSE_CROSS_ENTROPY.gradient
def _(op: Operation, by_loss: Any, by_backprop: Any) -> list[Any]:
    logits, labels = op.inputs
    weights = ops.expand_dims(ops.zeros_like(op.outputs[0]) if by_loss is None else by_loss, -1)
    to_logits, second_order = weights * op.outputs[1], not _is_zero(by_backprop)
    if second_order:
        to_logits += _through_softmax(by_backprop, softmax(logits))
    if op.definition is SPARSE_CROSS_ENTROPY:
        return [to_logits, None]
    to_labels = weights * -log_softmax(logits)
    return [to_logits, to_labels - by_backprop if second_order else to_labels]


def _by_position(function: str, given: tuple[Any, ...], names: list[str], **named: Any) -> Any:
    """Until 1.0 the logits came first and by position; later releases wanted names."""
    if given and not releases.OLD_SPELLINGS.accepted:
        raise ValueError(
            f"Only call `{function}` with named arguments (labels=..., logits=..., ...)"
        )
    if len(given) > len(names):
        raise TypeError(f"{function}() takes at most {len(names)} positional arguments")
    for key, value in zip(names, given):
        if named[key] is not None:
            raise TypeError(f"{function}() got multiple values for argument '{key}'")
        named[key] = value
    if named["labels"] is None or named["logits"] is None:
        raise ValueError("Both labels and logits must be provided.")
    return [named[key] for key in names]


def _widened(logits: Tensor) -> Tensor:
    narrow = logits.dtype in (dtypes.float16, dtypes.bfloat16)
    return ops.cast(logits, dtypes.float32) if narrow else logits


def _rows(x: Tensor) -> Tensor:
    if x.shape.rank == 2:
        return x
    return ops.reshape(x, [-1, x.shape[-1].value or ops.shape(x)[-1]])


def softmax_cross_entropy_with_logits_v2(
    labels: TensorLike, logits: TensorLike, axis: Any = None, name: Name = None, dim: Any = None
) -> Tensor:
    axis = renamed("dim", dim, "axis", axis)
    with name_scope(name, "softmax_cross_entropy_with_logits", [logits, labels]) as scope:
        logits = convert_to_tensor(logits, name="logits")
        x = _widened(logits)
        labels = ops.cast(convert_to_tensor(labels, name="labels"), x.dtype.base_dtype)
        if not _is_last(x, axis):
            x, labels = (ops.transpose(each, _orders(logits, axis)[0]) for each in (x, labels))
        loss = CROSS_ENTROPY(_rows(x), _rows(labels), name=scope)[0]
        if x.shape.rank != 2:
            loss = ops.reshape(loss, ops.shape(x)[:-1])
            loss.set_shape(x.shape[:-1] if x.shape else None)
        return ops.cast(loss, logits.dtype.base_dtype)


def softmax_cross_entropy_with_logits(
    *given: Any, labels: Any = None, logits: Any = None, dim: Any = None, name: Name = None,
    axis: Any = None,
) -> Tensor:  # fmt: skip
    """Each row's cross entropy, for `labels` that are probabilities and get no gradient."""
    logits, labels, dim, name = _by_position(
        "softmax_cross_entropy_with_logits", given, ["logits", "labels", "dim", "name"],
        labels=labels, logits=logits, dim=dim, name=name,
    )  # fmt: skip
    with name_scope(name, "softmax_cross_entropy_with_logits_sg", [logits, labels]) as scope:
        labels = ops.stop_gradient(labels, name="labels_stop_gradient")
    return softmax_cross_entropy_with_logits_v2(
        labels, logits, dim if axis is None else axis, scope
    )


def sparse_softmax_cross_entropy_with_logits(
    *given: Any, labels: Any = None, logits: Any = None, name: Name = None
) -> Tensor:
    """Each row's cross entropy, for `labels` that are the numbers of classes."""
    logits, labels, name = _by_position(
        "sparse_softmax_cross_entropy_with_logits", given, ["logits", "labels", "name"],
        labels=labels, logits=logits, name=name,
    )  # fmt: skip
    with name_scope(name, "SparseSoftmaxCrossEntropyWithLogits", [labels, logits]) as scope:
        labels, logits = convert_to_tensor(labels), convert_to_tensor(logits)
        _check_sparse_shapes(labels, logits)
        x, inner_name = _widened(logits), scope.rstrip("/").rpartition("/")[2]
        if x.shape.rank == 2:
            loss = SPARSE_CROSS_ENTROPY(x, labels, name=inner_name)[0]
        else:
            loss = SPARSE_CROSS_ENTROPY(_rows(x), ops.reshape(labels, [-1]), name=inner_name)[0]
            loss = ops.reshape(loss, ops.shape(labels))
            loss.set_shape(labels.shape)
        return ops.cast(loss, logits.dtype.base_dtype)


def _check_sparse_shapes(labels: Tensor, logits: Tensor) -> None:
    if logits.shape.rank == 0:
        raise ValueError(f"Logits cannot be scalars - received shape {logits.shape}.")
    if logits.shape and labels.shape and len(labels.shape) != len(logits.shape) - 1:
        raise ValueError(
            f"Rank mismatch: Rank of labels (received {labels.shape.rank}) should equal rank of "
            f"logits minus 1 (received {logits.shape.rank}). The labels are class numbers; for "
            "one-hot rows use softmax_cross_entropy_with_logits."
        )
    if logits.shape and not labels.shape.is_compatible_with(logits.shape[:-1]):
        raise ValueError(
            f"Shape mismatch: The shape of labels (received {labels.shape}) should equal the shape "
            f"of logits except for the last dimension (received {logits.shape})."
        )


def _same_shape(logits: Any, labels: Any) -> tuple[Tensor, Tensor]:
    logits = convert_to_tensor(logits, name="logits")
    labels = convert_to_tensor(labels, preferred_dtype=logits.dtype, name="labels")
    if not labels.shape.is_compatible_with(logits.shape):
        raise ValueError(
            f"logits and labels must have the same shape ({logits.shape} vs {labels.shape})"
        )
    return logits, labels


def sigmoid_cross_entropy_with_logits(
    *given: Any, labels: Any = None, logits: Any = None, name: Name = None, targets: Any = None
) -> Tensor:
    """Each element's cross entropy, as a choice of yes or no by itself."""
    if targets is not None and not releases.OLD_SPELLINGS.accepted:
        raise TypeError(
            "sigmoid_cross_entropy_with_logits() got an unexpected keyword argument 'targets'"
        )
    logits, labels, name = _by_position(
        "sigmoid_cross_entropy_with_logits", given, ["logits", "labels", "name"],
        labels=renamed("targets", targets, "labels", labels), logits=logits, name=name,
    )  # fmt: skip
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        x, labels = _same_shape(logits, labels)
        # Choosing, unlike relu and abs, keeps the gradient right at zero.
        zeros = ops.zeros_like(x)
        positive = x >= zeros
        linear = ops.where(positive, x, zeros) - x * labels
        return ops.add(linear, ops.log1p(ops.exp(ops.where(positive, -x, x))), name=scope)


def _in_release_order(function: str, given: tuple[Any, ...], pair: Any, **named: Any) -> Any:
    """Release 1.0 swapped these functions' first two arguments, and both orders are legal."""
    names = [*(reversed(pair) if releases.OLD_SPELLINGS.meant else pair), *list(named)[2:]]
    if len(given) > len(names):
        raise TypeError(f"{function}() takes at most {len(names)} positional arguments")
    for key, value in zip(names, given):
        named[key] = value if named[key] is None else renamed(key, named[key], key, value)
    return named.values()


def weighted_cross_entropy_with_logits(
    *given: Any, labels: Any = None, logits: Any = None, pos_weight: Any = None, name: Name = None,
    targets: Any = None,
) -> Tensor:  # fmt: skip
    labels, logits, pos_weight, name = _in_release_order(
        "weighted_cross_entropy_with_logits", given, ["labels", "logits"],
        labels=renamed("targets", targets, "labels", labels), logits=logits, pos_weight=pos_weight,
        name=name,
    )  # fmt: skip
    with name_scope(name, "logistic_loss", [logits, labels]) as scope:
        x, labels = _same_shape(logits, labels)
        weights = 1 + (pos_weight - 1) * labels
        # Not softplus: at a logit of exactly 0 programs get this form's gradient.
        softplus = ops.log1p(ops.exp(-ops.abs(x))) + ops.relu(-x)
        return ops.add((1 - labels) * x, weights * softplus, name=scope)


def log_poisson_loss(
    *given: Any, targets: Any = None, log_input: Any = None, compute_full_loss: Any = None,
    name: Name = None,
) -> Tensor:  # fmt: skip
    targets, log_input, compute_full_loss, name = _in_release_order(
        "log_poisson_loss", given, ["targets", "log_input"],
        targets=targets, log_input=log_input, compute_full_loss=compute_full_loss, name=name,
    )  # fmt: skip
    with name_scope(name, "log_poisson_loss", [log_input, targets]):
        x, counts = _same_shape(log_input, targets)
        loss = ops.exp(x) - x * counts
        if not compute_full_loss:
            return loss
        stirling = counts * ops.log(counts) - counts + 0.5 * ops.log(2 * torch.pi * counts)
        return loss + ops.where((counts >= 0) & (counts <= 1), ops.zeros_like(counts), stirling)
