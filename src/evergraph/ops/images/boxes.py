"""Boxes in an image: cutting them out, drawing them, and choosing one at random."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    Effect,
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    merge_sizes,
    name_scope,
)
from evergraph.ops.arrays.common import invalid
from evergraph.ops.context import Context
from evergraph.ops.images.resizing import resized_shape
from evergraph.ops.random.basic import STATEFUL
from evergraph.ops.random.streams import seed_attrs, stream_of
from evergraph.ops.static import static_shape
from evergraph.ops.values import Value, torch_dtype

__all__ = [
    "crop_and_resize",
    "draw_bounding_boxes",
    "extract_glimpse",
    "sample_distorted_bounding_box",
]

_METHOD = attr.one_of("bilinear", "nearest")("bilinear")
_BOXES = "boxes: float32, box_ind: int32"
CROP_AND_RESIZE = OpDef(
    f"CropAndResize(image: T, {_BOXES}, #crop_size: int32) -> float32",
    T=attr.REAL,
    method=_METHOD,
    extrapolation_value=attr.FLOAT(0),
)
CROP_GRAD_IMAGE = OpDef(
    f"CropAndResizeGradImage(grads: float32, {_BOXES}, #image_size: int32) -> T", method=_METHOD
)
CROP_GRAD_BOXES = OpDef(
    f"CropAndResizeGradBoxes(grads: float32, image: T, {_BOXES}) -> float32", method=_METHOD
)


def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_ind: Any = None,
    crop_size: Any = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
    box_indices: Any = None,
) -> Tensor:
    owners = renamed("box_indices", box_indices, "box_ind", box_ind)
    return CROP_AND_RESIZE(
        image,
        boxes,
        owners,
        crop_size,
        method=method,
        extrapolation_value=extrapolation_value,
        name=name,
    )


@CROP_AND_RESIZE.shape
def _(images: Tensor, boxes: Tensor, owners: Tensor, size: Tensor) -> Any:
    count = merge_sizes(
        boxes.shape.merge_with([None, 4])[0].value, owners.shape.with_rank(1)[0].value
    )
    return [count, *resized_shape(images, size)[1:]]


class _Samples:
    """Where each crop's pixels fall in the images, seen as one list of pixels."""

    def __init__(self, shape: Any, boxes: Value, owners: Value, size: Any, method: str) -> None:
        if len(shape) != 4 or min(*shape[1:3], *size) <= 0:
            raise invalid("The image must be 4-D, and its dimensions and the crop's positive")
        if ((owners < 0) | (owners >= shape[0])).any():
            raise errors.OutOfRangeError.of("box_index has values outside [0, batch_size)")
        boxes, self.width = boxes.reshape(-1, 4), shape[2]
        self.first = owners.long().view(-1, 1, 1) * (shape[1] * shape[2])
        y, x = (self._places(boxes[:, axis::2], shape[axis + 1], size[axis]) for axis in (0, 1))
        y, x = y[:, :, None], x[:, None, :]
        self.inside = ((y >= 0) & (y <= shape[1] - 1) & (x >= 0) & (x <= shape[2] - 1))[..., None]
        self.y, self.x = (
            y.nan_to_num().clamp(0, shape[1] - 1),
            x.nan_to_num().clamp(0, shape[2] - 1),
        )
        if method == "nearest":
            self.y, self.x = (self.y + 0.5).floor(), (self.x + 0.5).floor()
        self.down, self.across = self.y.frac()[..., None], self.x.frac()[..., None]

    @staticmethod
    def _places(ends: Value, old: int, new: int) -> Value:
        start, end = ends[:, :1], ends[:, 1:]
        if new == 1:
            return 0.5 * (start + end) * (old - 1)
        return start * (old - 1) + torch.arange(new).to(ends) * (
            (end - start) * (old - 1) / (new - 1)
        )

    def corners(self) -> Iterator[Value]:
        """Top left, top right, bottom left, bottom right."""
        for y, x in itertools.product(
            (self.y.floor(), self.y.ceil()), (self.x.floor(), self.x.ceil())
        ):
            yield self.first + y.long() * self.width + x.long()

    def read(self, images: Value) -> list[Value]:
        pixels = images.flatten(0, 2)
        return [torch.embedding(pixels, places).float() for places in self.corners()]


