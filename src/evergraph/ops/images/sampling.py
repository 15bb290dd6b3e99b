"""Sampling an image at given points, and the splines that spread a few points' moves over it."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, convert_to_tensor, name_scope
from evergraph.ops.images.framing import height_and_width
from evergraph.ops.images.warping import dense_image_warp

_TINY = 1e-10


def resampler(data: Any, warp: Any, name: str | None = "resampler") -> Tensor:
    """Bilinear samples at the (x, y) of `warp`'s last axis, with zeros around the image."""
    with name_scope(name, "resampler", [data, warp]):
        data, warp = convert_to_tensor(data, name="data"), convert_to_tensor(warp, name="warp")
        data.shape.assert_has_rank(4)
        warp.shape[-1:].assert_is_compatible_with([2])
        places = ops.reverse(warp, [-1])
        corner = ops.floor(places)
        last = ops.cast(list(height_and_width(data)), warp.dtype) - 1
        parts = []
        for step in ([0, 0], [0, 1], [1, 0], [1, 1]):
            pixel = corner + step
            nearest = ops.clip_by_value(pixel, 0, last)
            share = (1 - np.array(step)) + (2 * np.array(step) - 1) * (places - corner)
            down, across = ops.split(share * ops.cast(ops.equal(pixel, nearest), warp.dtype), 2, -1)
            values = ops.gather_nd(data, ops.cast(nearest, dtypes.int32), batch_dims=1)
            parts.append(values * down * across)
        return ops.add_n(parts)


def _radial_basis(points: Tensor, centres: Tensor, order: int) -> Tensor:
    gaps = points[:, :, None] - centres[:, None]
    squares = ops.maximum(ops.reduce_sum(ops.square(gaps), -1), _TINY)
    powers = ops.pow(squares, order / 2)
    return powers if order % 2 else powers * ops.log(squares) / 2


def _with_ones(points: Tensor) -> Tensor:
    return ops.pad(points, [[0, 0], [0, 0], [0, 1]], constant_values=1)


def interpolate_spline(
    train_points: Any, train_values: Any, query_points: Any, order: int,
    regularization_weight: float = 0.0, name: str | None = "interpolate_spline",
) -> Tensor:  # fmt: skip
    """The polyharmonic spline through the training points. All three are [batch, count, size]."""
    with name_scope(name, "interpolate_spline", [train_points, train_values, query_points]):
        centres, values, queries = map(
            convert_to_tensor, (train_points, train_values, query_points)
        )
        if centres.shape.with_rank(3)[2].value is None:
            raise ValueError("The dimensionality of the input points (d) must be statically known.")
        affine = _with_ones(centres)
        terms = affine.shape[2].value
        radial = _radial_basis(centres, centres, order)
        radial += regularization_weight * ops.eye(ops.shape(centres)[1], dtype=centres.dtype)
        constraints = ops.pad(ops.matrix_transpose(affine), [[0, 0], [0, 0], [0, terms]])
        system = ops.concat([ops.concat([radial, affine], 2), constraints], 1)
        weights = ops.matrix_solve(system, ops.pad(values, [[0, 0], [0, terms], [0, 0]]))
        features = ops.concat([_radial_basis(queries, centres, order), _with_ones(queries)], 2)
        return ops.matmul(features, weights)


def _grid(rows: Any, columns: Any) -> np.ndarray:
    return np.stack(np.meshgrid(rows, columns, indexing="ij"), -1).reshape(-1, 2)


def sparse_image_warp(
    image: Any, source_control_point_locations: Any, dest_control_point_locations: Any,
    interpolation_order: int = 2, regularization_weight: float = 0.0, num_boundary_points: int = 0,
    name: str | None = "sparse_image_warp",
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The warped images and their dense flow. Boundary points are held still."""
    with name_scope(name, "sparse_image_warp", [image, dest_control_point_locations]):
        image, targets = convert_to_tensor(image), convert_to_tensor(dest_control_point_locations)
        moves = targets - source_control_point_locations
        if not image.shape.with_rank(4)[1:3].is_fully_defined():
            raise ValueError(f"The images' height and width must be known, not {image.shape}.")
        sizes = image.shape.as_list()[1:3]

        def for_each_image(points: np.ndarray) -> Tensor:
            return ops.tile(ops.constant(points[None], targets.dtype), [ops.shape(image)[0], 1, 1])

        if num_boundary_points > 0:
            lattice = _grid(*(np.linspace(0, size - 1, num_boundary_points + 1) for size in sizes))
            edge = lattice[((lattice == 0) | (lattice == lattice[-1])).any(1)]
            targets = ops.concat([targets, for_each_image(edge)], 1)
            moves = ops.pad(moves, [[0, 0], [0, len(edge)], [0, 0]])
        pixels = for_each_image(_grid(*(np.arange(float(size)) for size in sizes)))
        flow = interpolate_spline(
            targets, moves, pixels, interpolation_order, regularization_weight
        )
        flow = ops.reshape(flow, [-1, *sizes, 2])
        flow.set_shape(image.shape[:3].concatenate([2]))
        return dense_image_warp(image, flow), flow
