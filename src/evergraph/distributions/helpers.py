"""Functions that help to make distributions' parameters and to describe samples."""

import math
from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, convert_to_tensor, name_scope
from evergraph.ops.arrays.common import size_along


def softplus_inverse(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "softplus_inverse", [x]):
        x = convert_to_tensor(x)
        return x + ops.log(-ops.expm1(-x))


def matrix_diag_transform(matrix: Any, transform: Any = None, name: str | None = None) -> Tensor:
    with name_scope(name, "matrix_diag_transform", [matrix]):
        if transform is None:
            return convert_to_tensor(matrix)
        return ops.matrix_set_diag(matrix, transform(ops.matrix_diag_part(matrix)))


def fill_triangular(x: Any, upper: bool = False, name: str | None = None) -> Tensor:
    """Triangular matrices from the last axis, filled in a clockwise spiral."""
    with name_scope(name, "fill_triangular", [x]):
        x = convert_to_tensor(x)
        count = size_along(x, -1)
        side: Any
        if isinstance(count, int):
            side = math.isqrt(2 * count)
            if side * (side + 1) != 2 * count:
                raise ValueError(
                    f"Input right-most shape ({count}) does not correspond to a triangular matrix."
                )
        else:
            side = ops.to_int32(ops.sqrt(ops.to_double(2 * count)))
        rest = x[..., side:]
        both = ops.concat([x, rest[..., ::-1]] if upper else [rest, x[..., ::-1]], -1)
        square = ops.reshape(both, ops.concat([ops.shape(x)[:-1], [side, side]], 0))
        return ops.matrix_band_part(square, 0 if upper else -1, -1 if upper else 0)


def fill_triangular_inverse(x: Any, upper: bool = False, name: str | None = None) -> Tensor:
    with name_scope(name, "fill_triangular_inverse", [x]):
        x = convert_to_tensor(x)
        side = size_along(x, -1)
        count = side * (side + 1) // 2
        # Filling the numbers from one shows where each element went.
        places = ops.reshape(fill_triangular(ops.range(1, count + 1), upper), [-1])
        flat = ops.reshape(x, ops.concat([ops.shape(x)[:-2], [side * side]], 0))
        return ops.gather(flat, ops.top_k(places, count)[1][::-1], axis=-1)


def reduce_weighted_logsumexp(
    logx: Any, w: Any = None, axis: Any = None, keep_dims: bool = False,
    return_sign: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    """`log(abs(sum(w * exp(logx))))`, without overflow."""
    with name_scope(name, "reduce_weighted_logsumexp", [logx, w]):
        logx = convert_to_tensor(logx)
        w = convert_to_tensor(1 if w is None else w, logx.dtype)
        logs = logx + ops.log(abs(w))
        top = ops.reduce_max(logs, axis, True)
        top = ops.stop_gradient(ops.where_v2(ops.is_finite(top), top, 0))
        total = ops.reduce_sum(ops.sign(w) * ops.exp(logs - top), axis, keep_dims)
        result = ops.reshape(top, ops.shape(total)) + ops.log(abs(total))
        return (result, ops.sign(total)) if return_sign else result


def percentile(
    x: Any,
    q: Any,
    axis: Any = None,
    interpolation: str | None = None,
    keep_dims: bool = False,
    validate_args: bool = False,
    name: str | None = None,
) -> Tensor:
    # Places count down from the largest value.
    roundings = {None: ops.round, "nearest": ops.round, "lower": ops.ceil, "higher": ops.floor}
    if interpolation not in roundings:
        raise ValueError(
            f"interpolation must be 'lower', 'higher' or 'nearest', not {interpolation}"
        )
    with name_scope(name, "percentile", [x, q]):
        x, q = convert_to_tensor(x), ops.to_double(q)
        q.shape.assert_has_rank(0)
        if validate_args:
            q = ops.with_dependencies(
                [ops.Assert((q >= 0) & (q <= 100), ["q is not in [0, 100]"])], q
            )
        every = ops.range(ops.rank(x))
        axes = every if axis is None else ops.reshape(axis, [-1]) % ops.rank(x)
        moved = ops.transpose(x, ops.concat([ops.setdiff1d(every, axes)[0], axes], 0))
        count = ops.reduce_prod(ops.gather(ops.shape(x), axes))
        place = ops.to_int32(roundings[interpolation](ops.to_double(count - 1) * (1 - q / 100)))
        wanted = ops.clip_by_value(place, 0, count - 1) + 1
        picked = ops.top_k(ops.reshape(moved, [-1, count]), wanted)[0][:, -1]
        return ops.reshape(picked, ops.shape(ops.reduce_max(x, axis, keep_dims)))
