"""`tf.summary`'s builders, and their spellings in 0.12."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import json_format

from evergraph.base import dtypes, logging
from evergraph.formats import protos
from evergraph.graph import (
    Function,
    GraphKeys,
    Tensor,
    TensorLike,
    convert_to_tensor,
    get_collection,
    name_scope,
)
from evergraph.ops import summaries


def _cleaned(name: Any) -> Any:
    if isinstance(name, Tensor):
        raise TypeError(f"A summary's name must be a string, not the tensor {name.name}.")
    if name is None:
        return None
    cleaned = re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")
    if cleaned != name:
        logging.info("Summary name %s is illegal; using %s instead.", name, cleaned)
    return cleaned


@contextlib.contextmanager
def _scope(name: Any, family: str | None, default: str, value: Any) -> Iterator[tuple[str, str]]:
    """The summary's tag, and the exact name for its op."""
    name, family = _cleaned(name), _cleaned(family)
    with name_scope(name if family is None else f"{family}/{name}", default, [value]) as scope:
        tag = scope.rstrip("/")
        # The family leads the tag, since TensorBoard groups by a tag's first part.
        yield tag if family is None else f"{family}/{tag}", scope


def _collected(summary: Tensor, collections: Any, default: Any = (GraphKeys.SUMMARIES,)) -> Tensor:
    # What a dataset's function collects stays inside it, so `merge_all` never sees it.
    block = summary.op.block
    while block is not None and not isinstance(block, Function):
        block = block.parent
    if block is None:
        keys = default if collections is None else collections
        summary.graph.add_to_collections(keys, summary)
    return summary


def scalar(
    name: str, tensor: TensorLike, collections: Any = None, family: str | None = None
) -> Tensor:
    """A summary of one number, which TensorBoard plots over the steps."""
    with _scope(name, family, "ScalarSummary", tensor) as (tag, scope):
        return _collected(summaries.SCALAR_SUMMARY(tag, tensor, name=scope), collections)


def histogram(name: str, values: Any, collections: Any = None, family: str | None = None) -> Tensor:
    """A summary of how the tensor's values are spread."""
    with _scope(name, family, "HistogramSummary", values) as (tag, scope):
        return _collected(summaries.HISTOGRAM_SUMMARY(tag, values, name=scope), collections)


def _at_least_one(count: int, attribute: str, op_type: str) -> int:
    if count < 1:
        raise ValueError(
            f"Attr '{attribute}' of '{op_type}' Op passed {count} less than minimum 1."
        )
    return count


def image(
    name: str,
    tensor: TensorLike,
    max_outputs: int = 3,
    collections: Any = None,
    family: str | None = None,
) -> Tensor:
    """A summary of the first `max_outputs` images of a batch."""
    with _scope(name, family, "ImageSummary", tensor) as (tag, scope):
        most = _at_least_one(max_outputs, "max_images", "ImageSummary")
        summary = summaries.IMAGE_SUMMARY(tag, tensor, max_images=most, name=scope)
        return _collected(summary, collections)


def audio(
    name: str,
    tensor: TensorLike,
    sample_rate: Any,
    max_outputs: int = 3,
    collections: Any = None,
    family: str | None = None,
) -> Tensor:
    with _scope(name, family, "AudioSummary", tensor) as (tag, scope):
        most = _at_least_one(max_outputs, "max_outputs", "AudioSummaryV2")
        summary = summaries.AUDIO_SUMMARY_V2(tag, tensor, sample_rate, max_outputs=most, name=scope)
        return _collected(summary, collections)


def tensor_summary(
    name: str,
    tensor: TensorLike,
    summary_description: Any = None,
    collections: Any = None,
    summary_metadata: Any = None,
    family: str | None = None,
    display_name: str | None = None,
) -> Tensor:
    metadata = protos.SummaryMetadata()
    if summary_metadata is not None:
        metadata.ParseFromString(summary_metadata.SerializeToString())
    if isinstance(summary_description, protos.SummaryDescription):  # As releases up to 1.2 took.
        summary_description = json_format.MessageToJson(summary_description)
    if summary_description is not None:
        metadata.summary_description = summary_description
    if display_name is not None:
        metadata.display_name = display_name
    with _scope(name, family, "TensorSummary", tensor) as (tag, scope):
        summary = summaries.TENSOR_SUMMARY_V2(tag, tensor, metadata.SerializeToString(), name=scope)
        return _collected(summary, collections)


def text(name: str, tensor: TensorLike, collections: Any = None) -> Tensor:
    tensor = convert_to_tensor(tensor)
    if tensor.dtype.base_dtype is not dtypes.string:
        raise ValueError(f"Expected tensor {tensor.name} to have dtype string, got {tensor.dtype}")
    metadata = protos.SummaryMetadata(plugin_data={"plugin_name": "text"})
    return tensor_summary(name, tensor, collections=collections, summary_metadata=metadata)


def _merge(inputs: Any, collections: Any, name: str | None, default_name: str) -> Tensor:
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"Expected list for 'inputs' argument to 'MergeSummary' Op, not {inputs}.")
    if not inputs:
        raise ValueError(
            "List argument 'inputs' to 'MergeSummary' Op with length 0 shorter than minimum "
            "length 1."
        )
    name = _cleaned(name)
    with name_scope(name, default_name, inputs):
        return _collected(summaries.MERGE_SUMMARY(inputs, name=name), collections, ())


def merge(inputs: Any, collections: Any = None, name: str | None = None) -> Tensor:
    return _merge(inputs, collections, name, "Merge")


def merge_all(
    key: Any = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None
) -> Tensor | None:
    """One summary that holds all those in the collection, or None if there are none."""
    collected = get_collection(key, scope)
    return merge(collected, name=name) if collected else None


def get_summary_description(node_def: Any) -> Any:
    if node_def.op != "TensorSummary":
        raise ValueError(f"Can't get_summary_description on {node_def.op}")
    return json_format.Parse(node_def.attr["description"].s or "{}", protos.SummaryDescription())


def scalar_summary(
    tags: Any, values: Any, collections: Any = None, name: str | None = None
) -> Tensor:
    return _collected(summaries.SCALAR_SUMMARY(tags, values, name=name), collections)


def histogram_summary(
    tag: Any, values: Any, collections: Any = None, name: str | None = None
) -> Tensor:
    return _collected(summaries.HISTOGRAM_SUMMARY(tag, values, name=name), collections)


def image_summary(
    tag: Any,
    tensor: TensorLike,
    max_images: int = 3,
    collections: Any = None,
    name: str | None = None,
) -> Tensor:
    most = _at_least_one(max_images, "max_images", "ImageSummary")
    return _collected(summaries.IMAGE_SUMMARY(tag, tensor, max_images=most, name=name), collections)


def audio_summary(
    tag: Any,
    tensor: TensorLike,
    sample_rate: Any,
    max_outputs: int = 3,
    collections: Any = None,
    name: str | None = None,
) -> Tensor:
    most = _at_least_one(max_outputs, "max_outputs", "AudioSummaryV2")
    summary = summaries.AUDIO_SUMMARY_V2(
        tag, tensor, sample_rate, max_outputs=most, name=name or "AudioSummary"
    )
    return _collected(summary, collections)


def merge_summary(inputs: Any, collections: Any = None, name: str | None = None) -> Tensor:
    return _merge(inputs, collections, name, "MergeSummary")


def merge_all_summaries(key: Any = GraphKeys.SUMMARIES) -> Tensor | None:
    collected = get_collection(key)
    return merge_summary(collected) if collected else None
