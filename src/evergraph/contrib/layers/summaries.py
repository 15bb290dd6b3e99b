"""Summaries of tensors, chosen by their rank."""

import functools
import re
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import GraphKeys, Tensor, get_collection
from evergraph.summaries import builders as summary


def summarize_tensor(tensor: Any, tag: str | None = None) -> Tensor | None:
    if tensor.dtype.base_dtype in (dtypes.string, dtypes.bool):
        return None
    write = summary.scalar if tensor.shape.rank == 0 else summary.histogram
    return write(tag or f"{tensor.op.name}_summary", tensor)


def summarize_activation(op: Any) -> Tensor:
    kind, name = op.op.type, op.op.name
    if kind in ("Relu", "Softplus", "Relu6"):
        summary.scalar(f"{name}/zeros", ops.zero_fraction(op))
    if kind == "Relu6":
        summary.scalar(f"{name}/sixes", ops.zero_fraction(op - 6))
    return summary.histogram(f"{name}/activation", op)


def summarize_tensors(tensors: Any, summarizer: Any = summarize_tensor) -> list[Any]:
    return [summarizer(each) for each in tensors]


def summarize_collection(
    collection: Any, name_filter: Any = None, summarizer: Any = summarize_tensor
) -> list[Any]:
    chosen = [x for x in get_collection(collection) if re.match(name_filter or "", x.op.name)]
    return summarize_tensors(chosen, summarizer)


def summarize_activations(name_filter: Any = None, summarizer: Any = summarize_activation) -> Any:
    return summarize_collection(GraphKeys.ACTIVATIONS, name_filter, summarizer)


summarize_variables = functools.partial(summarize_collection, GraphKeys.GLOBAL_VARIABLES)
summarize_weights = functools.partial(summarize_collection, GraphKeys.WEIGHTS)
summarize_biases = functools.partial(summarize_collection, GraphKeys.BIASES)
