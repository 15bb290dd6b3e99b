"""The kernels of non-maximum suppression."""

from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array
from evergraph.backends.cpu.host.language import along, native
from evergraph.ops.arrays.common import invalid
from evergraph.ops.images import suppression as ops


@native
def _intersection_over_union(a: Array, b: Array) -> Any:
    a_low, a_high = [[pick(a[i], a[i + 2]) for i in (0, 1)] for pick in (min, max)]
    b_low, b_high = [[pick(b[i], b[i + 2]) for i in (0, 1)] for pick in (min, max)]
    sides = [max(min(a_high[i], b_high[i]) - max(a_low[i], b_low[i]), 0) for i in (0, 1)]
    shared = sides[0] * sides[1]
    a_area = (a_high[0] - a_low[0]) * (a_high[1] - a_low[1])
    b_area = (b_high[0] - b_low[0]) * (b_high[1] - b_low[1])
    return shared / (a_area + b_area - shared) if shared > 0 else 0


@native
def _is_before(scores: Array, one: int, other: int) -> bool:
    return (scores[one] > scores[other]) | (scores[one] == scores[other]) & (one < other)


@native
def _sink(heap: Array, size: int, scores: Array, place: int) -> None:
    item = heap[place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and _is_before(scores, heap[child + 1], heap[child])
        if _is_before(scores, item, heap[child]):
            break
        heap[place], place = heap[child], child
    heap[place] = item


@native(short_rows=True)
def _choose(
    boxes: Array, are_overlaps: bool, scores: Array, limit: float, least: float, decay: float,
    heap: Array, compared: Array, chosen: Array,
) -> int:  # fmt: skip
    """Takes the best box off a heap, and compares it with those chosen since it was last on top."""
    size = count = 0
    for i in along(scores):
        if scores[i] > least:
            heap[size] = i
            size += 1
    for parent in range(size // 2 - 1, -1, -1):
        _sink(heap, size, scores, parent)
    while size and count < len(chosen):
        best = heap[0]
        before, is_out = scores[best], False
        for j in range(count - 1, compared[best] - 1, -1):
            if are_overlaps:
                shared = boxes[best, chosen[j]]
            else:
                shared = _intersection_over_union(boxes[best], boxes[chosen[j]])
            if shared >= limit and shared != 0:
                is_out = True
                break
            if decay:
                scores[best] *= np.exp(decay * shared * shared)
        compared[best] = count
        is_chosen = not is_out and scores[best] == before
        if is_chosen:
            chosen[count] = best
            count += 1
        if is_chosen or is_out or not scores[best] > least:
            size -= 1
            heap[0] = heap[size]
        _sink(heap, size, scores, 0)
    return count


def _greedy(
    boxes: Array,
    are_overlaps: bool,
    scores: Array,
    most: int,
    limit: Any,
    least: Any,
    sigma: Any = 0,
) -> tuple[Array, Array]:
    dtype = np.promote_types(scores.dtype, np.float32)
    boxes, scores = boxes.astype(dtype, copy=False), scores.astype(dtype)
    chosen = np.empty(max(0, min(most, len(scores))), np.int32)
    limits = float(limit), float(least), -0.5 / float(sigma) if sigma else 0.0
    count = _choose(boxes, are_overlaps, scores, *limits, *np.zeros((2, len(scores)), int), chosen)
    return chosen[:count], scores[chosen[:count]]


def _suppress(
    boxes: Array, scores: Array, most: int, limit: Any, least: Any = -np.inf, sigma: Any = 0
) -> tuple[Array, Array]:
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        raise invalid(
            "boxes must be 2-D with 4 columns and a row for each score, but the shapes are "
            f"{boxes.shape} and {scores.shape}"
        )
    if not 0 <= limit <= 1 or sigma < 0:
        raise invalid("iou_threshold must be in [0, 1], and soft_nms_sigma must be >= 0")
    return _greedy(boxes, False, scores, most, limit, least, sigma)


@ops.NMS.kernel
def _(boxes: Array, scores: Array, most: int, *, iou_threshold: float) -> Array:
    return _suppress(boxes, scores, most, np.float32(iou_threshold))[0]


ops.NMS_V2.kernel(lambda *inputs: _suppress(*inputs)[0])
ops.NMS_V3.kernel(lambda *inputs: _suppress(*inputs)[0])


@ops.NMS_V5.kernel
def _with_count(*inputs: Any, pad_to_max_output_size: bool) -> tuple[Any, ...]:
    chosen, scores = _suppress(*inputs)
    padding = np.zeros(max(0, inputs[2] - len(chosen)) * pad_to_max_output_size, np.int8)
    return np.concatenate([chosen, padding]), np.concatenate([scores, padding]), len(chosen)


@ops.NMS_V4.kernel
def _(*inputs: Any, pad_to_max_output_size: bool) -> tuple[Any, ...]:
    return _with_count(*inputs, pad_to_max_output_size=pad_to_max_output_size)[::2]


@ops.NMS_WITH_OVERLAPS.kernel
def _(overlaps: Array, scores: Array, *limits: Any) -> Array:
    if scores.ndim != 1 or overlaps.shape != scores.shape * 2:
        raise invalid(f"overlaps must be square with a row for each score, not {overlaps.shape}")
    return _greedy(overlaps, True, scores, *limits)[0]


@ops.COMBINED_NMS.kernel
def _(
    boxes: Array, scores: Array, each: int, total: int, limit: Any, least: Any, *,
    pad_per_class: bool, clip_boxes: bool,
) -> tuple[Any, ...]:  # fmt: skip
    batch, count, classes = scores.shape
    boxes = np.broadcast_to(boxes, (batch, count, classes, 4))
    total = min(total, each * classes) if pad_per_class else total
    table, counts = np.zeros((batch, total, 6), np.float32), np.zeros(batch, np.int32)
    for image in range(batch if classes else 0):
        found = [
            _suppress(boxes[image, :, kind], scores[image, :, kind], each, limit, least)[0]
            for kind in range(classes)
        ]
        places, kinds = np.concatenate(found), np.arange(classes).repeat(list(map(len, found)))
        best = np.argsort(-scores[image, places, kinds], kind="stable")[:total]
        kept = image, places[best], kinds[best]
        table[image, : len(best)] = np.column_stack([boxes[kept], scores[kept], kinds[best]])
        counts[image] = len(best)
    corners = table[..., :4].clip(0, 1) if clip_boxes else table[..., :4]
    return corners, table[..., 4], table[..., 5], counts
