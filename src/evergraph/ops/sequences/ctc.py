"""The connectionist temporal classification loss (Graves et al., 2006). The blank is last."""

import itertools
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, errors, releases
from evergraph.graph import (
    OpDef,
    Operation,
    SparseTensor,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    name_scope,
)

__all__ = ["collapse_repeated", "ctc_loss", "ctc_loss_v2", "ctc_unique_labels"]

CTC_LOSS = OpDef(
    "CTCLoss(inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32) "
    "-> loss: T, gradient: T",
    on_host=True,
    preprocess_collapse_repeated=attr.BOOL(False),
    ctc_merge_repeated=attr.BOOL(True),
    ignore_longer_outputs_than_inputs=attr.BOOL(False),
    T=attr.FLOATING(dtypes.float32),
)


def ctc_loss(
    labels: TensorLike, inputs: Any = None, sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False, ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False, time_major: bool = True,
    logits: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    if isinstance(inputs, SparseTensor) and releases.CTC_INPUTS_FIRST.accepted:
        labels, inputs = inputs, labels
    if not isinstance(labels, SparseTensor):
        raise TypeError("Expected labels (first argument) to be a SparseTensor")
    if (inputs is None) == (logits is None):
        raise ValueError("Specify exactly one of 'logits' and 'inputs'")
    x = convert_to_tensor(inputs if logits is None else logits)
    return CTC_LOSS(
        x if time_major else ops.transpose(x, [1, 0, 2]),
        labels.indices,
        labels.values,
        sequence_length,
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    )[0]


@CTC_LOSS.shape
def _(x: Tensor, indices: Tensor, values: Tensor, lengths: Tensor) -> Any:
    shape = x.shape.with_rank(3)
    rows = shape[1:2].merge_with(lengths.shape.with_rank(1))
    return [rows, shape[:1].concatenate(rows).concatenate(shape[2:])]


def check_lengths(
    x: np.ndarray,
    lengths: np.ndarray,
    too_long: type[errors.OpError] = errors.FailedPreconditionError,
) -> None:
    if x.ndim != 3:
        raise errors.InvalidArgumentError.of("inputs is not a 3-Tensor")
    if lengths.shape != x.shape[1:2]:
        raise errors.InvalidArgumentError.of(
            f"len(sequence_length) != batch_size. len(sequence_length): {lengths.size} "
            f"batch_size: {x.shape[1]}. The inputs are [time, batch, classes]."
        )
    for row in np.flatnonzero((lengths > len(x)) | (lengths < 0))[:1]:
        raise too_long.of(
            f"sequence_length({row}) <= {len(x)} and >= 0 must hold, but it is {lengths[row]}."
        )


def _label_rows(indices: Any, values: Any, rows: int, blank: int, collapse: bool) -> list[Any]:
    def where(row: int, labels: np.ndarray) -> str:
        return f"batch: {row} num_classes: {blank + 1} labels: {labels}"

    owners = indices[:, 0]
    if len(owners) and not 0 <= owners.min() <= owners.max() < rows:
        raise errors.InvalidArgumentError.of(
            f"labels batch index must be between 0 and {rows} but saw: {owners.max()}"
        )
    if (np.diff(owners) < 0).any():
        raise errors.InvalidArgumentError.of("label SparseTensor is not valid: out of order.")
    ends = np.searchsorted(owners, np.arange(rows + 1)).tolist()
    given = [values[start:end] for start, end in itertools.pairwise(ends)]
    if not collapse and values.min(initial=0) >= 0 and values.max(initial=0) < blank:
        return given
    labelled = []
    for row, labels in enumerate(given):
        if collapse:
            labels = labels[np.diff(labels, prepend=labels[:1] - 1) != 0]
        is_label = labels < blank
        if (labels < 0).any():
            raise errors.InvalidArgumentError.of(
                f"All labels must be nonnegative integers, {where(row, labels)}"
            )
        if is_label[is_label.sum() :].any():
            raise errors.InvalidArgumentError.of(
                "Saw a non-null label (index >= num_classes - 1) following a null label, "
                f"{where(row, labels)}. The last class is the blank, so the inputs need one class "
                "more than the labels."
            )
        labelled.append(labels[is_label])
    return labelled


def checked_labels(
    x: np.ndarray, indices: Any, values: Any, lengths: Any, collapse: bool, may_be_longer: bool
) -> list[Any]:
    """Each row's labels, for the kernel, which is in `backends/cpu/host`."""
    check_lengths(x, lengths, errors.InvalidArgumentError)
    if not x.size:
        raise errors.InvalidArgumentError.of(f"The inputs must not be empty, but are {x.shape}.")
    rows = _label_rows(indices, values, x.shape[1], x.shape[2] - 1, collapse)
    needed = np.array([len(each) for each in rows])
    for row in np.flatnonzero(needed > lengths)[: 0 if may_be_longer else 1]:
        raise errors.InvalidArgumentError.of(
            f"Not enough time for target transition sequence (required: {needed[row]}, available: "
            f"{lengths[row]}) in row {row}. ignore_longer_outputs_than_inputs skips such rows."
        )
    return rows


@CTC_LOSS.gradient
def _(op: Operation, grad: Tensor, _: Any) -> list[Tensor | None]:
    message = "Currently there is no way to take the second derivative of ctc_loss."
    slope = ops.prevent_gradient(op.outputs[1], message)
    return [ops.expand_dims(grad, 1) * slope, None, None, None]


def ctc_loss_v2(
    labels: TensorLike, logits: TensorLike, label_length: Any, logit_length: Any,
    logits_time_major: bool = True, unique: Any = None, blank_index: Any = None,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Dense labels have the blank first by default. `unique` only ever made it faster."""
    with name_scope(name, "ctc_loss_dense", [logits, logit_length]):
        logits = convert_to_tensor(logits)
        if not isinstance(labels, SparseTensor):
            places = ops.where(ops.sequence_mask(label_length, ops.shape(labels)[1]))
            extent = ops.shape(labels, out_type=dtypes.int64)
            labels = SparseTensor(places, ops.gather_nd(labels, places), extent)
        elif blank_index is None:
            raise ValueError("blank_index must be given when using SparseTensor labels.")
        blank = ops.cast(0 if blank_index is None else blank_index, dtypes.int32)
        blank %= ops.shape(logits)[2]
        moved = [logits[:, :, :blank], logits[:, :, blank + 1 :], logits[:, :, blank : blank + 1]]
        values = ops.cast(labels.values, dtypes.int32)
        values -= ops.cast(values >= blank, dtypes.int32)
        labels = SparseTensor(labels.indices, values, labels.dense_shape)
        lengths = ops.cast(logit_length, dtypes.int32)
        return ctc_loss(labels, ops.concat(moved, 2), lengths, time_major=logits_time_major)


def ctc_unique_labels(labels: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    def unique(row: Tensor) -> tuple[Tensor, Tensor]:
        values, places = ops.unique(row)
        padded = ops.pad(values, [[0, ops.size(row) - ops.size(values)]])
        return ops.cast(padded, dtypes.int64), places

    with name_scope(name, "ctc_unique_labels", [labels]):
        return ops.map_fn(unique, convert_to_tensor(labels), (dtypes.int64, dtypes.int32))


def collapse_repeated(
    labels: TensorLike, seq_length: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    with name_scope(name, "collapse_repeated_labels", [labels, seq_length]):
        labels, seq_length = convert_to_tensor(labels), convert_to_tensor(seq_length)
        first = ops.ones_like(labels[:, :1], dtypes.bool)
        is_new = ops.concat([first, ops.not_equal(labels[:, 1:], labels[:, :-1])], 1)
        kept = ops.logical_and(is_new, ops.sequence_mask(seq_length, ops.shape(labels)[1]))
        counts = ops.reduce_sum(ops.cast(kept, dtypes.int32), 1)
        slots = ops.sequence_mask(counts)
        shape = ops.shape(slots, out_type=dtypes.int64)
        collapsed = ops.scatter_nd(ops.where(slots), ops.boolean_mask(labels, kept), shape)
        return collapsed, ops.cast(counts, seq_length.dtype)
