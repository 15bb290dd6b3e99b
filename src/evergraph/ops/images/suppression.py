"""Non-maximum suppression: keeps the best boxes, and drops those that overlap a better one.

The kernels are in `backends/cpu/host`.
"""

from typing import Any, NamedTuple

from evergraph.base import dtypes
from evergraph.graph import OpDef, Tensor, TensorLike, attr, merge_sizes, name_scope
from evergraph.ops.static import static_int

__all__ = [
    "combined_non_max_suppression", "non_max_suppression", "non_max_suppression_overlaps",
    "non_max_suppression_padded", "non_max_suppression_with_scores",
]  # fmt: skip

_LOWEST = float("-inf")
_FLOAT = attr.FLOATING(dtypes.float32)
_TYPES: dict[str, Any] = {"on_host": True, "T": _FLOAT, "T_threshold": _FLOAT}
_BOXES = "boxes: T, scores: T, #max_output_size: int32"
_LIMITS = "iou_threshold: T_threshold, score_threshold: T_threshold"
_PADDED: dict[str, Any] = {"pad_to_max_output_size": attr.BOOL(False)}

NMS = OpDef(
    "NonMaxSuppression(boxes: float32, scores: float32, #max_output_size: int32) -> int32",
    on_host=True,
    iou_threshold=attr.FLOAT(0.5),
)
NMS_V2 = OpDef(f"NonMaxSuppressionV2({_BOXES}, iou_threshold: T_threshold) -> int32", **_TYPES)
NMS_V3 = OpDef(f"NonMaxSuppressionV3({_BOXES}, {_LIMITS}) -> int32", **_TYPES)
NMS_V4 = OpDef(
    f"NonMaxSuppressionV4({_BOXES}, {_LIMITS}) -> selected_indices: int32, valid_outputs: int32",
    **_TYPES,
    **_PADDED,
)
NMS_V5 = OpDef(
    f"NonMaxSuppressionV5({_BOXES}, iou_threshold: T, score_threshold: T, soft_nms_sigma: T) "
    "-> selected_indices: int32, selected_scores: T, valid_outputs: int32",
    on_host=True,
    T=_FLOAT,
    **_PADDED,
)
NMS_WITH_OVERLAPS = OpDef(
    "NonMaxSuppressionWithOverlaps(overlaps: float32, scores: float32, #max_output_size: int32, "
    "overlap_threshold: float32, score_threshold: float32) -> int32",
    on_host=True,
)
COMBINED_NMS = OpDef(
    "CombinedNonMaxSuppression(boxes: float32, scores: float32, #max_output_size_per_class: int32, "
    "#max_total_size: int32, iou_threshold: float32, score_threshold: float32) -> nmsed_boxes: "
    "float32, nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32",
    on_host=True,
    pad_per_class=attr.BOOL(False),
    clip_boxes=attr.BOOL(True),
)


class CombinedNonMaxSuppression(NamedTuple):
    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = _LOWEST,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "non_max_suppression"):
        return NMS_V3(boxes, scores, max_output_size, iou_threshold, score_threshold)


def non_max_suppression_padded(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = _LOWEST,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    with name_scope(name, "non_max_suppression_padded"):
        return NMS_V4(
            boxes,
            scores,
            max_output_size,
            iou_threshold,
            score_threshold,
            pad_to_max_output_size=pad_to_max_output_size,
        )


def non_max_suppression_with_scores(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = _LOWEST,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    with name_scope(name, "non_max_suppression_with_scores"):
        return NMS_V5(
            boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma
        )[:2]


def non_max_suppression_overlaps(
    overlaps: Any,
    scores: TensorLike,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = _LOWEST,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "non_max_suppression_overlaps"):
        return NMS_WITH_OVERLAPS(
            overlaps, scores, max_output_size, overlap_threshold, score_threshold
        )


def combined_non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = _LOWEST,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> CombinedNonMaxSuppression:
    with name_scope(name, "combined_non_max_suppression"):
        limits = max_output_size_per_class, max_total_size, iou_threshold, score_threshold
        return CombinedNonMaxSuppression(
            *COMBINED_NMS(
                boxes, scores, *limits, pad_per_class=pad_per_class, clip_boxes=clip_boxes
            )
        )


def _chosen_shape(boxes: Tensor, scores: Tensor, most: Tensor, *limits: Tensor, op: Any) -> Any:
    for scalar in (most, *limits):
        if scalar.shape.rank not in (0, None):
            raise ValueError(f"Shape must be rank 0 but is rank {scalar.shape.rank}")
    count, width = boxes.shape.with_rank(2).as_list()
    merge_sizes(count, scores.shape.with_rank(1)[0].value)
    merge_sizes(width, count if op.definition is NMS_WITH_OVERLAPS else 4)
    chosen = [static_int(most) if op.attrs.get("pad_to_max_output_size") else None]
    return chosen if len(op.outputs) == 1 else [chosen] * (len(op.outputs) - 1) + [[]]


for _definition in (NMS, NMS_V2, NMS_V3, NMS_V4, NMS_V5, NMS_WITH_OVERLAPS):
    _definition.shape(_chosen_shape)
    _definition.no_gradient()


@COMBINED_NMS.shape
def _(
    boxes: Tensor, scores: Tensor, each: Tensor, total: Tensor, *limits: Tensor, pad_per_class: bool
) -> Any:
    batch, _, classes = scores.shape.with_rank(3).as_list()
    boxes.shape.merge_with([batch, None, None, 4])
    count, most = static_int(total), static_int(each)
    if pad_per_class:
        count = (
            None if count is None or most is None or classes is None else min(count, most * classes)
        )
    return [[batch, count, 4], [batch, count], [batch, count], [batch]]
