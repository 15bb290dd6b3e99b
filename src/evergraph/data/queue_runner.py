"""Threads that keep queues full."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from evergraph.base import errors, logging, threads
from evergraph.data.coordinator import Coordinator
from evergraph.formats import protos
from evergraph.graph import GraphKeys, Operation, get_default_graph, get_default_session
from evergraph.saving.meta_graph import register_proto_function
from evergraph.variables.slices import with_scope, without_scope

_WATCH_SECONDS = 0.5
_PYTHON_CALLS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def _calls_python(element: Any) -> bool:
    start = getattr(element, "op", element)
    if not isinstance(start, Operation):
        return True
    seen, pending = {start}, [start]
    while pending:
        op = pending.pop()
        if op.type in _PYTHON_CALLS:
            return True
        inner = [result for block in op.blocks for result in block.results]
        found = {tensor.op for tensor in (*op.inputs, *inner)}.union(op.control_inputs) - seen
        seen |= found
        pending += found
    return False


def _turns(enqueue_op: Any) -> Any:
    """Limits how many threads work on one op. More would only fight the training step for the GIL.

    A `py_func` may sleep or wait for a disk, so that all of its threads are of use.
    """
    if _calls_python(enqueue_op):
        return contextlib.nullcontext()
    return threading.Semaphore(min(max(threads.CORES // 2, 1), 4))


def _has_ended(session: Any) -> bool:
    return threads.exiting.is_set() or getattr(session, "_closed", False)


class QueueRunner:
    """Runs each enqueue op in a thread of its own, and closes the queue when the input ends."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Sequence[Any] | None = None,
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Any = None,
        queue_runner_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        endings = queue_closed_exception_types
        if stored := queue_runner_def:
            if queue or enqueue_ops:
                raise ValueError("queue_runner_def and queue are mutually exclusive.")
            names = stored.queue_name, stored.close_op_name, stored.cancel_op_name
            queue, close_op, cancel_op, *enqueue_ops = (
                get_default_graph().as_graph_element(with_scope(name, import_scope))
                for name in (*names, *stored.enqueue_op_name)
            )
            codes = stored.queue_closed_exception_types
            endings = tuple(map(errors.exception_type_from_error_code, codes)) or None
        if not queue or not enqueue_ops:
            raise ValueError("Must provide queue and enqueue_ops.")
        if endings is not None and not (
            isinstance(endings, tuple)
            and endings
            and all(issubclass(each, errors.OpError) for each in endings)
        ):
            raise TypeError(
                "queue_closed_exception_types, when provided, must be a tuple of tf.error types, "
                f"but saw: {endings}"
            )
        self._queue, self._enqueue_ops = queue, enqueue_ops
        self._close_op = queue.close() if close_op is None else close_op
        self._cancel_op = queue.close(True) if cancel_op is None else cancel_op
        self._queue_closed_exception_types = endings or (errors.OutOfRangeError,)
        self._exceptions_raised: list[Exception] = []
        self._lock = threading.Lock()
        self._runs_per_session: Any = weakref.WeakKeyDictionary()
        self._was_started = False  # A dequeue that waits for long looks at this.

    queue = property(lambda self: self._queue)
    enqueue_ops = property(lambda self: self._enqueue_ops)
    close_op = property(lambda self: self._close_op)
    cancel_op = property(lambda self: self._cancel_op)
    queue_closed_exception_types = property(lambda self: self._queue_closed_exception_types)
    exceptions_raised = property(lambda self: self._exceptions_raised)
    name = property(lambda self: self._queue.name)

    def create_threads(
        self, sess: Any, coord: Coordinator | None = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """Gives no threads if this session has some already. None holds up the program's exit."""
        with self._lock:
            if self._runs_per_session.get(sess):
                return []
            self._runs_per_session[sess] = len(self._enqueue_ops)
            self._exceptions_raised = []
        turns = {op: _turns(op) for op in set(self._enqueue_ops)}
        jobs: list[tuple[Any, ...]] = [
            (getattr(op, "name", op), self._fill, (sess, index, coord, turns[op]))
            for index, op in enumerate(self._enqueue_ops)
        ]
        if coord is not None:
            jobs.append(("close_on_stop", self._cancel_on_stop, (sess, coord)))
        made: list[threading.Thread] = [
            threads.BackgroundThread(
                lambda: _interrupt(sess, coord),
                name=f"QueueRunnerThread-{self.name}-{label}",
                target=target,
                args=args,
            )
            for label, target, args in jobs
        ]
        for thread in made:
            if coord is not None:
                coord.register_thread(thread)
            if start:
                thread.start()
        return made

    def _enqueuing(self, sess: Any, index: int) -> Callable[[], Any]:
        if hasattr(type(sess), "_repeating"):
            return sess._repeating(self._enqueue_ops[index])
        return lambda: sess.run(self._enqueue_ops[index])

    def _fill(self, sess: Any, index: int, coord: Coordinator | None, turn: Any) -> None:
        self._was_started = True
        input_ended = False
        try:
            with turn:
                enqueue = self._enqueuing(sess, index)
                while not (threads.exiting.is_set() or (coord and coord.should_stop())):
                    enqueue()
        except self._queue_closed_exception_types:
            input_ended = True
        except Exception as error:
            self._report(error, sess, coord)
        finally:
            with self._lock:
                self._runs_per_session[sess] -= 1
                is_last = not self._runs_per_session[sess]
        if input_ended and is_last:
            _run_if_possible(sess, self._close_op)

    def _report(self, error: Exception, sess: Any, coord: Coordinator | None) -> None:
        if _has_ended(sess):
            if coord is not None:
                coord.request_stop()
        elif coord is not None:
            if not coord.should_stop() and not isinstance(error, errors.CancelledError):
                # Otherwise the program sees only a queue that has closed, unless it calls `join`.
                logging.error("The queue runner for '%s' failed: %s", self.name, error)
            with contextlib.suppress(errors.CancelledError):
                coord.request_stop(error)
        else:
            logging.error("Exception in QueueRunner: %s", error)
            self._exceptions_raised.append(error)
            if self._runs_per_session[sess] == 1:
                # Nobody is left to fill the queue, and its readers would wait for ever.
                _run_if_possible(sess, self._cancel_op)

    def _cancel_on_stop(self, sess: Any, coord: Coordinator) -> None:
        while not coord.wait_for_stop(_WATCH_SECONDS):
            if _has_ended(sess):
                return
        _run_if_possible(sess, self._cancel_op)

    def to_proto(self, export_scope: str | None = None) -> Any:
        if export_scope and not self.name.startswith(export_scope):
            return None
        return protos.QueueRunnerDef(
            queue_name=without_scope(self.name, export_scope),
            enqueue_op_name=[without_scope(op.name, export_scope) for op in self._enqueue_ops],
            close_op_name=without_scope(self._close_op.name, export_scope),
            cancel_op_name=without_scope(self._cancel_op.name, export_scope),
            queue_closed_exception_types=[
                each.error_code for each in self._queue_closed_exception_types
            ],
        )

    @staticmethod
    def from_proto(queue_runner_def: Any, import_scope: str | None = None) -> "QueueRunner":
        return QueueRunner(queue_runner_def=queue_runner_def, import_scope=import_scope)


class FeedingQueueRunner(QueueRunner):
    """Each enqueue op is run with the feeds that its function gives."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Any = None,
        close_op: Any = None,
        cancel_op: Any = None,
        feed_fns: Sequence[Any] | None = None,
        queue_closed_exception_types: Any = None,
    ) -> None:
        endings = queue_closed_exception_types or (errors.OutOfRangeError, errors.CancelledError)
        super().__init__(queue, enqueue_ops, close_op, cancel_op, endings)
        self._feed_fns = [None] * len(enqueue_ops) if feed_fns is None else list(feed_fns)
        if len(self._feed_fns) != len(enqueue_ops):
            raise ValueError(
                "If feed_fns is not None, it must have the same length as enqueue_ops."
            )

    def _enqueuing(self, sess: Any, index: int) -> Callable[[], Any]:
        feed_fn = self._feed_fns[index]
        return lambda: sess.run(self._enqueue_ops[index], feed_fn and feed_fn())

    def to_proto(self, export_scope: str | None = None) -> None:
        """A file cannot hold the functions, so a meta graph leaves this runner out."""


def _interrupt(sess: Any, coord: Coordinator | None) -> None:
    # The session closes first, so that no queue which other processes share is cancelled.
    with contextlib.suppress(Exception):
        sess.close()
    if coord is not None:
        coord.request_stop()


def _run_if_possible(sess: Any, op: Any) -> None:
    try:
        sess.run(op)
    except Exception as error:
        logging.debug("Ignored exception: %s", error)


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    get_default_graph().add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """Starts the threads that fill the graph's queues. Until then, a run that reads one waits."""
    sess = get_default_session() if sess is None else sess
    if sess is None:
        raise ValueError(
            "Cannot start queue runners: No default session is registered. Pass one as `sess`, or "
            "call this inside `with sess.as_default()`."
        )
    if not hasattr(sess, "run"):
        raise TypeError(f"sess must be a `tf.Session` object. Given class: {type(sess)}")
    if getattr(sess, "_starts_queue_runners", False):
        return []
    runners = sess.graph.get_collection(collection)
    return [
        thread
        for runner in runners
        for thread in runner.create_threads(sess, coord=coord, daemon=daemon, start=start)
    ]


register_proto_function(
    GraphKeys.QUEUE_RUNNERS,
    protos.QueueRunnerDef,
    lambda runner, export_scope=None: runner.to_proto(export_scope),
    QueueRunner.from_proto,
)
