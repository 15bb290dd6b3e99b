"""What the array ops share. The size rules serve both shape rules and kernels."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

import torch

from evergraph import ops
from evergraph.base import dtypes, errors, releases
from evergraph.graph import Tensor, attr, convert_to_tensor
from evergraph.ops.values import Value

Builder = TypeVar("Builder", bound=Callable[..., Any])

INDEX32 = attr.INDEX(dtypes.int32)
invalid = errors.InvalidArgumentError.of

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def positive_axis(axis: int, rank: int, what: str = "axis") -> int:
    if isinstance(axis, list):
        raise ValueError(f"{what} must be a scalar, not {axis}")
    if not -rank <= axis < rank:
        raise ValueError(f"Expected {what} in the range [{-rank}, {rank}), but got {axis}")
    return axis % rank


def only(value: Any) -> Any:
    """A `#` input that may be a scalar or a vector of one."""
    if not isinstance(value, list):
        return value
    if len(value) != 1:
        raise invalid(f"Expected a single value, but got {value}")
    return only(value[0])


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def bracketed(sizes: Iterable[Any]) -> str:
    return f"[{','.join('?' if size is None else str(size) for size in sizes)}]"


def sizes_of(x: Tensor, dtype: Any = dtypes.int32) -> list[Any]:
    """The sizes of a tensor of known rank: ints where they are static, scalar tensors elsewhere."""
    sizes = x.shape.as_list()
    if None not in sizes:
        return sizes
    dynamic = ops.unstack(ops.shape(x, out_type=dtype))
    return [dynamic[axis] if size is None else size for axis, size in enumerate(sizes)]


def size_along(x: Tensor, axis: Any, dtype: Any = dtypes.int32) -> Any:
    """One size: an int if it is static, and otherwise a scalar tensor."""
    size = x.shape[axis].value if isinstance(axis, int) else None
    return ops.shape(x, out_type=dtype)[axis] if size is None else size


def shape_tensor(shape: Any, name: str = "shape") -> Tensor:
    """A shape in any of its spellings as an integer vector."""
    if isinstance(shape, list | tuple) and any(size is None for size in shape):
        raise TypeError(
            f"Failed to convert object of type {type(shape)} to Tensor. Contents: {shape}. A size "
            "of None is unknown until the graph runs: use tf.shape(x)[i] for it."
        )
    is_huge = isinstance(shape, list | tuple) and any(type(n) is int and n >> 31 > 0 for n in shape)
    return convert_to_tensor(shape, None, name, dtypes.int64 if is_huge else dtypes.int32)


# The value of an argument that has had two names.


def any_width(function: Callable[..., Value], x: Value, *rest: Any) -> Value:
    """Moves data with a torch function that lacks the wide unsigned types."""
    signed = _SIGNED.get(x.dtype)
    return function(x, *rest) if signed is None else function(x.view(signed), *rest).view(x.dtype)


def flip(x: Value, axes: Sequence[int]) -> Value:
    return any_width(torch.flip, x, axes) if axes else x


def also_spelled(
    old: Callable[..., Any], is_old: Callable[..., bool], advice: str
) -> Callable[[Builder], Builder]:
    """Sends the calls that `is_old` recognises as 0.12's to `old`."""

    def decorate(new: Builder) -> Builder:
        @functools.wraps(new)
        def builder(*args: Any, **keywords: Any) -> Any:
            if not is_old(*args, **keywords):
                return new(*args, **keywords)
            if not releases.OLD_SPELLINGS.accepted:
                raise TypeError(advice)
            return old(*args, **keywords)

        return cast(Builder, builder)

    return decorate
