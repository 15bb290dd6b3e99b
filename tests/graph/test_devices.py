"""Device names, their merging, and colocation. Expected values are TensorFlow's."""

import contextlib

import pytest

import evergraph.v1 as tf
from evergraph.base import releases
from evergraph.runtime import hardware
from evergraph.runtime.placement import Placement


def device_under(*devices):
    with contextlib.ExitStack() as stack:
        for each in devices:
            stack.enter_context(tf.device(each))
        return tf.no_op().device


@pytest.mark.parametrize(
    "devices, expected",
    [
        (["gpu:0"], "/device:GPU:0"),
        (["/task:1/job:ps"], "/job:ps/task:1"),
        (["/cpu:*"], "/device:CPU:*"),
        (["/gpu:-1"], "/device:GPU:-1"),
        (["/job:a/task:1", "/job:b"], "/job:b/task:1"),
        (["/gpu:1", "/device:CPU:*"], "/device:CPU:1"),
        (["/job:a", None, "/cpu:0"], "/device:CPU:0"),
        (["/job:a", lambda op: "gpu:2"], "/job:a/device:GPU:2"),
        ([lambda op: "/job:x", "/gpu:0"], "/job:x"),
    ],
)
def test_device_blocks_merge(devices, expected):
    assert device_under(*devices) == expected


@pytest.mark.parametrize("name", ["/tpu:0", "cuda:0", "/gpu:a", "/cpu:0/gpu:0", "/job"])
def test_bad_device_names(name):
    with pytest.raises(ValueError):
        device_under(name)


def test_a_spec_normalizes_what_is_assigned_to_it():
    spec = tf.DeviceSpec.from_string(None)
    spec.job, spec.task, spec.device_type, spec.device_index = 3, "2", "gpu", "1"
    assert (spec.task, spec.to_string()) == (2, "/job:3/task:2/device:GPU:1")


def test_the_outermost_placed_colocation_wins():
    unplaced = tf.constant(0, name="unplaced")
    with tf.device("/job:a"):
        a = tf.constant(0, name="a")
    with tf.device("/job:b"):
        b = tf.constant(0, name="b")
        with tf.colocate_with(unplaced), tf.colocate_with(a), tf.colocate_with(b):
            op = tf.no_op()
    assert op.device == "/job:a"
    assert op.colocation_groups() == [b"loc:@a", b"loc:@b", b"loc:@unplaced"]


def test_a_group_of_one_devices_ops_is_on_that_device():
    with tf.device("/job:a"):
        a = tf.constant(0)
    with tf.device("/job:b"):
        assert tf.group(a).device == "/job:a"
        assert tf.group(a, tf.no_op()).device == "/job:b"


@pytest.mark.parametrize("release, task", [("1.15", 2), ("1.8", 1)])
def test_slots_take_turns_of_a_round_robin_in_late_releases(release, task):
    releases.pin(release)
    with tf.device(tf.train.replica_device_setter(3)):
        w = tf.Variable(1.0)
        optimizer = tf.train.MomentumOptimizer(0.1, 0.9)
        optimizer.minimize(w * w)
        assert optimizer.get_slot(w, "momentum").device == w.device
        assert tf.Variable(0).device == f"/job:ps/task:{task}"


def test_absent_gpus_are_forgiven_and_absent_jobs_are_not():
    with tf.device("/gpu:7"):
        local = tf.square(2)
    with tf.device("/job:ps"):
        remote = tf.square(3)
    assert tf.Session().run(local) == 4
    with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot assign a device"):
        tf.Session().run(remote)


def test_placement_is_logged(capsys):
    with tf.device("/cpu:1"):
        y = tf.square(2, name="y")
    config = tf.ConfigProto(log_device_placement=True, device_count={"CPU": 2})
    tf.Session(config=config).run(y)
    assert "y: (Square): /job:localhost/replica:0/task:0/device:CPU:1" in capsys.readouterr().err


def test_hidden_gpus_are_kept_from_sessions(monkeypatch):
    monkeypatch.setattr(hardware, "accelerators", lambda: ("first", "second"))
    monkeypatch.setattr(hardware, "_hidden", set())
    config = tf.config.experimental
    config.set_visible_devices(config.list_physical_devices("GPU")[1], "GPU")
    assert Placement(tf.ConfigProto()).gpus == ("second",)
    assert [each.name[-5:] for each in config.list_logical_devices()] == ["CPU:0", "GPU:0"]
