"""Hooks that write checkpoints, summaries, traces and log lines."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph.base import gfile, logging
from evergraph.formats import files, protos
from evergraph.graph import GraphKeys, get_collection, get_default_graph
from evergraph.runtime.timeline import Timeline
from evergraph.saving.graph_io import write_graph
from evergraph.saving.meta_graph import export_meta_graph
from evergraph.summaries.writer import FileWriterCache
from evergraph.train.hooks.base import (
    GlobalStepHook,
    NeverTriggerTimer,
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunHook,
)

__all__ = [
    "CheckpointSaverHook", "CheckpointSaverListener", "LoggingTensorHook", "ProfilerHook",
    "StepCounterHook", "SummarySaverHook", "record_graph", "scalar_proto",
]  # fmt: skip

_STALLED_RUNS = 50


def scalar_proto(tag: str, value: float) -> Any:
    return protos.Summary(value=[{"tag": tag, "simple_value": value}])


def record_graph(graph: Any, folder: Any, writer: Any, saver: Any) -> None:
    """Writes graph.pbtxt in the folder and the graph to the writer, if there is one of each."""
    graph_def = graph.as_graph_def(add_shapes=True)
    if folder:
        write_graph(graph_def, folder, "graph.pbtxt")
    if writer:
        writer.add_graph(graph_def)
        saver_def = getattr(saver, "saver_def", None)
        writer.add_meta_graph(
            export_meta_graph(graph=graph, graph_def=graph_def, saver_def=saver_def)
        )


class LoggingTensorHook(SessionRunHook):
    def __init__(
        self,
        tensors: Any,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict], str] | None = None,
    ) -> None:
        periods = (every_n_iter is not None) + (every_n_secs is not None)
        if periods == 2 or not (periods or at_end):
            raise ValueError(
                "either at_end and/or exactly one of every_n_iter and every_n_secs must be "
                "provided."
            )
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"invalid every_n_iter={every_n_iter}.")
        named = isinstance(tensors, dict)
        self._tensors = tensors if named else {each: each for each in tensors}
        self._tag_order = sorted(tensors, key=str) if named else list(self._tensors)
        self._formatter = formatter
        self._timer = (
            SecondOrStepTimer(every_n_secs, every_n_iter) if periods else NeverTriggerTimer()
        )
        self._log_at_end = at_end

    def begin(self) -> None:
        self._timer.reset()
        self._iter_count = 0
        self._current_tensors = {tag: _in_graph(each) for tag, each in self._tensors.items()}

    def before_run(self, run_context: Any) -> SessionRunArgs | None:
        self._should_trigger = self._timer.should_trigger_for_step(self._iter_count)
        return SessionRunArgs(self._current_tensors) if self._should_trigger else None

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._should_trigger:
            self._log_tensors(run_values.results)
        self._iter_count += 1

    def end(self, session: Any) -> None:
        if self._log_at_end:
            self._log_tensors(session.run(self._current_tensors))

    def _log_tensors(self, values: dict) -> None:
        seconds, _ = self._timer.update_last_triggered_step(self._iter_count)
        with np.printoptions(suppress=True):
            if self._formatter:
                logging.info(self._formatter(values))
                return
            text = ", ".join(f"{tag!s} = {values[tag]!s}" for tag in self._tag_order)
        logging.info("%s", text if seconds is None else f"{text} ({seconds:.3f} sec)")


def _in_graph(item: Any) -> Any:
    """A tensor of the default graph, from itself, its name or its op's name."""
    graph = get_default_graph()
    if not isinstance(item, str):
        if getattr(item, "graph", None) is not graph:
            raise ValueError(f"Passed {item} should have graph attribute equal to current graph.")
        return item
    if ":" not in item and len(graph.get_operation_by_name(item).outputs) > 1:
        raise ValueError(f"Name {item} is ambiguous: its op has several outputs. Use {item}:0.")
    return graph.as_graph_element(item if ":" in item else f"{item}:0")


class CheckpointSaverListener:
    def begin(self) -> None:
        """The last chance to add ops to the graph."""

    def before_save(self, session: Any, global_step_value: Any) -> None:
        """Called before each checkpoint is written."""

    def after_save(self, session: Any, global_step_value: Any) -> bool | None:
        """Returning True stops the training."""

    def end(self, session: Any, global_step_value: Any) -> None:
        """Called after the last checkpoint."""


class CheckpointSaverHook(GlobalStepHook):
    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: list[Any] | None = None,
    ) -> None:
        logging.info("Create CheckpointSaverHook.")
        if saver is not None and scaffold is not None:
            raise ValueError("You cannot provide both saver and scaffold.")
        self._saver, self._scaffold = saver, scaffold
        self._checkpoint_dir = files.as_path(checkpoint_dir)
        self._save_path = os.path.join(self._checkpoint_dir, checkpoint_basename)
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._listeners = listeners or []

    def begin(self) -> None:
        super().begin()
        self._summary_writer = FileWriterCache.get(self._checkpoint_dir)
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        step = session.run(self._global_step_tensor)
        with session.graph.as_default():
            saver = self._get_saver()
        record_graph(session.graph, self._checkpoint_dir, self._summary_writer, saver)
        self._save(session, step)
        self._timer.update_last_triggered_step(step)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        step = self._step_if_due(self._timer, run_context, run_values.results)
        if step is not None:
            self._timer.update_last_triggered_step(step)
            if self._save(run_context.session, step):
                run_context.request_stop()

    def end(self, session: Any) -> None:
        step = session.run(self._global_step_tensor)
        if step != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)

    def _save(self, session: Any, step: Any) -> bool:
        """Whether a listener asks to stop."""
        logging.info("Saving checkpoints for %d into %s.", step, self._save_path)
        for listener in self._listeners:
            listener.before_save(session, step)
        self._get_saver().save(session, self._save_path, global_step=step)
        saved = protos.SessionLog(status="CHECKPOINT", checkpoint_path=self._save_path)
        self._summary_writer.add_session_log(saved, step)
        answers = [listener.after_save(session, step) for listener in self._listeners]
        return any(answers)

    def _get_saver(self) -> Any:
        if self._saver is None and self._scaffold is None:
            savers = get_collection(GraphKeys.SAVERS)
            if len(savers) != 1:
                amount = "More than one item" if savers else "No items"
                raise RuntimeError(f"{amount} in collection savers. Give the hook a saver.")
            self._saver = savers[0]
        return self._scaffold.saver if self._saver is None else self._saver


