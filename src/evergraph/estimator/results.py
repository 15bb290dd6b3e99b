"""The results of evaluations, as event files hold them."""

import contextlib
import glob
import os
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from evergraph.base import logging
from evergraph.base.text import as_str_any
from evergraph.formats import protos, tensors
from evergraph.formats.events import summary_iterator
from evergraph.graph import GraphKeys
from evergraph.summaries.writer import FileWriterCache


def write(folder: str, results: dict[str, Any], checkpoint: Any) -> None:
    step, summary = results[GraphKeys.GLOBAL_STEP], protos.Summary()
    shown = (f"{key} = {x!s}" for key, x in sorted(results.items()) if not isinstance(x, bytes))
    logging.info("Saving dict for global step %d: %s", step, ", ".join(shown))
    for key, value in results.items():
        if isinstance(value, bytes):
            with contextlib.suppress(DecodeError):  # Text that is no summary is only returned.
                for index, each in enumerate(protos.Summary.FromString(value).value):
                    each.tag = f"{key}/{index}"
                    summary.value.append(each)
        elif isinstance(value, np.ndarray):
            summary.value.add(tag=key, node_name=key, tensor=tensors.to_proto(value))
        elif isinstance(value, np.integer | np.floating) and key != GraphKeys.GLOBAL_STEP:
            summary.value.add(tag=key, simple_value=float(value))
    writer = FileWriterCache.get(folder)
    writer.add_summary(summary, step)
    if checkpoint:
        path = tensors.to_proto(np.array(os.fsencode(as_str_any(checkpoint)), object))
        writer.add_summary(protos.Summary(value=[{"tag": "checkpoint_path", "tensor": path}]), step)


def read(pattern: str) -> dict[int, dict[str, float]]:
    """The numbers recorded at each step, in the order of the steps."""
    found: dict[int, dict[str, float]] = {}
    for path in sorted(glob.glob(pattern)):
        for event in summary_iterator(path):
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    found.setdefault(event.step, {})[value.tag] = value.simple_value
    return dict(sorted(found.items()))
