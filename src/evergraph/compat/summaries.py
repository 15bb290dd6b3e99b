"""TensorFlow 2's `tf.summary`, which in a graph is `contrib.summary` under other names."""

import contextvars
from collections.abc import Callable
from typing import Any

from evergraph.contrib import summary as writing
from evergraph.contrib.summary import SummaryWriter, flush, record_if
from evergraph.summaries import builders

__all__ = ["SummaryWriter", "flush", "record_if"]

create_file_writer = SummaryWriter
_step: contextvars.ContextVar[Any] = contextvars.ContextVar("step", default=None)


def get_step() -> Any:
    return _step.get()


def set_step(step: Any) -> None:
    _step.set(step)


def _recorded(build: Callable[[], Any], step: Any) -> Any:
    step = get_step() if step is None else step
    if step is None and writing.has_default_writer():
        raise ValueError("No step set via 'step' argument or tf.summary.experimental.set_step()")
    return writing.recorded(build, step, by_default=True)


def scalar(name: str, data: Any, step: Any = None, description: Any = None) -> Any:
    return _recorded(lambda: builders.scalar(name, data, []), step)


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: Any = None
) -> Any:
    return _recorded(lambda: builders.histogram(name, data, []), step)


def image(
    name: str, data: Any, step: Any = None, max_outputs: int = 3, description: Any = None
) -> Any:
    return _recorded(lambda: builders.image(name, data, max_outputs, []), step)


def text(name: str, data: Any, step: Any = None, description: Any = None) -> Any:
    return _recorded(lambda: builders.text(name, data, []), step)


def audio(
    name: str, data: Any, sample_rate: Any, step: Any = None, max_outputs: int = 3,
    encoding: Any = None, description: Any = None,
) -> Any:  # fmt: skip
    return _recorded(lambda: builders.audio(name, data, sample_rate, max_outputs, []), step)
