"""Sessions that start their model, call hooks around each run, and outlive a failed server.

Three layers wrap the Session, each holding the next as `_sess`. Programs dig through them by that
name, to hand the Session itself to a Saver.
"""

import contextlib
import inspect
import time
from collections.abc import Callable, Iterable
from typing import Any

from evergraph.base import errors, logging
from evergraph.data.coordinator import Coordinator
from evergraph.data.queue_runner import start_queue_runners
from evergraph.formats import protos
from evergraph.graph import get_default_graph
from evergraph.train.hooks import (
    CheckpointSaverHook,
    SessionRunArgs,
    SessionRunContext,
    SessionRunValues,
    StepCounterHook,
    SummarySaverHook,
)
from evergraph.train.scaffold import ChiefSessionCreator, Scaffold, WorkerSessionCreator
from evergraph.train.session_manager import close_quietly

USE_DEFAULT: Any = object()

_PREEMPTION_ERRORS = errors.AbortedError, errors.UnavailableError
_RETRY_SECONDS = 0.2


class _Wrapped:
    """A layer around a Session or around another layer."""

    def __init__(self, sess: Any) -> None:
        self._sess = sess

    graph = property(lambda self: self._sess.graph)
    sess_str = property(lambda self: self._sess.sess_str)

    def _check_stop(self) -> bool:
        return False

    def should_stop(self) -> bool:
        if self._check_stop() or self._sess is None:
            return True
        return isinstance(self._sess, _Wrapped) and self._sess.should_stop()

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        return self._sess.run(*arguments, **keywords)

    def close(self) -> None:
        sess, self._sess = self._sess, None
        if isinstance(sess, _Wrapped):
            sess.close()
        elif sess is not None:
            close_quietly(sess)


class _Hooked(_Wrapped):
    def __init__(self, sess: Any, hooks: list[Any]) -> None:
        self._sess, self._hooks = sess, hooks
        self._should_stop = False

    def _check_stop(self) -> bool:
        return self._should_stop

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        if self._should_stop:
            raise RuntimeError("Run called even after should_stop requested.")
        context = SessionRunContext(SessionRunArgs(fetches, feed_dict), self._sess)
        merged = protos.RunOptions()
        if options is not None:
            merged.CopyFrom(options)
        wanted, feeds = [fetches], feed_dict
        for hook in self._hooks:
            request = hook.before_run(context)
            wanted.append(() if request is None or request.fetches is None else [request.fetches])
            if request is not None and request.feed_dict:
                feeds = _joined_feeds(feeds or {}, request.feed_dict, feed_dict or {})
            if request is not None and request.options is not None:
                _merge_options(merged, request.options)
        metadata = protos.RunMetadata() if run_metadata is None else run_metadata
        own, *others = self._sess.run(
            wanted, feed_dict=feeds, options=merged, run_metadata=metadata
        )
        for hook, found in zip(self._hooks, others):
            hook.after_run(context, SessionRunValues(found[0] if found else None, merged, metadata))
        self._should_stop |= context.stop_requested
        return own


def _joined_feeds(feeds: dict, more: dict, callers: dict) -> dict:
    if twice := feeds.keys() & more.keys():
        who = "a SessionRunHook and user" if twice & callers.keys() else "two hooks"
        raise RuntimeError(f"Same tensor is fed by {who}. Conflict(s): {list(twice)}")
    return {**feeds, **more}


def _merge_options(options: Any, more: Any) -> None:
    for field in ("trace_level", "timeout_in_ms", "inter_op_thread_pool"):
        setattr(options, field, max(getattr(options, field), getattr(more, field)))
    options.output_partition_graphs |= more.output_partition_graphs
    options.report_tensor_allocations_upon_oom |= more.report_tensor_allocations_upon_oom


