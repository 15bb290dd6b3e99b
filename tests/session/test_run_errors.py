"""A failed run has TensorFlow's class and key phrase, and shows the line that built the op."""

import pickle
import re

import pytest

import evergraph.v1 as tf

BAD_INPUTS = {
    "Incompatible shapes: [3] vs. [2]": lambda x: x + [1, 2],
    "Matrix size-incompatible": lambda x: tf.matmul(tf.reshape(x, [1, -1]), [[1.0]]),
    "Input to reshape is a tensor with 3 values": lambda x: tf.reshape(x, [2]),
    "indices[0] = 3 is not in [0, 3)": lambda x: tf.gather(x, [3]),
    "slice index 3 of dimension 0 out of bounds": lambda x: x[3],
    "Invalid reduction dimension": lambda x: tf.reduce_sum(x, 2),
    "input must have at least k columns": lambda x: tf.nn.top_k(x, 4),
    "Integer division by zero": lambda x: 1 // tf.cast(x, tf.int32),
    "Tensor had Inf values": lambda x: tf.check_numerics(1 / x, "note"),
    "assertion failed": lambda x: tf.assert_positive(x),
    "You must feed a value for placeholder": lambda x: x + tf.placeholder(tf.float32),
}


@pytest.mark.parametrize("phrase", BAD_INPUTS)
def test_bad_inputs(phrase):
    x, build = tf.placeholder(tf.float32), BAD_INPUTS[phrase]
    session = tf.Session()
    with pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(phrase)) as raised:
        session.run(build(x), {x: [0, 1, 2]})
    assert f'test_run_errors.py", line {build.__code__.co_firstlineno},' in raised.value.message
    assert raised.value.node_def.name == raised.value.op.name
    assert session.run(x + 1, {x: 1}) == 2


@pytest.mark.parametrize(
    "make, fix",
    [(tf.get_variable, "global_variables_initializer"), (tf.get_local_variable, "local_variables")],
)
def test_an_uninitialized_variable_names_its_line_and_the_fix(make, fix):
    count = make("count", [])
    with pytest.raises(tf.errors.FailedPreconditionError, match="value count") as raised:
        tf.Session().run(count + 1)
    assert 'count = make("count", [])' in raised.value.message and fix in raised.value.message


def test_a_feed_of_the_wrong_shape_shows_the_placeholder():
    rows = tf.placeholder(tf.float32, [None, 3])
    with pytest.raises(ValueError, match=r"Cannot feed value of shape \(3,\)") as raised:
        tf.Session().run(rows, {rows: [1, 2, 3]})
    assert "rows = tf.placeholder" in str(raised.value)


def test_a_branchs_tensor_cannot_be_fetched():
    inside = []
    tf.cond(tf.constant(True), lambda: inside.append(tf.square(2)) or inside[0], lambda: 0)
    with pytest.raises(ValueError, match="not fetchable"):
        tf.Session().run(inside)


def test_errors_survive_pickling():
    copy = pickle.loads(pickle.dumps(tf.errors.NotFoundError(None, None, "gone")))
    assert (type(copy), copy.message, copy.error_code) == (tf.errors.NotFoundError, "gone", 5)