@CROP_AND_RESIZE.kernel
def _(
    images: Value,
    boxes: Value,
    owners: Value,
    size: list[int],
    *,
    method: str,
    extrapolation_value: float,
) -> Value:
    at = _Samples(images.shape, boxes, owners, size, method)
    a, b, c, d = at.read(images)
    crops = a.lerp_(b, at.across).lerp_(c.lerp_(d, at.across), at.down)
    return crops.masked_fill_(~at.inside, extrapolation_value)


@CROP_GRAD_IMAGE.kernel
def _(
    grad: Value, boxes: Value, owners: Value, shape: list[int], *, method: str, T: DType
) -> Value:
    at = _Samples(shape, boxes, owners, grad.shape[1:3], method)
    total = grad.new_zeros(math.prod(shape[:3]), shape[3])
    weights = itertools.product((1 - at.down, at.down), (1 - at.across, at.across))
    for places, (down, across) in zip(at.corners(), weights):
        total.index_add_(0, places.reshape(-1), (grad * (down * across * at.inside)).flatten(0, 2))
    return total.view(shape).to(torch_dtype(T))


@CROP_GRAD_BOXES.kernel
def _(grad: Value, images: Value, boxes: Value, owners: Value) -> Value:
    at = _Samples(images.shape, boxes, owners, grad.shape[1:3], "bilinear")
    (a, b, c, d), grad = at.read(images), grad * at.inside
    down = (grad * (c - a).lerp(d - b, at.across)).sum((2, 3)) * (images.shape[1] - 1)
    across = (grad * (b - a).lerp(d - c, at.down)).sum((1, 3)) * (images.shape[2] - 1)
    ends = [
        slopes
        @ (
            torch.linspace(0, 1, count) if (count := slopes.shape[1]) > 1 else torch.tensor([0.5])
        ).to(grad)
        for slopes in (down, across)
    ]
    return torch.stack([down.sum(1) - ends[0], across.sum(1) - ends[1], *ends], 1)


CROP_GRAD_IMAGE.shape(lambda grad, boxes, owners, shape: static_shape(shape))
CROP_GRAD_BOXES.shape(lambda grad, images, boxes, owners: boxes.shape)


@CROP_AND_RESIZE.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    images, boxes, owners, _ = op.inputs
    to_images = None
    if images.dtype.is_floating:
        to_images = CROP_GRAD_IMAGE(
            grad, boxes, owners, ops.shape(images), T=images.dtype, method=op.attrs["method"]
        )
    return [to_images, CROP_GRAD_BOXES(grad, images, boxes, owners), None, None]


_DRAWN: dict[str, Any] = {"on_host": True, "T": attr.FLOATING(dtypes.float32)}
DRAW_BOXES = OpDef("DrawBoundingBoxes(images: T, boxes: float32) -> T", **_DRAWN)
DRAW_BOXES_V2 = OpDef(
    "DrawBoundingBoxesV2(images: T, boxes: float32, colors: float32) -> T", **_DRAWN
)
_PALETTE = np.array([
    [1, 1, 0, 1], [0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 0, 1], [0.5, 0, 0.5, 1],
    [0.5, 0.5, 0, 1], [0.5, 0, 0, 1], [0, 0, 0.5, 1], [0, 1, 1, 1], [1, 0, 1, 1],
])  # fmt: skip


def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, name: str | None = None, colors: Any = None
) -> Tensor:
    if colors is None:
        return DRAW_BOXES(images, boxes, name=name)
    return DRAW_BOXES_V2(images, boxes, colors, name=name)


