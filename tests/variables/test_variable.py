import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf
from evergraph.base import releases


def test_ops_and_collections():
    v = tf.Variable([1.0, 2.0], name="v")
    local = tf.Variable(1, False, [tf.GraphKeys.LOCAL_VARIABLES])
    assert [v.name, v.initializer.name, v.value().name] == ["v:0", "v/Assign", "v/read:0"]
    assert tf.global_variables() == tf.trainable_variables() == [v]
    assert tf.local_variables() == [local]
    assert repr(v) == str(v) == "<tf.Variable 'v:0' shape=(2,) dtype=float32_ref>"
    assert tf.Variable(1.0, use_resource=True).dtype == tf.float32
    releases.pin("1.0")
    assert str(v) == 'Tensor("v/read:0", shape=(2,), dtype=float32)'


def test_dependent_initial_values_agree_within_one_run():
    a = tf.Variable(tf.random_normal([3]))
    b = tf.Variable(a * 2)
    c = tf.Variable(b.initialized_value() + a)
    first, second, third = run([a, b, c])
    assert_close(second, 2 * first)
    assert_close(third, 3 * first)


def test_a_later_initializer_sees_the_current_value():
    a = tf.Variable(1.0)
    b = tf.Variable(a + 1)
    with tf.Session() as session:
        a.load(5.0)
        b.initializer.run()
        assert session.run(b) == 6


def test_creation_escapes_control_dependencies_and_conds():
    unfed = tf.placeholder(tf.bool, [])
    with tf.control_dependencies([unfed]):
        tf.Variable(3.0)
    tf.cond(unfed, lambda: tf.Variable(lambda: tf.ones([]) * 2) + 0, lambda: 0.0)
    assert run(tf.global_variables()) == [3, 2]
    with pytest.raises(ValueError, match="inside a control-flow construct"):
        tf.cond(unfed, lambda: tf.Variable(tf.ones([]) * 2) + 0, lambda: 0.0)


def test_uninitialized_variables_are_reported():
    v, _ = tf.Variable(1.0, name="v"), tf.Variable(1, name="w")
    with tf.Session() as session:
        session.run(v.initializer)
        assert session.run(tf.report_uninitialized_variables()).tolist() == [b"w"]
        with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized value w"):
            session.run(tf.assert_variables_initialized())


def test_proto_round_trip():
    (_, part) = tf.get_variable("p", [3, 2], partitioner=tf.fixed_size_partitioner(2))
    copy = tf.Variable.from_proto(part.to_proto())
    assert (copy.op, copy.value(), copy.initializer) == (part.op, part.value(), part.initializer)
    assert copy._save_slice_info.spec == "3 2 2,1:0,2"


def test_creator_scope():
    with tf.variable_creator_scope(lambda create, **given: create(**given | {"trainable": False})):
        assert not tf.Variable(1.0).trainable
        assert not tf.get_variable("w", []).trainable
    assert tf.Variable(1.0).trainable


@pytest.mark.parametrize(
    ("scatter", "last_row"),
    [
        (tf.scatter_update, 4),
        (tf.scatter_add, 14),
        (tf.scatter_sub, 2),
        (tf.scatter_mul, 64),
        (tf.scatter_div, 1),
        (tf.scatter_min, 2),
        (tf.scatter_max, 8),
    ],
)
def test_scatters_apply_repeated_rows_in_order(scatter, last_row):
    v = tf.Variable([[1.0], [8.0]])
    assert run(scatter(v, [1, 1], [[2.0], [4.0]])).tolist() == [[1], [last_row]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[1\] = 2 is not in"):
        run(scatter(v, [0, 2], 1.0))


def test_writes_to_elements_and_slices():
    v = tf.Variable([[1, 2, 3], [4, 5, 6]])
    assert run(tf.scatter_nd_add(v, [[1, 2], [1, 2]], [1, 2])).tolist() == [[1, 2, 3], [4, 5, 9]]
    assert run(tf.scatter_nd_update(v, [[0]], [[7, 7, 7]])).tolist() == [[7, 7, 7], [4, 5, 6]]
    assert run(v[1, ::-1].assign([7, 8, 9])).tolist() == [[1, 2, 3], [9, 8, 7]]
    assert run(tf.batch_scatter_update(v, [[2], [0]], [[0], [0]])).tolist() == [
        [1, 2, 0],
        [0, 5, 6],
    ]
    assert run(tf.scatter_update(tf.Variable(["a", "b"]), [1], ["c"])).tolist() == [b"a", b"c"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not index into"):
        run(tf.scatter_nd_sub(v, [[0, 3]], [1]))


def test_count_up_to():
    v = tf.Variable(0)
    count = v.count_up_to(2)
    with tf.Session() as session:
        session.run(v.initializer)
        assert [session.run(count), session.run(count)] == [0, 1]
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(count)


@pytest.mark.parametrize(
    ("initializer", "stddev"),
    [
        (None, (2 / 900) ** 0.5),
        (tf.glorot_normal_initializer(), (2 / 900) ** 0.5),
        (tf.initializers.he_normal(), (2 / 300) ** 0.5),
        (tf.initializers.lecun_uniform(), (1 / 300) ** 0.5),
        (tf.variance_scaling_initializer(3, "fan_out", "untruncated_normal"), (3 / 600) ** 0.5),
        (tf.uniform_unit_scaling_initializer(2.0), 2 / 300**0.5),
        (tf.random_normal_initializer(stddev=3), 3),
        (tf.truncated_normal_initializer(), 0.8796),
    ],
)
def test_initializers_spread(initializer, stddev):
    tf.set_random_seed(0)
    assert_close(run(tf.get_variable("w", [3, 100, 200], None, initializer)).std(), stddev, 0.02)


def test_orthogonal_and_identity_initializers():
    wide = run(tf.get_variable("o", [3, 5], initializer=tf.orthogonal_initializer(2.0)))
    assert_close(wide @ wide.T, 4 * np.eye(3), atol=1e-5)
    halves = tf.fixed_size_partitioner(2)
    eye = tf.get_variable("i", [4, 3], initializer=tf.initializers.identity(), partitioner=halves)
    assert_close(run(tf.convert_to_tensor(eye)), np.eye(4, 3))


def test_a_resource_variables_value_is_read_before_a_write_that_follows_it(session):
    v = tf.Variable(3.0, use_resource=True)
    before = v.value()
    with tf.control_dependencies([before]):
        write = v.assign_add(1.0)
    with tf.control_dependencies([write]):
        both = [before * 1, v.value() * 1]
    session.run(v.initializer)
    assert session.run(both) == [3, 4]


def test_a_resource_variables_update_has_a_value():
    v = tf.Variable(1, use_resource=True)
    with tf.Session() as session:
        session.run(v.initializer)
        assert session.run(v.assign_add(2).value()) == 3
        assert session.run(v.assign(7).read_value()) == 7


def test_a_tape_watches_the_resource_variables_that_it_reads():
    v = tf.Variable(3.0, use_resource=True)
    with tf.GradientTape() as tape:
        square = v * v
    assert tape.watched_variables() == (v,) and run(tape.gradient(square, v)) == 6