class _WritingHook(GlobalStepHook):
    def __init__(self, output_dir: Any, summary_writer: Any) -> None:
        self._output_dir, self._summary_writer = output_dir, summary_writer

    def begin(self) -> None:
        super().begin()
        if self._summary_writer is None and self._output_dir:
            self._summary_writer = FileWriterCache.get(self._output_dir)


class StepCounterHook(_WritingHook):
    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
    ) -> None:
        if (every_n_steps is None) == (every_n_secs is None):
            raise ValueError("exactly one of every_n_steps and every_n_secs should be provided.")
        super().__init__(output_dir, summary_writer)
        self._timer = SecondOrStepTimer(every_n_secs, every_n_steps)
        self._last_seen, self._runs_unchanged = None, 0

    def after_run(self, run_context: Any, run_values: Any) -> None:
        seen = run_values.results
        if (step := self._step_if_due(self._timer, run_context, seen)) is not None:
            seconds, steps = self._timer.update_last_triggered_step(step)
            if seconds:
                self._log_and_record(steps, seconds, step)
        self._runs_unchanged = self._runs_unchanged + 1 if seen == self._last_seen else 0
        self._last_seen = seen
        if self._runs_unchanged == _STALLED_RUNS:
            logging.warning(
                "The global step has stayed at %s for %d runs. Pass it to the optimizer's "
                "minimize() or apply_gradients(), or hooks that count steps will never act.",
                seen,
                _STALLED_RUNS,
            )

    def _log_and_record(self, elapsed_steps: int, elapsed_time: float, global_step: Any) -> None:
        tag, rate = f"{self._global_step_tensor.op.name}/sec", elapsed_steps / elapsed_time
        if self._summary_writer is not None:
            self._summary_writer.add_summary(scalar_proto(tag, rate), global_step)
        logging.info("%s: %g", tag, rate)


class SummarySaverHook(_WritingHook):
    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("Exactly one of scaffold or summary_op must be provided.")
        super().__init__(output_dir, summary_writer)
        self._scaffold, self._summary_op = scaffold, summary_op
        self._timer = SecondOrStepTimer(save_secs, save_steps)

    def begin(self) -> None:
        super().begin()
        self._next_step: Any = None

    def before_run(self, run_context: Any) -> SessionRunArgs:
        self._request_summary = self._next_step is None or self._timer.should_trigger_for_step(
            self._next_step
        )
        requests = {"global_step": self._global_step_tensor}
        wanted = self._scaffold.summary_op if self._summary_op is None else self._summary_op
        if self._request_summary and self._summary_writer and wanted is not None:
            requests["summary"] = wanted if isinstance(wanted, list) else [wanted]
        return SessionRunArgs(requests)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if not self._summary_writer:
            return
        step = run_values.results["global_step"]
        if self._request_summary:
            step = run_context.session.run(self._global_step_tensor)
            if self._next_step is None:
                self._summary_writer.add_session_log(protos.SessionLog(status="START"), step)
            self._timer.update_last_triggered_step(step)
            for summary in run_values.results.get("summary", ()):
                self._summary_writer.add_summary(summary, step)
        self._next_step = step + 1

    def end(self, session: Any = None) -> None:
        if self._summary_writer:
            self._summary_writer.flush()


class ProfilerHook(GlobalStepHook):
    """Writes timeline-STEP.json, a trace that Chrome and Perfetto can show."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = "",
        show_dataflow: bool = True,
        show_memory: bool = False,
    ) -> None:
        self._output_dir = files.as_path(output_dir)
        self._shown = show_dataflow, show_memory
        self._timer = SecondOrStepTimer(save_secs, save_steps)

    def begin(self) -> None:
        super().begin()
        self._file_writer = FileWriterCache.get(self._output_dir or ".")
        self._next_step: Any = None

    def before_run(self, run_context: Any) -> SessionRunArgs:
        # The first run is never traced: it is spent on planning.
        self._tracing = self._next_step is not None and self._timer.should_trigger_for_step(
            self._next_step
        )
        options = protos.RunOptions(trace_level="FULL_TRACE") if self._tracing else None
        return SessionRunArgs(self._global_step_tensor, options=options)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        step = run_values.results
        if self._next_step is None:
            self._timer.update_last_triggered_step(step - 1)
        if self._tracing:
            step = run_context.session.run(self._global_step_tensor)
            self._timer.update_last_triggered_step(step)
            path = os.path.join(self._output_dir, f"timeline-{step}.json")
            logging.info("Saving timeline for %d into '%s'.", step, path)
            timeline = Timeline(run_values.run_metadata.step_stats)
            gfile.write_string_to_file(path, timeline.generate_chrome_trace_format(*self._shown))
            self._file_writer.add_run_metadata(run_values.run_metadata, f"step_{step}")
        self._next_step = step + 1