class _Coordinated(_Wrapped):
    """Owns the session's threads."""

    def __init__(self, sess: Any, coord: Coordinator, stop_grace_period_secs: float = 120) -> None:
        self._sess, self._coord, self._grace_seconds = sess, coord, stop_grace_period_secs

    def _check_stop(self) -> bool:
        self._coord.raise_requested_exception()
        return self._coord.should_stop()

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self._sess.run(*arguments, **keywords)
        except Exception:
            # A thread that lost its server cancels its queue, which is all that this run saw.
            if isinstance(self._coord._failure, _PREEMPTION_ERRORS):
                self._coord.raise_requested_exception()
            raise

    def close(self) -> None:
        self._coord.request_stop()
        try:
            with contextlib.suppress(*_PREEMPTION_ERRORS):
                self._coord.join(None, self._grace_seconds, ignore_live_threads=True)
        finally:
            super().close()


class _Starter:
    def __init__(self, creator: Any, hooks: list[Any], grace_seconds: float) -> None:
        self._creator, self._hooks, self._grace_seconds = creator, hooks, grace_seconds
        self.tf_sess: Any = None
        self.coord: Any = None

    def create_session(self) -> _Coordinated:
        self.tf_sess = self._creator.create_session()
        self.coord = Coordinator(clean_stop_exception_types=())
        made = _Coordinated(_Hooked(self.tf_sess, self._hooks), self.coord, self._grace_seconds)
        try:
            start_queue_runners(self.tf_sess, self.coord)
            for hook in self._hooks:
                hook.after_create_session(self.tf_sess, self.coord)
        except BaseException:
            with contextlib.suppress(Exception):
                made.close()
            raise
        return made


class _Recovering(_Wrapped):
    """Makes a new session whenever a server is lost."""

    def __init__(self, starter: _Starter) -> None:
        self._starter = starter
        self._graph = get_default_graph()
        self._sess = self._create()

    def _create(self) -> _Coordinated:
        last_failure = None
        while True:
            try:
                with self._graph.as_default():
                    return self._starter.create_session()
            except _PREEMPTION_ERRORS as error:
                if error.message != last_failure:
                    logging.warning("A session could not be made; trying again. Error: %s", error)
                last_failure = error.message
                time.sleep(_RETRY_SECONDS)

    def _replace(self, error: Exception) -> None:
        logging.warning(
            "A worker or parameter server was lost, so the session is being made again. Error: %s",
            error,
        )
        self.close()
        self._sess = self._create()

    def retrying(self, action: Callable[[_Coordinated], Any]) -> Any:
        while True:
            try:
                return action(self._sess)
            except _PREEMPTION_ERRORS as error:
                self._replace(error)

    def should_stop(self) -> bool:
        try:
            return super().should_stop()
        except _PREEMPTION_ERRORS as error:
            self._replace(error)
            return False
        except Exception:  # A thread has failed: closing will raise its error.
            return True

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        return self.retrying(lambda sess: sess.run(*arguments, **keywords))


class _MonitoredSession:
    _starts_queue_runners = True

    class StepContext:
        """What `run_step_fn` gives to its function."""

        def __init__(self, session: Any, run_with_hooks_fn: Callable[..., Any]) -> None:
            self.session = session
            self.run_with_hooks = run_with_hooks_fn

        def request_stop(self) -> None:
            raise StopIteration("step_fn has requested the iterations to stop.")

    def __init__(
        self, creator: Any, hooks: Iterable[Any] | None, recovers: bool, grace_seconds: float
    ) -> None:
        self._default_graph = get_default_graph()
        self._graph_was_finalized = self._default_graph.finalized
        self._hooks = list(hooks or ())
        for hook in self._hooks:
            hook.begin()
        starter = _Starter(creator or ChiefSessionCreator(), self._hooks, grace_seconds)
        self._coordinated_creator = starter
        self._sess: Any = _Recovering(starter) if recovers else starter.create_session()

    @property
    def graph(self) -> Any:
        return None if self._sess is None else self._tf_sess().graph

    def _tf_sess(self) -> Any:
        return self._coordinated_creator.tf_sess

    def _is_closed(self) -> bool:
        return self._sess is None

    def _open(self) -> Any:
        if self._sess is None:
            raise RuntimeError("Session is already closed.")
        return self._sess

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        return self._open().run(fetches, feed_dict, options, run_metadata)

    def run_step_fn(self, step_fn: Callable[..., Any]) -> Any:
        """Calls `step_fn(step_context)`, and again from its start if a server is lost."""
        if (found := list(inspect.signature(step_fn).parameters)) != ["step_context"]:
            raise ValueError(
                f"`step_fn` may either have one `step_context` argument, or `self` and "
                f"`step_context` arguments if it's an instance method. Got {found} instead."
            )

        def attempt(sess: _Coordinated) -> Any:
            return step_fn(self.StepContext(self._tf_sess(), sess.run))

        sess = self._open()
        return sess.retrying(attempt) if isinstance(sess, _Recovering) else attempt(sess)

    def should_stop(self) -> bool:
        return self._sess is None or self._sess.should_stop()

    def close(self) -> None:
        self._finish(failed=False)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, exception_type: Any, *details: Any) -> bool:
        failed = exception_type not in (None, errors.OutOfRangeError, StopIteration)
        self._finish(failed)
        return not failed

    def _finish(self, failed: bool) -> None:
        sess = self._open()
        try:
            for hook in () if failed else self._hooks:
                hook.end(self._tf_sess())
        finally:
            self._sess = self._coordinated_creator.tf_sess = None
            try:
                sess.close()
            finally:
                if not self._graph_was_finalized:
                    self._default_graph._unsafe_unfinalize()


