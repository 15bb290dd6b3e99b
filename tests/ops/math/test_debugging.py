import sys

import numpy as np
import pytest
from checks import run

import evergraph.v1 as tf


def test_assertions_fail_while_building_if_they_can():
    with pytest.raises(tf.errors.InvalidArgumentError, match="Condition x == y did not hold"):
        tf.assert_equal([1, 2], [1, 3])
    with pytest.raises(ValueError, match="must have rank 2"):
        tf.assert_rank([1.0], 2)
    with pytest.raises(ValueError, match="dimension 0 must have size 2"):
        tf.debugging.assert_shapes([(tf.ones([2, 3]), "NM"), (tf.ones([3]), "N")])


def test_assertions_fail_in_the_run():
    x = tf.placeholder(tf.float32)
    checks = [tf.assert_positive(x, message="why"), tf.assert_rank_in(x, [0, 1])]
    run(checks, {x: [1.0]})
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"failed: \[why\].*\[1 -1.5 3\.\.\.\]"
    ):
        run(checks, {x: [1, -1.5, 3, 4]})
    with pytest.raises(tf.errors.InvalidArgumentError, match="must have rank in"):
        run(checks, {x: [[1.0]]})


def test_the_first_bad_number_is_reported():
    x = tf.placeholder(tf.float32)
    tf.square(tf.log(x, name="culprit"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="culprit:0 : Tensor had NaN values"):
        run(tf.add_check_numerics_ops(), {x: -1})


def test_printing_matches_tensorflow(capsys):
    data = [np.arange(6).reshape(2, 3), "a", 1 / 3, np.arange(8.0).reshape(2, 2, 2)]
    shown = tf.Print(1, data, "msg", first_n=1)
    with tf.Session() as session:
        assert [session.run(shown), session.run(shown)] == [1, 1]
        assert capsys.readouterr().err == "msg[[0 1 2]...][a][0.333333343][[[0 1][2...]]...]\n"
        session.run(tf.print("a", tf.range(10), {"k": tf.ones([2, 1])}, output_stream=sys.stdout))
        assert capsys.readouterr().out == "a [0 1 2 ... 7 8 9] {'k': [[1]\n [1]]}\n"
