"""Summaries that write themselves to the default writer when they are run."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

from evergraph import ops
from evergraph.graph import add_to_collection, get_collection, get_default_graph, name_scope
from evergraph.summaries import builders as summary
from evergraph.summaries.writer import FileWriter
from evergraph.train.global_step import get_or_create_global_step

_COLLECTION = "_SUMMARY_V2"
_writer: contextvars.ContextVar[Any] = contextvars.ContextVar("writer", default=None)
_condition: contextvars.ContextVar[Any] = contextvars.ContextVar("condition", default=None)


@contextlib.contextmanager
def _holding(variable: contextvars.ContextVar[Any], value: Any) -> Iterator[Any]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


class SummaryWriter:
    """Its file is made at the first event, and every event is written at once."""

    def __init__(
        self, logdir: Any, max_queue: Any = None, flush_millis: Any = None,
        filename_suffix: str | None = None, name: str | None = None,
    ) -> None:  # fmt: skip
        self._logdir, self._suffix = logdir, filename_suffix or ".v2"
        self._events: FileWriter | None = None

    def events(self) -> FileWriter:
        self._events = self._events or FileWriter(self._logdir, filename_suffix=self._suffix)
        return self._events

    def as_default(self) -> Any:
        return _holding(_writer, self)

    def set_as_default(self) -> None:
        _writer.set(self)

    def init(self) -> Any:
        return ops.no_op()

    flush = close = init


def flush(writer: Any = None, name: str | None = None) -> Any:
    return ops.no_op(name)


def has_default_writer() -> bool:
    return _writer.get() is not None


def record_if(condition: Any) -> Any:
    return _holding(_condition, condition)


def always_record_summaries() -> Any:
    return _holding(_condition, True)


def never_record_summaries() -> Any:
    return _holding(_condition, False)


def record_summaries_every_n_global_steps(n: int, global_step: Any = None) -> Any:
    step = get_or_create_global_step() if global_step is None else global_step
    return _holding(_condition, ops.equal(step % n, 0))


def should_record_summaries() -> Any:
    return False if (condition := _condition.get()) is None else condition


def all_summary_ops() -> list[Any]:
    return get_collection(_COLLECTION)


def initialize(graph: Any = None, session: Any = None) -> None:
    if (writer := _writer.get()) is None:
        raise RuntimeError("No default tf.contrib.summary.SummaryWriter found")
    if graph is not None:
        writer.events().add_graph(graph)


def recorded(build: Callable[[], Any], step: Any, by_default: bool = False) -> Any:
    """`by_default` says whether to record where no condition has been set."""
    condition = by_default if _condition.get() is None else _condition.get()
    condition = condition() if callable(condition) else condition
    if (writer := _writer.get()) is None or condition is False:
        return ops.no_op()
    step = get_or_create_global_step() if step is None else step
    outer = get_default_graph().get_name_scope()

    def write(serialized: bytes, number: Any) -> bool:
        writer.events().add_summary(serialized, number)
        return True

    def record() -> Any:
        with name_scope(outer and f"{outer}/"):  # The tag has no trace of the branch.
            return ops.py_func(write, [build(), step], "bool")

    written = ops.smart_cond(condition, record, lambda: ops.constant(False))
    add_to_collection(_COLLECTION, written)
    return written


def scalar(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Any:
    return recorded(lambda: summary.scalar(name, tensor, [], family), step)


def histogram(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Any:
    return recorded(lambda: summary.histogram(name, tensor, [], family), step)


def image(
    name: str, tensor: Any, bad_color: Any = None, max_images: int = 3, family: str | None = None,
    step: Any = None,
) -> Any:  # fmt: skip
    if bad_color is not None:
        raise NotImplementedError("Evergraph draws pixels that are not finite in red only.")
    return recorded(lambda: summary.image(name, tensor, max_images, [], family), step)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int, family: str | None = None,
    step: Any = None,
) -> Any:  # fmt: skip
    build = summary.audio
    return recorded(lambda: build(name, tensor, sample_rate, max_outputs, [], family), step)


def graph(param: Any, step: Any = None, name: str | None = None) -> Any:
    if (writer := _writer.get()) is not None:
        writer.events().add_graph(param)
    return ops.no_op(name)


def summary_writer_initializer_op() -> list[Any]:
    """A writer needs no initializing."""
    return []
