"""Supervisor: starts a model, and saves checkpoints and summaries from threads of its own."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from evergraph import variables
from evergraph.base import errors, logging
from evergraph.data.coordinator import Coordinator, LooperThread
from evergraph.formats import protos
from evergraph.graph import Graph, GraphKeys, get_default_graph
from evergraph.saving.saver import Saver
from evergraph.summaries import builders as summary
from evergraph.summaries.writer import FileWriter
from evergraph.train.global_step import global_step as step_number
from evergraph.train.hooks import record_graph, scalar_proto
from evergraph.train.scaffold import Scaffold
from evergraph.train.session_manager import SessionManager, close_quietly


def _step_by_name() -> Any:
    with contextlib.suppress(KeyError):
        step = get_default_graph().get_tensor_by_name("global_step:0")
        if step.dtype.base_dtype.is_integer:
            return step
        logging.warning("Found 'global_step' is not an int type: %s", step.dtype)
    return None


def _default_saver() -> Saver | None:
    return Saver() if variables.global_variables() else None


class Supervisor:
    USE_DEFAULT = 0

    def __init__(
        self,
        graph: Graph | None = None,
        ready_op: Any = USE_DEFAULT,
        ready_for_local_init_op: Any = USE_DEFAULT,
        is_chief: bool = True,
        init_op: Any = USE_DEFAULT,
        init_feed_dict: Any = None,
        local_init_op: Any = USE_DEFAULT,
        logdir: Any = None,
        summary_op: Any = USE_DEFAULT,
        saver: Any = USE_DEFAULT,
        global_step: Any = USE_DEFAULT,
        save_summaries_secs: float = 120,
        save_model_secs: float = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: SessionManager | None = None,
        summary_writer: Any = USE_DEFAULT,
        init_fn: Callable[[Any], Any] | None = None,
        local_init_run_options: Any = None,
    ) -> None:
        self._graph = graph = graph or get_default_graph()
        keys, settle = GraphKeys, self._settle
        self._ready_op = settle(ready_op, keys.READY_OP, variables.report_uninitialized_variables)
        self._ready_for_local_init_op = settle(
            ready_for_local_init_op, keys.READY_FOR_LOCAL_INIT_OP, lambda: None
        )
        self._init_op = settle(init_op, keys.INIT_OP, variables.global_variables_initializer)
        self._local_init_op = settle(
            local_init_op, keys.LOCAL_INIT_OP, Scaffold.default_local_init_op
        )
        self._saver = settle(saver, keys.SAVERS, _default_saver)
        self._summary_op = settle(summary_op, keys.SUMMARY_OP, summary.merge_all)
        self._global_step = settle(global_step, keys.GLOBAL_STEP, _step_by_name)
        self._is_chief = is_chief
        self._init_feed_dict, self._init_fn = init_feed_dict, init_fn
        self._coord = Coordinator()
        self._stop_grace_secs = stop_grace_secs
        self._logdir = logdir if is_chief else None
        self._save_summaries_secs = save_summaries_secs if is_chief else None
        self._save_model_secs = save_model_secs if is_chief else None
        self._save_path = os.path.join(logdir, checkpoint_basename) if self._logdir else None
        if summary_writer is Supervisor.USE_DEFAULT:
            summary_writer = FileWriter(logdir) if self._logdir else None
        self._summary_writer: Any = summary_writer if is_chief else None
        self._graph_added_to_summary = False
        self._session_manager = session_manager or SessionManager(
            self._local_init_op,
            self._ready_op,
            self._ready_for_local_init_op,
            graph,
            recovery_wait_secs,
            local_init_run_options,
        )
        for op in () if is_chief else graph.get_operations():
            if op.type == "VariableV2" and not op.device:
                raise ValueError(
                    f"When using replicas, all Variables must have their device set: {op.name} has "
                    f"none. It was made at:\n{op.call_site}\nMake it under "
                    "tf.device(tf.train.replica_device_setter(...))."
                )
        graph.finalize()

    def _settle(self, given: Any, key: str, make: Callable[[], Any]) -> Any:
        """What was given; by default the first of the collection, or else a new one."""
        if given is not Supervisor.USE_DEFAULT:
            return given
        if found := self._graph.get_collection(key):
            return found[0]
        with self._graph.as_default():
            return Scaffold.get_or_default(key, key, make)

    is_chief = property(lambda self: self._is_chief)
    session_manager = property(lambda self: self._session_manager)
    coord = property(lambda self: self._coord)
    init_op = property(lambda self: self._init_op)
    init_feed_dict = property(lambda self: self._init_feed_dict)
    ready_op = property(lambda self: self._ready_op)
    ready_for_local_init_op = property(lambda self: self._ready_for_local_init_op)
    summary_writer = property(lambda self: self._summary_writer)
    summary_op = property(lambda self: self._summary_op)
    save_summaries_secs = property(lambda self: self._save_summaries_secs)
    global_step = property(lambda self: self._global_step)
    saver = property(lambda self: self._saver)
    save_model_secs = property(lambda self: self._save_model_secs)
    save_path = property(lambda self: self._save_path)

    def prepare_or_wait_for_session(
        self,
        master: Any = "",
        config: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Any:
        self._coord.clear_stop()
        if self._summary_writer:
            self._summary_writer.reopen()
        if self._is_chief:
            sess = self._session_manager.prepare_session(
                master,
                self._init_op,
                self._saver,
                self._logdir,
                wait_for_checkpoint=wait_for_checkpoint,
                max_wait_secs=max_wait_secs,
                config=config,
                init_feed_dict=self._init_feed_dict,
                init_fn=self._init_fn,
            )
            writer = None if self._graph_added_to_summary else self._summary_writer
            if self._logdir or writer:
                record_graph(self._graph, self._logdir, writer, self._saver)
            self._graph_added_to_summary = True
            if start_standard_services and self._logdir:
                logging.info("Starting standard services.")
                self.start_standard_services(sess)
        else:
            sess = self._session_manager.wait_for_session(master, config, max_wait_secs)
        if start_standard_services:
            logging.info("Starting queue runners.")
            self.start_queue_runners(sess)
        return sess

    def start_standard_services(self, sess: Any) -> list[LooperThread] | None:
        if not self._is_chief:
            raise RuntimeError("Only chief supervisor can start standard services.")
        if not self._logdir:
            logging.warning("Standard services need a 'logdir' passed to the SessionManager")
            return None
        has_step, threads = self._global_step is not None, []
        if has_step and self._summary_writer:
            # TensorBoard then drops the events that a crashed run wrote after this step.
            self._log_session(sess, status="START")
        if (seconds := self._save_summaries_secs) and self._summary_writer:
            if self._summary_op is not None:
                threads.append(self.loop(seconds, self._save_summaries, [sess]))
            if has_step:
                threads.append(self.loop(seconds, self._step_counter(sess)))
        if self._saver and self._save_model_secs:
            threads.append(self.loop(self._save_model_secs, self._save_model, [sess]))
        return threads

    def _log_session(self, sess: Any, **fields: Any) -> None:
        step = sess.run(self._global_step)
        self._summary_writer.add_session_log(protos.SessionLog(**fields), step)

    def _save_summaries(self, sess: Any) -> None:
        step = () if self._global_step is None else self._global_step
        summaries, step = sess.run([self._summary_op, step])
        step = None if self._global_step is None else step
        logging.info("Recording summary at step %s.", step)
        self._summary_writer.add_summary(summaries, step)

    def _step_counter(self, sess: Any) -> Callable[[], None]:
        tag = f"{self._global_step.op.name}/sec"
        last_time, last_step = time.monotonic(), step_number(sess, self._global_step)

        def count() -> None:
            nonlocal last_time, last_step
            step, now = step_number(sess, self._global_step), time.monotonic()
            rate = (step - last_step) / max(now - last_time, 1e-9)
            last_time, last_step = now, step
            self._summary_writer.add_summary(scalar_proto(tag, rate), step)
            logging.log_first_n(logging.INFO, "%s: %g", 10, tag, rate)

        return count

    def _save_model(self, sess: Any) -> None:
        logging.info("Saving checkpoint to path %s", self._save_path)
        self._saver.save(sess, self._save_path, global_step=self._global_step)
        if self._summary_writer and self._global_step is not None:
            self._log_session(sess, status="CHECKPOINT", checkpoint_path=self._save_path)

    def start_queue_runners(self, sess: Any, queue_runners: Any = None) -> list[Any]:
        if queue_runners is None:
            queue_runners = self._graph.get_collection(GraphKeys.QUEUE_RUNNERS)
        return [
            thread
            for runner in queue_runners
            for thread in runner.create_threads(sess, coord=self._coord, daemon=True, start=True)
        ]

    def loop(
        self,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Any = None,
        kwargs: Any = None,
    ) -> LooperThread:
        return LooperThread.loop(self._coord, timer_interval_secs, target, args, kwargs)

    def stop(
        self,
        threads: Any = None,
        close_summary_writer: bool = True,
        ignore_live_threads: bool = False,
    ) -> None:
        self._coord.request_stop()
        try:
            self._coord.join(threads, self._stop_grace_secs, ignore_live_threads)
        finally:
            if close_summary_writer and self._summary_writer and self._graph_added_to_summary:
                self._summary_writer.add_session_log(protos.SessionLog(status="STOP"))
                self._summary_writer.close()
                self._graph_added_to_summary = False

    def request_stop(self, ex: Any = None) -> None:
        self._coord.request_stop(ex)

    def should_stop(self) -> bool:
        return self._coord.should_stop()

    def stop_on_exception(self) -> contextlib.AbstractContextManager[None]:
        return self._coord.stop_on_exception()

    def wait_for_stop(self) -> None:
        self._coord.wait_for_stop()

    def summary_computed(self, sess: Any, summary: Any, global_step: Any = None) -> None:
        if not self._summary_writer:
            raise RuntimeError("Writing a summary requires a summary writer.")
        if global_step is None and self._global_step is not None:
            global_step = sess.run(self._global_step)
        self._summary_writer.add_summary(summary, global_step)

    @contextlib.contextmanager
    def managed_session(
        self,
        master: Any = "",
        config: Any = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Any]:
        """Leaving the block stops the threads, and raises the first failure among them and it."""
        sess = None
        try:
            sess = self.prepare_or_wait_for_session(
                master, config, start_standard_services=start_standard_services
            )
            yield sess
        except Exception as error:
            if sess is None:
                raise
            self.request_stop(error)
        finally:
            try:
                self.stop(close_summary_writer=close_summary_writer)
            finally:
                if sess is not None:
                    close_quietly(sess)

    PrepareSession = prepare_or_wait_for_session
    StartQueueRunners = start_queue_runners
    StartStandardServices = start_standard_services
    Stop = stop
    RequestStop = request_stop
    Loop = loop
    ShouldStop = should_stop
    StopOnException = stop_on_exception
    WaitForStop = wait_for_stop
    SummaryComputed = summary_computed


def basic_train_loop(
    supervisor: Supervisor,
    train_step_fn: Callable[..., Any],
    args: Any = None,
    kwargs: Any = None,
    master: Any = "",
) -> None:
    """Calls `train_step_fn(session, ...)` until the supervisor stops, starting again if aborted."""
    while True:
        with contextlib.suppress(errors.AbortedError):
            with supervisor.managed_session(master) as sess:
                while not supervisor.should_stop():
                    train_step_fn(sess, *args or (), **kwargs or {})
            return
