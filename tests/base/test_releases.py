"""What each pinned release accepts, as measured on the real ones. The default takes it all."""

import pytest

import evergraph.v1 as tf
from evergraph.base import releases

PINS = ["0.12", "1.0", "1.8", "1.15"]


def slots_under_leaked_reuse():
    w = tf.get_variable("w", [])
    tf.get_variable_scope().reuse_variables()
    tf.train.AdamOptimizer().minimize(w * w)


def new_variable_under_reuse_false():
    tf.get_variable_scope().reuse_variables()
    with tf.variable_scope(tf.get_variable_scope(), reuse=False):
        tf.get_variable("w", [])


def uncalled_initializer():
    tf.get_variable("w", [], initializer=tf.zeros_initializer)


def called_initializer():
    tf.get_variable("w", [], initializer=tf.zeros_initializer())


def count_as_reuse():
    with tf.variable_scope("tower", reuse=2) as scope:
        assert scope.reuse


def old_name():
    tf.mul(1, 2)


# The error, and the releases that raise it.
REFUSALS = {
    slots_under_leaked_reuse: (ValueError, PINS[1:]),
    new_variable_under_reuse_false: (ValueError, PINS[2:]),
    uncalled_initializer: (TypeError, ["1.0"]),
    called_initializer: (TypeError, ["0.12"]),
    count_as_reuse: (ValueError, PINS[2:]),
    old_name: (AttributeError, PINS[1:]),
}


@pytest.mark.parametrize("release", [None, *PINS])
@pytest.mark.parametrize("program", REFUSALS)
def test_a_pin_refuses_what_its_release_did(program, release):
    releases.pin(release)
    error, refusing = REFUSALS[program]
    try:
        program()
    except error:
        assert release in refusing
    else:
        assert release not in refusing


def test_an_inferred_release_never_turns_an_error_on():
    releases.infer((1, 0))
    uncalled_initializer()
    assert [each.op.name for each in tf.global_variables()] == ["w"]


def test_leaked_reuse_is_traced_to_its_line():
    releases.pin("1.15")
    with pytest.raises(ValueError, match="w/Adam/ does not exist") as raised:
        slots_under_leaked_reuse()
    assert "    tf.get_variable_scope().reuse_variables()" in str(raised.value)
    assert "with tf.variable_scope(tf.get_variable_scope()):" in str(raised.value)


def test_the_version_follows_the_pin():
    assert tf.__version__ == "1.15.5"
    releases.pin("0.12")
    assert tf.__version__ == "0.12.1"


@pytest.mark.parametrize("text", ["2.0", "0.11", "1", "latest"])
def test_unknown_releases_are_refused(text):
    with pytest.raises(ValueError, match="Unknown TensorFlow release"):
        releases.pin(text)
