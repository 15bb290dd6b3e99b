"""Running a model's metrics over a checkpoint, once or as each one appears."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, logging, nest
from evergraph.graph import GraphKeys, control_dependencies, get_collection
from evergraph.saving.checkpoint_utils import checkpoints_iterator
from evergraph.summaries import builders as summary
from evergraph.summaries.writer import FileWriterCache
from evergraph.train.global_step import get_or_create_global_step
from evergraph.train.hooks import FinalOpsHook, SessionRunArgs, SessionRunHook
from evergraph.train.monitored_session import MonitoredSession
from evergraph.train.scaffold import ChiefSessionCreator
from evergraph.variables import constant_initializer, get_variable


def get_or_create_eval_step() -> Any:
    found = get_collection(GraphKeys.EVAL_STEP)
    if len(found) > 1:
        raise ValueError("Multiple tensors added to tf.GraphKeys.EVAL_STEP")
    if found:
        return found[0]
    collections = [GraphKeys.LOCAL_VARIABLES, GraphKeys.EVAL_STEP]
    return get_variable(
        "eval_step", [], dtypes.int64, constant_initializer(0), None, False, collections
    )


class StopAfterNEvalsHook(SessionRunHook):
    """With `num_evals` of None, the evaluation goes on until its input ends."""

    def __init__(self, num_evals: int | None, log_progress: bool = True) -> None:
        self._num_evals, self._log_progress = num_evals, log_progress
        self._evals_completed: Any = None

    def before_run(self, run_context: Any) -> SessionRunArgs:
        if self._evals_completed is None:
            raise ValueError("StopAfterNEvalsHook works only under evaluate_once and its like.")
        return SessionRunArgs(self._evals_completed)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        done, wanted = run_values.results, self._num_evals
        period = 1 if wanted is None or wanted < 20 else wanted // 10
        if self._log_progress and (done % period == 0 or done == wanted):
            logging.info("Evaluation [%s]", done if wanted is None else f"{done}/{wanted:.0f}")
        if wanted is not None and done >= wanted:
            run_context.request_stop()


class SummaryAtEndHook(SessionRunHook):
    def __init__(
        self,
        log_dir: Any = None,
        summary_writer: Any = None,
        summary_op: Any = None,
        feed_dict: Any = None,
    ) -> None:
        if log_dir is None and summary_writer is None:
            raise ValueError("One of log_dir or summary_writer should be used.")
        self._log_dir, self._summary_writer = log_dir, summary_writer
        self._given_op, self._feed_dict = summary_op, feed_dict

    def begin(self) -> None:
        self._summary_op = summary.merge_all() if self._given_op is None else self._given_op
        self._global_step = get_or_create_global_step()

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._summary_writer is None:
            self._summary_writer = FileWriterCache.get(self._log_dir)

    def end(self, session: Any) -> None:
        if self._summary_op is not None:
            written, step = session.run([self._summary_op, self._global_step], self._feed_dict)
            self._summary_writer.add_summary(written, step)
        self._summary_writer.flush()


def _evaluator(
    master: Any,
    scaffold: Any,
    eval_ops: Any,
    feed_dict: Any,
    final_ops: Any,
    final_ops_feed_dict: Any,
    hooks: Iterable[Any] | None,
    config: Any,
) -> Callable[[Any], Any]:
    """A function from a checkpoint to the values of the final ops."""
    step, final = get_or_create_eval_step(), FinalOpsHook(final_ops, final_ops_feed_dict)
    hooks = [*(hooks or ()), final]
    if eval_ops is not None:
        eval_ops = list(eval_ops.values()) if isinstance(eval_ops, dict) else eval_ops
        eval_ops = nest.flatten(eval_ops if hasattr(eval_ops, "graph") else list(eval_ops))
        with control_dependencies(eval_ops):
            completed = ops.assign_add(step, 1)
        for hook in hooks:
            if isinstance(hook, StopAfterNEvalsHook):
                hook._evals_completed = completed

    def evaluate(checkpoint: Any) -> Any:
        logging.info("Starting evaluation at %s", time.strftime("%Y-%m-%dT%H:%M:%S"))
        creator = ChiefSessionCreator(scaffold, master, config, None, checkpoint)
        with MonitoredSession(creator, hooks) as session:
            while eval_ops is not None and not session.should_stop():
                session.run([eval_ops, completed], feed_dict)
        logging.info("Finished evaluation at %s", time.strftime("%Y-%m-%d-%H:%M:%S"))
        return final.final_ops_values

    return evaluate


def evaluate_once(
    checkpoint_path: Any,
    master: Any = "",
    scaffold: Any = None,
    eval_ops: Any = None,
    feed_dict: Any = None,
    final_ops: Any = None,
    final_ops_feed_dict: Any = None,
    hooks: Iterable[Any] | None = None,
    config: Any = None,
) -> Any:
    return _evaluator(
        master, scaffold, eval_ops, feed_dict, final_ops, final_ops_feed_dict, hooks, config
    )(checkpoint_path)


def evaluate_repeatedly(
    checkpoint_dir: Any,
    master: Any = "",
    scaffold: Any = None,
    eval_ops: Any = None,
    feed_dict: Any = None,
    final_ops: Any = None,
    final_ops_feed_dict: Any = None,
    eval_interval_secs: float = 60,
    hooks: Iterable[Any] | None = None,
    config: Any = None,
    max_number_of_evaluations: int | None = None,
    timeout: float | None = None,
    timeout_fn: Any = None,
) -> Any:
    evaluate = _evaluator(
        master, scaffold, eval_ops, feed_dict, final_ops, final_ops_feed_dict, hooks, config
    )
    checkpoints = checkpoints_iterator(checkpoint_dir, eval_interval_secs, timeout, timeout_fn)
    results = None
    for count, checkpoint in enumerate(checkpoints, 1):
        results = evaluate(checkpoint)
        if max_number_of_evaluations is not None and count >= max_number_of_evaluations:
            break
    return results
