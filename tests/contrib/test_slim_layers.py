"""contrib.layers, contrib.framework and slim.nets. Names and sizes are TensorFlow 1.15's."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf

slim, nets = tf.contrib.slim, tf.contrib.slim.nets
IMAGES = np.random.RandomState(0).randn(2, 3, 3, 4).astype("f")


def names(variables):
    return [each.op.name for each in variables]


def test_arg_scopes_nest_yield_to_the_call_and_can_be_kept():
    pair = slim.add_arg_scope(lambda a=0, b=0: (a, b))
    with slim.arg_scope([pair], a=1), slim.arg_scope([pair], b=2) as kept:
        assert (pair(), pair(a=9)) == ((1, 2), (9, 2))
    assert pair() == (0, 0)
    with slim.arg_scope(kept):
        assert pair() == (1, 2)
    with pytest.raises(ValueError, match="not decorated"), slim.arg_scope([len]):
        pass


def test_variables_are_model_variables_on_the_chosen_device():
    with slim.arg_scope([slim.model_variable], device="/cpu:0"):
        slim.repeat(IMAGES, 1, slim.conv2d, 2, 3, normalizer_fn=slim.batch_norm, scope="a")
    statistics = [f"a/a_1/BatchNorm/{each}" for each in ("beta", "moving_mean", "moving_variance")]
    assert names(slim.get_model_variables()) == ["a/a_1/weights", *statistics]
    assert {each.device for each in tf.global_variables()} == {"/device:CPU:0"}
    assert names(slim.get_variables_to_restore(exclude=["a/a_1/weights"])) == statistics


def test_batch_norm_can_update_as_it_runs():
    y = slim.batch_norm(IMAGES, decay=0.5, updates_collections=None)
    assert tf.get_collection(tf.GraphKeys.UPDATE_OPS) == []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(y)
        (mean,) = session.run(slim.get_variables_by_name("moving_mean"))
    assert_close(mean, IMAGES.mean((0, 1, 2)) / 2)


def test_debiasing_variables_are_not_model_variables():
    slim.batch_norm(IMAGES, zero_debias_moving_mean=True)
    assert (len(slim.get_model_variables()), len(tf.global_variables())) == (3, 5)


@pytest.mark.parametrize(
    ("layer", "axes"),
    [
        (slim.layer_norm, (1, 2, 3, 4)),
        (slim.instance_norm, (1, 2)),
        (lambda x: slim.group_norm(x, 2), (1, 2, 4)),
    ],
)
def test_normalizations(layer, axes):
    x = IMAGES.reshape(2, 3, 3, 2, 2)
    expected = (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)
    assert_close(run(layer(IMAGES)), expected.reshape(IMAGES.shape), atol=1e-4)


def test_regularizers():
    assert_close(run(slim.l1_l2_regularizer(0.1, 0.2)(tf.constant([1.0, -2.0]))), 0.3 + 0.5)
    assert slim.l2_regularizer(0.0)(IMAGES) is None


def test_optimize_loss_clips_and_counts():
    w, step = tf.Variable([3.0, 4.0]), tf.train.create_global_step()
    train = slim.optimize_loss(tf.nn.l2_loss(w), step, 0.5, "SGD", clip_gradients=1.0)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run(train) == 12.5
        assert_close(session.run(w), [2.7, 3.6])
        assert session.run(step) == 1


def test_restoring_what_a_checkpoint_has(tmp_path):
    kept = tf.Variable([1.0, 2.0], name="kept")
    with tf.Session() as session:
        session.run(kept.initializer)
        path = tf.train.Saver().save(session, str(tmp_path / "model"), write_meta_graph=False)
        both = [kept, tf.Variable(0.0, name="new")]
        with pytest.raises(ValueError, match=r"missing variable \[new\]"):
            slim.assign_from_checkpoint(path, both)
        slim.assign_from_values_fn({"kept": [0, 0]})(session)
        assert session.run(kept).tolist() == [0, 0]
        slim.assign_from_checkpoint_fn(path, both, ignore_missing_vars=True)(session)
        assert session.run(kept).tolist() == [1, 2]


def test_vgg_16_has_its_published_size():
    logits, end_points = nets.vgg.vgg_16(tf.placeholder(tf.float32, [None, 224, 224, 3]))
    assert logits.shape.as_list() == [None, 1000]
    assert end_points["vgg_16/pool5"].shape.as_list() == [None, 7, 7, 512]
    assert slim.model_analyzer.analyze_vars(tf.trainable_variables())[0] == 138_357_544


def test_resnet_trades_stride_for_dilation():
    resnet = nets.resnet_v1
    blocks = [resnet.resnet_v1_block(f"block{n}", 1, 1, 2) for n in (1, 2)]
    with slim.arg_scope(resnet.resnet_arg_scope()):
        y, _ = resnet.resnet_v1(
            tf.zeros([1, 33, 33, 3]), blocks, global_pool=False, output_stride=8
        )
    assert y.shape.as_list() == [1, 5, 5, 4]
    assert "resnet_v1/block2/unit_1/bottleneck_v1/conv3/BatchNorm/gamma" in names(
        slim.get_variables()
    )


def test_inception_stops_at_the_end_point_asked_for():
    y, _ = nets.inception.inception_v3_base(tf.zeros([1, 299, 299, 3]), "Mixed_5c")
    assert y.shape.as_list() == [1, 35, 35, 288]
    assert "InceptionV3/Mixed_5c/Branch_1/Conv_1_0c_5x5/weights" in names(slim.get_variables())


@pytest.mark.parametrize(("given", "updates"), [({}, 8), ({"is_training": False}, 0)])
def test_resnets_take_their_phase_from_an_old_arg_scope(given, updates):
    block = nets.resnet_v1.resnet_v1_block("a", 1, 1, 1)
    with slim.arg_scope(nets.resnet_v1.resnet_arg_scope(**given)):
        nets.resnet_v1.resnet_v1(tf.ones([1, 2, 2, 3]), [block], include_root_block=False)
    assert len(tf.get_collection(tf.GraphKeys.UPDATE_OPS)) == updates


def test_py_func_keeps_nests():
    def both(pair, by):
        return {"sum": pair[0] + pair[1], "scaled": pair[0] * by}

    types, shapes = dict.fromkeys(("sum", "scaled"), tf.float32), {"sum": [], "scaled": []}
    found = tf.contrib.framework.py_func(both, [(1.0, 2.0)], {"by": 4.0}, types, shapes)
    assert found["sum"].shape == [] and run(found) == {"sum": 3, "scaled": 4}


def test_an_evaluation_in_the_callers_session():
    count = tf.Variable(0)
    with tf.Session() as session:
        steps = {"initial_op": count.initializer, "eval_op": count.assign_add(2), "final_op": count}
        assert slim.evaluation.evaluation(session, 3, **steps) == 6