def _drawn(images: np.ndarray, boxes: np.ndarray, colours: Any = ()) -> np.ndarray:
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4) or boxes.shape[::2] != (len(images), 4):
        raise invalid("Need images [batch, height, width, 1 or 3 or 4] and boxes [batch, count, 4]")
    images, (_, height, width, depth) = images.copy(), images.shape
    if not len(colours):
        colours = _PALETTE if depth > 1 else [[1]]
    corners = (boxes * np.array([height - 1, width - 1] * 2, np.float32)).astype(np.int64).tolist()
    for image, its_boxes in zip(images, corners):
        for (top, left, bottom, right), colour in zip(its_boxes, itertools.cycle(colours)):
            if top > bottom or left > right or min(bottom, right) < 0:
                continue
            rows = [y for y in (top, bottom) if 0 <= y < height]
            columns = [x for x in (left, right) if 0 <= x < width]
            image[rows, max(left, 0) : right + 1] = colour[:depth]
            image[max(top, 0) : bottom + 1, columns] = colour[:depth]
    return images


for _definition in (DRAW_BOXES, DRAW_BOXES_V2):
    _definition.shape(lambda images, *others: images.shape.with_rank(4))
    _definition.kernel(_drawn)
    _definition.no_gradient()

_SAMPLING: dict[str, Any] = {
    "T": attr.INTEGER,
    "aspect_ratio_range": attr.FLOATS([0.75, 1.33]),
    "area_range": attr.FLOATS([0.05, 1]),
    "max_attempts": attr.INT(100),
    "use_image_if_no_bounding_boxes": attr.BOOL(False),
    **STATEFUL,
}
_SAMPLED = "begin: T, size: T, bboxes: float32"
SAMPLE_BOX = OpDef(
    f"SampleDistortedBoundingBox(#image_size: T, bounding_boxes: float32) -> {_SAMPLED}",
    min_object_covered=attr.FLOAT(0.1),
    **_SAMPLING,
)
SAMPLE_BOX_V2 = OpDef(
    "SampleDistortedBoundingBoxV2(#image_size: T, bounding_boxes: float32, "
    f"#min_object_covered: float32) -> {_SAMPLED}",
    **_SAMPLING,
)


class SampledBox(NamedTuple):
    begin: Tensor
    size: Tensor
    bboxes: Tensor


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: int | None = None,
    seed2: int | None = None,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampledBox:
    with name_scope(name, "sample_distorted_bounding_box"):
        seeds = {"seed": seed, "seed2": seed2} if seed or seed2 else seed_attrs(None)
        return SampledBox(
            *SAMPLE_BOX_V2(
                image_size,
                bounding_boxes,
                min_object_covered,
                aspect_ratio_range=aspect_ratio_range,
                area_range=area_range,
                max_attempts=max_attempts,
                use_image_if_no_bounding_boxes=use_image_if_no_bounding_boxes,
                **seeds,
            )
        )


def _random_window(
    generator: np.random.Generator, height: int, width: int, op: Operation
) -> list[int] | None:
    """A window of a random aspect ratio and height whose area is in range, if there is one."""
    ratio = generator.uniform(*op.attrs["aspect_ratio_range"])
    least, most = (share * height * width for share in op.attrs["area_range"])
    tallest = min(round(math.sqrt(most / ratio)), height, int((width + 0.5 - 1e-7) / ratio))
    rows = int(generator.integers(min(round(math.sqrt(least / ratio)), tallest), tallest + 1))
    columns = round(rows * ratio)
    if not least <= rows * columns <= most or columns > width:
        return None
    top, left = generator.integers([max(height - rows, 1), max(width - columns, 1)]).tolist()
    return [top, left, top + rows, left + columns]


