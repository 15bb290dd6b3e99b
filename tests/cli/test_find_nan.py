import glob

import numpy as np
import pytest

import evergraph.v1 as tf
from evergraph.namespaces.modules import find_module


@pytest.fixture
def finding(monkeypatch):
    monkeypatch.setenv("EVERGRAPH_FIND_NAN", "1")
    monkeypatch.setenv("EVERGRAPH_COMPILE", "never")

    def message(fetches, feed_dict=None):
        with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError) as raised:
            session.run(tf.global_variables_initializer())
            session.run(fetches, feed_dict)
        return raised.value.message

    return message


def test_the_flag_names_the_line_the_ranges_and_where_an_infinity_began(project):
    project.write(
        "main.py",
        """
        import tensorflow as tf
        p = tf.placeholder(tf.float32, name="p")
        surprise = -tf.log(p)
        entropy = tf.reduce_sum(p * surprise)
        session = tf.Session()
        for low in [0.5] * 30 + [0.0]:
            session.run(entropy, {p: [low, 1 - low]})
        """,
    )
    result = project.evergraph("run", "--find-nan", "main.py")
    assert result.returncode == 1
    report = result.stderr.partition("InvalidArgumentError")[2]
    assert "Mul made the first NaN" in report and "entropy = tf.reduce_sum(p * surprise)" in report
    assert "input p:0: shape [2], from 0 to 1, 1 zero\n" in report
    assert "came from Log (Log)" in report and "surprise = -tf.log(p)" in report


def test_a_gradients_nan_is_traced_to_its_forward_op(finding):
    weight = tf.Variable(0.0)
    loss = tf.sqrt(tf.square(weight))
    message = finding(tf.train.GradientDescentOptimizer(0.1).minimize(loss))
    assert "This is the gradient of Square" in message and "in the gradient of Sqrt" in message


def test_inside_a_loop_in_a_feed_and_in_a_variable(finding):
    loop = tf.while_loop(lambda x: x > -5, lambda x: tf.sqrt(x) - 2, [tf.Variable(9.0) + 0])
    assert "Sqrt made the first NaN" in finding(loop)
    x = tf.placeholder(tf.float32, name="x")
    assert "NaN was fed to x:0" in finding(x + 1, {x: np.nan})
    assert "NaN to the variable v" in finding(tf.Variable(1.0, name="v").assign_add(np.nan))


def test_a_nan_that_the_program_spells_out_stops_nothing(finding):
    x = tf.placeholder(tf.float32, [2])
    with tf.Session() as session:
        marked = session.run(tf.where(x > 0, x, tf.fill([2], np.nan)), {x: [1, -1]})
    np.testing.assert_array_equal(marked, [1, np.nan])


def test_tfdbg_dumps_each_run(tmp_path):
    debug = find_module("python.debug")
    x = tf.placeholder(tf.float32, [2], name="x")
    weight = tf.Variable([1.0, 2.0], name="layer/w")
    loss = tf.reduce_sum(tf.log(x, name="culprit") * weight)
    with debug.DumpingDebugWrapperSession(tf.Session(), str(tmp_path)) as session:
        weight.initializer.run()
        assert np.isnan(session.run(loss, {x: [1, -1]}))
    _, second = map(debug.DebugDumpDir, sorted(glob.glob(f"{tmp_path}/run_*")))
    found = second.find(debug.has_inf_or_nan)
    assert [each.node_name for each in found] == ["culprit", "mul", "Sum"]
    assert found[0].device_name == "/job:localhost/replica:0/task:0/device:CPU:0"
    assert second.get_tensors("layer/w/read", 0, "DebugIdentity")[0].tolist() == [1, 2]
    with pytest.raises(ValueError, match="non-empty directory"):
        debug.DumpingDebugHook(str(tmp_path))


def test_tfdbgs_hook_dumps_what_is_watched_and_its_terminal_gives_way(tmp_path, capsys):
    debug = find_module("python.debug")
    doubled = tf.add(tf.constant([1, 2]), [1, 2], name="doubled")
    only_sums = debug.DumpingDebugHook(
        str(tmp_path), lambda *_: ("DebugIdentity", "doubled$", None)
    )
    with tf.train.MonitoredSession(hooks=[only_sums, debug.LocalCLIDebugHook()]) as session:
        assert session.run(doubled).tolist() == [2, 4]
    assert debug.DebugDumpDir(str(next(tmp_path.iterdir()))).nodes() == ["doubled"]
    assert "--find-nan" in capsys.readouterr().err