class MonitoredSession(_MonitoredSession):
    def __init__(
        self,
        session_creator: Any = None,
        hooks: Iterable[Any] | None = None,
        stop_grace_period_secs: float = 120,
    ) -> None:
        super().__init__(session_creator, hooks, True, stop_grace_period_secs)


class SingularMonitoredSession(_MonitoredSession):
    """A chief's session that does not recover from a lost server."""

    def __init__(
        self,
        hooks: Iterable[Any] | None = None,
        scaffold: Scaffold | None = None,
        master: Any = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        creator = ChiefSessionCreator(
            scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path
        )
        super().__init__(creator, hooks, False, stop_grace_period_secs)

    def raw_session(self) -> Any:
        return self._tf_sess()


def _period(steps: Any, seconds: Any, default: dict[str, int]) -> dict[str, Any]:
    """A saving hook's `save_steps` or `save_secs`; nothing if it is turned off."""
    if steps is USE_DEFAULT and seconds is USE_DEFAULT:
        return default
    given = {"save_steps": steps, "save_secs": seconds}
    return {key: n for key, n in given.items() if n is not USE_DEFAULT and n and n > 0}


def MonitoredTrainingSession(
    master: Any = "",
    is_chief: bool = True,
    checkpoint_dir: Any = None,
    scaffold: Scaffold | None = None,
    hooks: Iterable[Any] | None = None,
    chief_only_hooks: Iterable[Any] | None = None,
    save_checkpoint_secs: Any = USE_DEFAULT,
    save_summaries_steps: Any = USE_DEFAULT,
    save_summaries_secs: Any = USE_DEFAULT,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: Any = USE_DEFAULT,
    summary_dir: Any = None,
) -> MonitoredSession:
    """A session that starts or resumes training by itself, and saves checkpoints and summaries.

    The chief initializes or restores, and saves; the other workers wait for it.
    """
    scaffold = scaffold or Scaffold()
    if not is_chief:
        waiter = WorkerSessionCreator(scaffold, master, config, max_wait_secs)
        return MonitoredSession(waiter, hooks, stop_grace_period_secs)
    own = list(chief_only_hooks or ())
    if folder := summary_dir or checkpoint_dir:
        if log_step_count_steps and log_step_count_steps > 0:
            own.append(StepCounterHook(log_step_count_steps, output_dir=folder))
        if period := _period(save_summaries_steps, save_summaries_secs, {"save_steps": 100}):
            own.append(SummarySaverHook(output_dir=folder, scaffold=scaffold, **period))
    period = _period(save_checkpoint_steps, save_checkpoint_secs, {"save_secs": 600})
    if checkpoint_dir and period:
        own.append(CheckpointSaverHook(checkpoint_dir, scaffold=scaffold, **period))
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(creator, [*own, *(hooks or ())], stop_grace_period_secs)