def _sample_box(
    size: list[int], boxes: np.ndarray, *given: float, op: Operation, context: Context
) -> tuple[Any, ...]:
    height, width, _ = size
    covered = given[0] if given else op.attrs["min_object_covered"]
    if (
        min(height, width, *op.attrs["aspect_ratio_range"], *op.attrs["area_range"]) <= 0
        or max(op.attrs["area_range"]) > 1
    ):
        raise invalid(
            "The image's size and aspect_ratio_range must be positive, and area_range in (0, 1]"
        )
    if ((boxes < 0) | (boxes > 1)).any():
        raise invalid(f"All bounding box coordinates must be in [0.0, 1.0]: {boxes.tolist()}")
    if not boxes.size and not op.attrs["use_image_if_no_bounding_boxes"]:
        raise invalid(
            "No bounding boxes provided as input. One must enable "
            "use_image_if_no_bounding_boxes if you wish to not provide any bounding boxes."
        )
    whole = [0, 0, height, width]
    objects = (
        (boxes.reshape(-1, 4) * (whole[2:] * 2)).astype(int) if boxes.size else np.array([whole])
    )
    areas = (objects[:, 2:] - objects[:, :2]).prod(1)
    generator, window = stream_of(op, context).generator(), whole
    for _ in range(op.attrs["max_attempts"]):
        if tried := _random_window(generator, height, width, op):
            sides = np.minimum(objects[:, 2:], tried[2:]) - np.maximum(objects[:, :2], tried[:2])
            if ((areas > 0) & (sides.clip(0).prod(1) >= covered * areas)).any():
                window = tried
                break
    top, left, bottom, right = window
    return [top, left, 0], [bottom - top, right - left, -1], np.divide([[window]], whole[2:] * 2)


for _definition in (SAMPLE_BOX, SAMPLE_BOX_V2):
    _definition.shape(lambda *inputs: [[3], [3], [1, 1, 4]])
    _definition.kernel(_sample_box)
    _definition.no_gradient()

EXTRACT_GLIMPSE = OpDef(
    "ExtractGlimpse(input: float32, #size: int32, offsets: float32) -> float32",
    effect=Effect.STATE,
    on_host=True,
    centered=attr.BOOL(True),
    normalized=attr.BOOL(True),
    uniform_noise=attr.BOOL(True),
    noise=attr.one_of("uniform", "gaussian", "zero")("uniform"),
)
EXTRACT_GLIMPSE.shape(lambda images, size, offsets: resized_shape(images, size))
EXTRACT_GLIMPSE.no_gradient()


def extract_glimpse(
    input: TensorLike,
    size: Any,
    offsets: Any,
    centered: bool = True,
    normalized: bool = True,
    uniform_noise: bool = True,
    name: str | None = None,
) -> Tensor:
    noise = "uniform" if uniform_noise else "gaussian"
    return EXTRACT_GLIMPSE(
        input,
        size,
        offsets,
        centered=centered,
        normalized=normalized,
        uniform_noise=uniform_noise,
        noise=noise,
        name=name,
    )


@EXTRACT_GLIMPSE.kernel
def _(
    images: np.ndarray, size: list[int], offsets: np.ndarray, *, op: Operation, context: Context
) -> np.ndarray:
    whole = np.array(images.shape[1:3], np.float32)
    centres = offsets * whole if op.attrs["normalized"] else offsets
    centres = (centres + whole) / 2 if op.attrs["centered"] else centres
    generator = context.private(op, lambda: np.random.default_rng(0))
    noise = "uniform" if op.attrs["uniform_noise"] else op.attrs["noise"]
    glimpses = np.zeros((len(images), *size, images.shape[3]), np.float32)
    for image, glimpse, corner in zip(images, glimpses, centres - np.divide(size, 2), strict=True):
        y, x = (range(int(start), int(start) + count) for count, start in zip(size, corner))
        top, left = max(y.start, 0), max(x.start, 0)
        part = image[top : max(y.stop, 0), left : max(x.stop, 0)]
        if noise == "uniform" and part.size < glimpse.size:
            glimpse[:] = generator.uniform(image.min(), image.max(), glimpse.shape)
        elif noise == "gaussian" and part.size < glimpse.size:
            drawn = generator.normal(image.mean((0, 1)), image.std((0, 1)), glimpse.shape)
            glimpse[:] = drawn.clip(image.min((0, 1)), image.max((0, 1)))
        glimpse[top - y.start :, left - x.start :][: len(part), : part.shape[1]] = part
    return glimpses
