"""Slim's evaluation loops."""

from typing import Any

from evergraph.saving.saver import Saver
from evergraph.summaries import builders as summary
from evergraph.train import evaluation as loops
from evergraph.train.global_step import get_or_create_global_step
from evergraph.train.scaffold import Scaffold

_DEFAULT = 0


def _arguments(
    *,
    master: Any,
    logdir: Any,
    num_evals: int,
    initial_op: Any,
    initial_op_feed_dict: Any,
    eval_op: Any,
    eval_op_feed_dict: Any,
    final_op: Any,
    final_op_feed_dict: Any,
    summary_op: Any,
    summary_op_feed_dict: Any,
    variables_to_restore: Any,
    session_config: Any,
    hooks: Any,
    init_fn: Any = None,
    **passed_on: Any,
) -> dict[str, Any]:
    """Slim's arguments, as `train.evaluation` takes them."""
    own: list[Any] = [loops.StopAfterNEvalsHook(num_evals)]
    summary_op = summary.merge_all() if summary_op is _DEFAULT else summary_op
    if summary_op is not None:
        own.append(loops.SummaryAtEndHook(logdir, None, summary_op, summary_op_feed_dict))
    saver = None if variables_to_restore is None else Saver(variables_to_restore)
    return {
        "master": master,
        "scaffold": Scaffold(initial_op, initial_op_feed_dict, init_fn, saver=saver),
        "eval_ops": eval_op,
        "feed_dict": eval_op_feed_dict,
        "final_ops": final_op,
        "final_ops_feed_dict": final_op_feed_dict,
        "hooks": [*own, *(hooks or ())],
        "config": session_config,
        **passed_on,
    }


def evaluate_once(
    master: Any,
    checkpoint_path: Any,
    logdir: Any,
    num_evals: int = 1,
    initial_op: Any = None,
    initial_op_feed_dict: Any = None,
    eval_op: Any = None,
    eval_op_feed_dict: Any = None,
    final_op: Any = None,
    final_op_feed_dict: Any = None,
    summary_op: Any = _DEFAULT,
    summary_op_feed_dict: Any = None,
    variables_to_restore: Any = None,
    session_config: Any = None,
    hooks: Any = None,
) -> Any:
    return loops.evaluate_once(**_arguments(**locals()))


def evaluation_loop(
    master: Any,
    checkpoint_dir: Any,
    logdir: Any,
    num_evals: int = 1,
    initial_op: Any = None,
    initial_op_feed_dict: Any = None,
    init_fn: Any = None,
    eval_op: Any = None,
    eval_op_feed_dict: Any = None,
    final_op: Any = None,
    final_op_feed_dict: Any = None,
    summary_op: Any = _DEFAULT,
    summary_op_feed_dict: Any = None,
    variables_to_restore: Any = None,
    eval_interval_secs: float = 60,
    max_number_of_evaluations: int | None = None,
    session_config: Any = None,
    timeout: float | None = None,
    timeout_fn: Any = None,
    hooks: Any = None,
) -> Any:
    return loops.evaluate_repeatedly(**_arguments(**locals()))


def evaluation(
    sess: Any, num_evals: int = 1, initial_op: Any = None, initial_op_feed_dict: Any = None,
    eval_op: Any = None, eval_op_feed_dict: Any = None, final_op: Any = None,
    final_op_feed_dict: Any = None, summary_op: Any = None, summary_op_feed_dict: Any = None,
    summary_writer: Any = None, global_step: Any = None,
) -> Any:  # fmt: skip
    """One evaluation in the caller's session, as release 0.12 had it."""
    if initial_op is not None:
        sess.run(initial_op, initial_op_feed_dict)
    for _ in range(0 if eval_op is None else int(num_evals)):
        sess.run(eval_op, eval_op_feed_dict)
    result = None if final_op is None else sess.run(final_op, final_op_feed_dict)
    if summary_op is not None:
        step = sess.run(get_or_create_global_step() if global_step is None else global_step)
        summary_writer.add_summary(sess.run(summary_op, summary_op_feed_dict), step)
        summary_writer.flush()
    return result
