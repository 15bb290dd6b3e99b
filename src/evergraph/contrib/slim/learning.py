"""Slim's training loop."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import errors, gfile, logging
from evergraph.contrib.training import steps
from evergraph.formats import protos
from evergraph.graph import Tensor, control_dependencies, get_default_graph, name_scope
from evergraph.runtime.timeline import Timeline
from evergraph.saving.saver import Saver
from evergraph.train.global_step import get_or_create_global_step
from evergraph.train.scaffold import Scaffold
from evergraph.train.supervisor import Supervisor

_DEFAULT = Supervisor.USE_DEFAULT


def add_gradients_summaries(grads_and_vars: Any) -> list[Tensor]:
    return steps.add_gradients_summaries(grads_and_vars, "/")


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = steps.USE_GLOBAL_STEP,
    update_ops: Any = None,
    variables_to_train: Any = None,
    clip_gradient_norm: float = 0,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    gradient_multipliers: Any = None,
    check_numerics: bool = True,
) -> Tensor:
    def transform(grads: steps.Pairs) -> steps.Pairs:
        if gradient_multipliers:
            with name_scope("multiply_grads"):
                grads = steps.multiply_gradients(grads, gradient_multipliers)
        if clip_gradient_norm > 0:
            with name_scope("clip_grads"):
                grads = steps.clip_gradient_norms(grads, clip_gradient_norm)
        return grads

    return steps.create_train_op(
        total_loss, optimizer, global_step, update_ops, variables_to_train, transform,
        summarize_gradients, gate_gradients, aggregation_method, colocate_gradients_with_ops,
        check_numerics,
    )  # fmt: skip


def train_step(
    sess: Any, train_op: Any, global_step: Any, train_step_kwargs: Any
) -> tuple[Any, Any]:
    """Gives the loss, and whether to stop."""
    given, started = train_step_kwargs, time.monotonic()
    options = metadata = None
    if "should_trace" in given:
        if "logdir" not in given:
            raise ValueError("logdir must be present in train_step_kwargs when should_trace is.")
        if sess.run(given["should_trace"]):
            options, metadata = protos.RunOptions(trace_level="FULL_TRACE"), protos.RunMetadata()
    loss, step = sess.run([train_op, global_step], options=options, run_metadata=metadata)
    seconds = time.monotonic() - started
    if metadata is not None:
        trace = Timeline(metadata.step_stats).generate_chrome_trace_format()
        gfile.write_string_to_file(os.path.join(given["logdir"], f"tf_trace-{step}.json"), trace)
        if "summary_writer" in given:
            given["summary_writer"].add_run_metadata(metadata, f"run_metadata-{step}")
    answers = sess.run({key: given[key] for key in ("should_log", "should_stop") if key in given})
    if answers.get("should_log"):
        logging.info("global step %d: loss = %.4f (%.3f sec/step)", step, loss, seconds)
    return loss, answers.get("should_stop", False)


def _default_step_arguments(
    step: Any, last: Any, log_every: int, trace_every: Any
) -> dict[str, Any]:
    with name_scope("train_step"):
        found = {"should_stop": step >= last if last else ops.constant(False)}
        if log_every > 0:
            found["should_log"] = ops.equal(step % log_every, 0)
        if trace_every is not None:
            found["should_trace"] = ops.equal(step % trace_every, 0)
        return found


def train(
    train_op: Any,
    logdir: Any,
    train_step_fn: Callable[..., Any] = train_step,
    train_step_kwargs: Any = _DEFAULT,
    log_every_n_steps: int = 1,
    graph: Any = None,
    master: Any = "",
    is_chief: bool = True,
    global_step: Any = None,
    number_of_steps: int | None = None,
    init_op: Any = _DEFAULT,
    init_feed_dict: Any = None,
    local_init_op: Any = _DEFAULT,
    init_fn: Any = None,
    ready_op: Any = _DEFAULT,
    summary_op: Any = _DEFAULT,
    save_summaries_secs: float = 600,
    summary_writer: Any = _DEFAULT,
    startup_delay_steps: int = 0,
    saver: Any = None,
    save_interval_secs: float = 600,
    sync_optimizer: Any = None,
    session_config: Any = None,
    session_wrapper: Any = None,
    trace_every_n_steps: int | None = None,
    ignore_live_threads: bool = False,
) -> Any:
    """Trains under a Supervisor until the global step is `number_of_steps`. Gives the last loss."""
    if train_op is None:
        raise ValueError("train_op cannot be None.")
    needing_logdir = {
        "summary_op": None if summary_op is _DEFAULT else summary_op,
        "saver": saver,
        "trace_every_n_steps": trace_every_n_steps,
    }
    for name, value in needing_logdir.items():
        if logdir is None and value is not None:
            raise ValueError(f"Cannot provide {name} because logdir=None")
    syncs = sync_optimizer or []
    syncs = syncs if isinstance(syncs, list) else [syncs]
    if not all(hasattr(each, "get_chief_queue_runner") for each in syncs):
        raise ValueError("`sync_optimizer` must be a tf.train.SyncReplicasOptimizer.")
    if syncs and startup_delay_steps > 0:
        raise ValueError("startup_delay_steps must be zero when sync_optimizer is supplied.")
    if number_of_steps is not None and number_of_steps <= 0:
        raise ValueError("`number_of_steps` must be either None or a positive number.")

    graph = graph or get_default_graph()
    with graph.as_default():
        global_step = get_or_create_global_step() if global_step is None else global_step
        saver = saver or Saver()
        if local_init_op is _DEFAULT:
            local_init_op = Scaffold.default_local_init_op()
        ready_for_local_init_op, tokens, runners = None, [], []
        if syncs:
            with control_dependencies([] if local_init_op is None else [local_init_op]):
                starts = (x.chief_init_op if is_chief else x.local_step_init_op for x in syncs)
                local_init_op = ops.group(*starts)
            ready_for_local_init_op = ops.concat([x.ready_for_local_init_op for x in syncs], 0)
        if syncs and is_chief:
            tokens = [each.get_init_tokens_op() for each in syncs]
            runners = [each.get_chief_queue_runner() for each in syncs]
        if train_step_kwargs is _DEFAULT:
            trace_every = trace_every_n_steps if is_chief else None
            train_step_kwargs = {"logdir": logdir} | _default_step_arguments(
                global_step, number_of_steps, log_every_n_steps, trace_every
            )
    supervisor = Supervisor(
        graph, ready_op, ready_for_local_init_op, is_chief, init_op, init_feed_dict, local_init_op,
        logdir, summary_op, saver, global_step, save_summaries_secs, save_interval_secs,
        summary_writer=summary_writer, init_fn=init_fn,
    )  # fmt: skip
    if supervisor.summary_writer is not None:
        train_step_kwargs["summary_writer"] = supervisor.summary_writer

    def run_steps(sess: Any) -> Any:
        if is_chief and logdir:
            supervisor.start_standard_services(sess)
        first_step = 0 if is_chief else min(startup_delay_steps, number_of_steps or sys.maxsize)
        while first_step and sess.run(global_step) < first_step:
            time.sleep(0.2)
        logging.info("Starting Queues.")
        supervisor.start_queue_runners(sess)
        supervisor.start_queue_runners(sess, runners)
        sess.run(tokens)
        loss, done = None, False
        try:
            while not (done or supervisor.should_stop()):
                loss, done = train_step_fn(sess, train_op, global_step, train_step_kwargs)
            logging.info("Stopping Training.")
        except errors.OutOfRangeError as error:
            logging.info("Caught OutOfRangeError. Stopping Training. %s", error)
        supervisor.request_stop()
        # The saving thread ends first, so that the last checkpoint is the one named as the latest.
        supervisor.stop(close_summary_writer=False, ignore_live_threads=ignore_live_threads)
        if logdir and is_chief:
            logging.info("Finished training! Saving model to disk.")
            saver.save(sess, supervisor.save_path, global_step=global_step)
        return loss

    while True:
        loss = None
        with contextlib.suppress(errors.AbortedError):
            with supervisor.managed_session(master, session_config, False) as sess:
                logging.info("Starting Session.")
                loss = run_steps(session_wrapper(sess) if session_wrapper else sess)
            return loss
        logging.info("Retrying training!")
