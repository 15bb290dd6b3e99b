import glob
import json
import os

import pytest

import evergraph.v1 as tf


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    tf.summary.FileWriterCache.clear()


def count():
    return tf.assign_add(tf.train.get_or_create_global_step(), 1)


def train(step, hooks=(), **options):
    with tf.train.MonitoredTrainingSession(hooks=list(hooks), **options) as session:
        seen = []
        while not session.should_stop():
            seen.append(session.run(step))
    return seen


def steps_of(tag):
    tf.summary.FileWriterCache.clear()
    events = [e for path in glob.glob("run/events*") for e in tf.train.summary_iterator(path)]
    return [event.step for event in events for value in event.summary.value if value.tag == tag]


def saved_steps():
    paths = tf.train.get_checkpoint_state("run").all_model_checkpoint_paths
    return [int(path.rpartition("-")[2]) for path in paths]


def test_stopping_and_resuming():
    step = count()
    assert train(step, [tf.train.StopAtStepHook(last_step=2)], checkpoint_dir="run") == [1, 2]
    assert train(step, [tf.train.StopAtStepHook(num_steps=3)], checkpoint_dir="run") == [3, 4, 5]
    assert saved_steps()[-1] == 5 and os.path.exists("run/graph.pbtxt")


def test_checkpoints_and_listeners():
    calls = []

    class Listener(tf.train.CheckpointSaverListener):
        def after_save(self, session, step):
            calls.append(step)
            return step >= 4

        def end(self, session, step):
            calls.append(("end", step))

    step = count()
    hook = tf.train.CheckpointSaverHook("run", None, 2, tf.train.Saver(), listeners=[Listener()])
    assert train(step, [hook]) == [1, 2, 3, 4]
    assert calls == [0, 2, 4, ("end", 4)] and saved_steps() == [0, 2, 4]


def test_summaries_and_step_rates():
    step = count()
    tf.summary.scalar("one", 1.0)
    stop = tf.train.StopAtStepHook(7)
    train(step, [stop], checkpoint_dir="run", save_summaries_steps=3, log_step_count_steps=2)
    assert steps_of("one") == [1, 4, 7]
    assert steps_of("global_step/sec") == [3, 5, 7]


def test_logging_feeding_and_final_values():
    fed, logged = tf.placeholder(tf.int32, [], name="fed"), []
    numbers, step = iter(range(10, 20)), count()
    final = tf.train.FinalOpsHook(fed * 2, {fed: 4})
    hooks = [
        tf.train.FeedFnHook(lambda: {fed: next(numbers)}),
        tf.train.LoggingTensorHook(
            {"x": "fed"}, 2, formatter=lambda v: logged.append(v["x"]) or ""
        ),
        tf.train.StopAtStepHook(5),
        final,
    ]
    train(step, hooks)
    assert logged == [10, 12, 14] and final.final_ops_values == 8
    refused = pytest.raises(RuntimeError, match="Same tensor is fed")
    with tf.train.MonitoredSession(hooks=hooks[:1]) as session, refused:
        session.run(fed, {fed: 1})


def test_a_loss_of_nan():
    step = count()
    loss = tf.sqrt(2.0 - tf.to_float(step))
    assert train(step, [tf.train.NanTensorHook(loss, fail_on_nan_loss=False)]) == [1, 2, 3]
    with pytest.raises(tf.train.NanLossDuringTrainingError):
        train(step, [tf.train.NanTensorHook(loss)])


def test_profiles():
    os.mkdir("run")
    train(count(), [tf.train.ProfilerHook(2, output_dir="run"), tf.train.StopAtStepHook(4)])
    assert sorted(glob.glob("run/timeline*")) == ["run/timeline-2.json", "run/timeline-4.json"]
    with open("run/timeline-2.json") as file:
        assert json.load(file)["traceEvents"]


def test_hooks_need_a_global_step_and_one_period():
    with pytest.raises(RuntimeError, match="Global step should be created"):
        train(tf.no_op(), [tf.train.StopAtStepHook(1)])
    for make in (tf.train.StopAtStepHook, tf.train.SecondOrStepTimer):
        with pytest.raises(ValueError):
            make()
        with pytest.raises(ValueError):
            make(1, 1)


def test_a_scaffold_initializes_only_what_no_checkpoint_holds():
    v, step = tf.Variable(1), count()
    double = v.assign(v * 2)
    scaffold = tf.train.Scaffold(init_fn=lambda _, session: session.run(double))
    for _ in range(2):
        hooks = [tf.train.StopAtStepHook(1)]
        assert train([v, step], hooks, scaffold=scaffold, checkpoint_dir="run")[0][0] == 2


def test_a_model_left_uninitialized_is_named():
    tf.Variable(1, name="forgotten")
    with pytest.raises(RuntimeError, match="forgotten"):
        tf.train.MonitoredTrainingSession(scaffold=tf.train.Scaffold(init_op=tf.no_op()))


def test_an_aborted_run_is_tried_again_in_a_new_session():
    class Aborting(tf.train.SessionRunHook):
        sessions = 0

        def after_create_session(self, session, coord):
            self.sessions += 1

        def before_run(self, context):
            if self.sessions == 1:
                raise tf.errors.AbortedError(None, None, "lost")

    step, hook = count(), Aborting()
    with tf.train.MonitoredSession(hooks=[hook]) as session:
        assert (session.run(step), hook.sessions) == (1, 2)
    aborted = pytest.raises(tf.errors.AbortedError)
    with aborted, tf.train.SingularMonitoredSession([Aborting()]) as session:
        session.run(step)


def test_step_functions():
    step = count()

    def step_fn(step_context):
        if step_context.session.run(step) > 2:
            step_context.request_stop()
        return step_context.run_with_hooks(step)

    found = []
    with tf.train.MonitoredSession() as session:
        while not session.should_stop():
            found.append(session.run_step_fn(step_fn))
    assert found == [2]


def test_a_supervisor_restores_and_finalizes():
    step, started = count(), []
    supervisor = tf.train.Supervisor(logdir="run", init_fn=started.append, save_model_secs=0)
    with pytest.raises(RuntimeError, match="finalized"):
        tf.constant(1)
    for expected in (1, 2):
        with supervisor.managed_session() as session:
            assert session.run(step) == expected
            supervisor.saver.save(session, supervisor.save_path, supervisor.global_step)
    assert len(started) == 1


def test_a_supervisor_runs_queues_to_their_end_and_passes_failures_on():
    number = tf.train.range_input_producer(3, 1, shuffle=False).dequeue()
    supervisor, found = tf.train.Supervisor(), []
    with supervisor.managed_session() as session:
        while not supervisor.should_stop():
            found.append(session.run(number))
    assert found == [0, 1, 2]
    with pytest.raises(KeyError), supervisor.managed_session():
        raise KeyError
