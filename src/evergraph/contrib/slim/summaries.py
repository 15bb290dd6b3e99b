"""Summaries named after their tensors."""

from typing import Any

from evergraph import ops
from evergraph.graph import GraphKeys, Tensor, add_to_collection
from evergraph.summaries import builders as summary


def _tag(tensor: Any, name: str | None, prefix: str | None, suffix: str | None = None) -> str:
    return "/".join(filter(None, (prefix, name or tensor.op.name, suffix)))


def _printing(written: Tensor, tensor: Any, tag: str, print_summary: bool) -> Tensor:
    return ops.Print(written, [tensor], tag) if print_summary else written


def add_histogram_summary(tensor: Any, name: Any = None, prefix: Any = None) -> Tensor:
    return summary.histogram(_tag(tensor, name, prefix), tensor)


def add_image_summary(
    tensor: Any, name: Any = None, prefix: Any = None, print_summary: bool = False
) -> Tensor:
    tag = _tag(tensor, name, prefix)
    return _printing(summary.image(tag, tensor), tensor, tag, print_summary)


def add_scalar_summary(
    tensor: Any, name: Any = None, prefix: Any = None, print_summary: bool = False
) -> Tensor:
    tag = _tag(tensor, name, prefix)
    written = _printing(summary.scalar(tag, tensor, collections=[]), tensor, tag, print_summary)
    add_to_collection(GraphKeys.SUMMARIES, written)
    return written


def add_zero_fraction_summary(
    tensor: Any, name: Any = None, prefix: Any = None, print_summary: bool = False
) -> Tensor:
    tag = _tag(tensor, name, prefix, "Fraction of Zero Values")
    return add_scalar_summary(ops.zero_fraction(tensor), tag, print_summary=print_summary)


def add_histogram_summaries(tensors: Any, prefix: Any = None) -> list[Tensor]:
    return [add_histogram_summary(each, prefix=prefix) for each in tensors]


def add_image_summaries(tensors: Any, prefix: Any = None) -> list[Tensor]:
    return [add_image_summary(each, prefix=prefix) for each in tensors]


def add_scalar_summaries(
    tensors: Any, prefix: Any = None, print_summary: bool = False
) -> list[Tensor]:
    return [add_scalar_summary(each, None, prefix, print_summary) for each in tensors]


def add_zero_fraction_summaries(tensors: Any, prefix: Any = None) -> list[Tensor]:
    return [add_zero_fraction_summary(each, prefix=prefix) for each in tensors]
