import numpy as np
import pytest

import evergraph.v1 as tf

slim = tf.contrib.slim


def test_slim_trains_to_a_step_and_evaluates_the_checkpoint(tmp_path):
    w, updates = tf.Variable(8.0, name="w"), tf.Variable(0, trainable=False, name="updates")
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, updates.assign_add(1))
    optimizer = tf.train.GradientDescentOptimizer(1.0)
    step = slim.learning.create_train_op(w * w, optimizer, clip_gradient_norm=2.0)
    assert slim.learning.train(step, str(tmp_path), number_of_steps=3) == 16
    assert tf.train.load_variable(str(tmp_path), "updates") == 3
    with tf.Graph().as_default():
        total = tf.Variable(0.0, collections=[tf.GraphKeys.LOCAL_VARIABLES])
        add = total.assign_add(tf.Variable(0.0, name="w"))
        slim.get_or_create_global_step()
        options = {"num_evals": 4, "eval_op": add, "final_op": total}
        folder = str(tmp_path)
        last = tf.train.latest_checkpoint(folder)
        assert slim.evaluation.evaluate_once("", last, folder, **options) == 8
        looped = slim.evaluation.evaluation_loop(
            "", folder, folder, max_number_of_evaluations=1, **options
        )
        assert looped == 8


def test_a_train_op_multiplies_gradients_and_refuses_nan():
    w, scale = tf.Variable(1.0, name="w"), tf.placeholder_with_default(1.0, [])
    optimizer = tf.train.GradientDescentOptimizer(1.0)
    step = slim.learning.create_train_op(w * scale, optimizer, gradient_multipliers={"w": 3.0})
    with tf.train.MonitoredSession() as session:
        session.run(step)
        assert session.run(w) == -2
        with pytest.raises(tf.errors.InvalidArgumentError, match="LossTensor is inf or nan"):
            session.run(step, {scale: np.nan})


def test_contrib_training_runs_under_hooks():
    w = tf.Variable(8.0)
    step = tf.contrib.training.create_train_op(w * 1, tf.train.GradientDescentOptimizer(1.0))
    final = tf.train.FinalOpsHook(w)
    tf.contrib.training.train(step, None, hooks=[tf.train.StopAtStepHook(3), final],
                              save_checkpoint_secs=None, save_summaries_steps=None)  # fmt: skip
    assert final.final_ops_values == 5


def hparams():
    return tf.contrib.training.HParams(rate=0.1, sizes=[1, 2], name="a", on=False, count=1)


def test_hparams_keep_their_types():
    found = hparams().parse("rate=1,sizes=[3, 4,5],name=b/c.d,on=true")
    assert found.values() == {
        "rate": 1,
        "sizes": [3, 4, 5],
        "name": "b/c.d",
        "on": True,
        "count": 1,
    }
    assert isinstance(found.rate, float) and "rate" in found and found.get("absent", 3) == 3
    assert hparams().parse_json(found.to_json()).values() == found.values()
    assert str(tf.contrib.training.HParams(b=1, a=2)) == "b=1,a=2"


@pytest.mark.parametrize(
    "text", ["count=1.5", "absent=1", "rate=1,rate=2", "sizes=3", "count=[1]", "on=maybe", "rate"]
)
def test_hparams_refuse(text):
    with pytest.raises(ValueError):
        hparams().parse(text)
