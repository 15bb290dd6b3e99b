"""Several devices in one process."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf

DEVICES = ["/cpu:0", "/cpu:1"]
_RANDOM = np.random.RandomState(0)
X, Y = _RANDOM.randn(28, 3).astype("f"), _RANDOM.randn(28, 1).astype("f")
START = [0.1, 0.2, 0.3, -0.4, 0.5, 0.6]
K = tf.keras


def batches(size=4):
    return tf.data.Dataset.from_tensor_slices((X, Y)).batch(size)


def model_fn(features, labels, mode, params):
    hidden = tf.layers.dense(features, 2, kernel_initializer=tf.constant_initializer(START))
    hidden = tf.layers.batch_normalization(hidden, training=mode == "train", momentum=0.5)
    guess = tf.layers.dense(hidden, 1, kernel_initializer=tf.ones_initializer())
    guess *= tf.Variable(1.0, name="scale")
    loss = tf.losses.mean_squared_error(labels, guess, reduction=params["reduction"])
    optimizer = tf.contrib.estimator.TowerOptimizer(tf.train.MomentumOptimizer(0.01, 0.5))
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train = optimizer.minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)


# From TensorFlow 1.15: the scale and the moving mean after two steps, and then the loss.
RECORDED = {
    "weighted_sum_by_nonzero_weights": [0.848073, 0.023586, -0.098601, 2.074205],
    "weighted_sum": [0.048391, 0.0388, -0.099572, 3.90421],
}


def trained(model):
    names = "scale", "batch_normalization/moving_mean"
    assert model.get_variable_value("global_step") == 2
    return np.hstack([model.get_variable_value(name) for name in names])


@pytest.mark.parametrize("reduction", RECORDED)
def test_an_estimator_on_two_devices(tmp_path, reduction):
    strategy = tf.distribute.MirroredStrategy(DEVICES)
    config = tf.estimator.RunConfig(train_distribute=strategy, eval_distribute=strategy)
    model = tf.estimator.Estimator(model_fn, tmp_path, config, {"reduction": reduction})
    found = [*trained(model.train(batches, steps=2)), model.evaluate(batches, 2)["loss"]]
    assert_close(found, RECORDED[reduction], 1e-4)


@pytest.mark.parametrize("reduction", RECORDED)
def test_towers_share_out_each_batch(tmp_path, reduction):
    towers = tf.contrib.estimator.replicate_model_fn(model_fn, reduction, DEVICES)
    model = tf.estimator.Estimator(towers, tmp_path, params={"reduction": reduction})
    assert_close(trained(model.train(lambda: batches(8), steps=2)), RECORDED[reduction][:3], 1e-4)


def test_a_ready_made_estimator_with_sparse_columns_trains_as_on_one_device(tmp_path):
    def kernel(strategy, size):
        word = tf.feature_column.categorical_column_with_identity("word", 5)
        config = tf.estimator.RunConfig(tmp_path / str(size), train_distribute=strategy)
        model = tf.estimator.LinearRegressor([word], config=config)
        rows = {"word": np.arange(28)[:, None] % 5}, Y
        model.train(lambda: tf.data.Dataset.from_tensor_slices(rows).batch(size), steps=3)
        return model.get_variable_value("linear/linear_model/word/weights")

    assert_close(kernel(tf.distribute.MirroredStrategy(DEVICES), 4), kernel(None, 8))


def test_a_keras_model_has_batch_statistics_for_each_device():
    with tf.distribute.MirroredStrategy(DEVICES).scope():
        start, penalty = K.initializers.Constant(START), K.regularizers.l2(0.1)
        first = K.layers.Dense(2, input_dim=3, kernel_initializer=start, kernel_regularizer=penalty)
        last = K.layers.Dense(1, kernel_initializer="ones")
        model = K.Sequential([first, K.layers.BatchNormalization(momentum=0.5), last])
        model.compile(K.optimizers.SGD(0.1), "mse", ["mae"])
    history = model.fit(batches().repeat(), steps_per_epoch=3, epochs=2, verbose=0).history
    recorded = [[2.8951, 1.5897], [1.126, 1.0703], [-0.094, 0.018], [0.1465, 0.1902]]
    assert_close([*history.values(), *model.get_weights()[4:6]], recorded, atol=1e-4)
    model.train_on_batch(X[:1], Y[:1])
    assert all(np.isfinite(each).all() for each in model.get_weights())


class Reader(K.Model):
    def __init__(self):
        super().__init__()
        start, penalty = K.initializers.RandomNormal(seed=1), K.regularizers.l2(0.1)
        self.words = K.layers.Embedding(5, 2, start, mask_zero=True)
        self.guess = K.layers.Dense(1, kernel_initializer="ones", activity_regularizer=penalty)

    def call(self, words):
        return self.guess(self.words(words))


@pytest.mark.parametrize("kind", ["subclass", "functional"])
def test_a_keras_model_trains_as_on_one_device(kind):
    def fitted(strategy):
        with strategy.scope():
            model = Reader()
            if kind == "functional":
                model = K.Model(words := K.Input([2]), model.call(words))
            model.compile(K.optimizers.Adam(0.1), "mse")
        data = np.arange(18).reshape(9, 2) % 5, Y[:18].reshape(9, 2, 1)
        losses = model.fit(*data, 4, 2, verbose=0, shuffle=False).history["loss"]
        return np.hstack([losses, model.predict(data[0]).ravel()])

    alone = fitted(tf.distribute.OneDeviceStrategy("/cpu:0"))
    assert_close(fitted(tf.distribute.MirroredStrategy(DEVICES)), alone, 1e-4)


def test_a_training_loop_of_ones_own(session):
    strategy, summed = tf.distribute.MirroredStrategy(DEVICES), tf.distribute.ReduceOp.SUM
    with strategy.scope():
        assert tf.distribute.in_cross_replica_context()
        weight, optimizer = tf.Variable(tf.zeros([3, 1])), tf.train.GradientDescentOptimizer(0.1)
        iterator = strategy.make_dataset_iterator(batches())

    def step(batch):
        loss = tf.reduce_sum((tf.matmul(batch[0], weight) - batch[1]) ** 2) / 4
        with tf.control_dependencies([optimizer.minimize(loss)]):
            return tf.identity(loss)

    loss = strategy.reduce(summed, strategy.experimental_run(step, iterator))
    session.run([weight.initializer, iterator.initialize()])
    assert_close([session.run(loss), session.run(loss)], [1.8078, 0.7703], atol=1e-4)
    assert_close(session.run(weight).ravel(), [0.3717, 0.2872, -0.0458], atol=1e-4)


@pytest.mark.parametrize("method", ["assign", "assign_add"])
@pytest.mark.parametrize("how, expected", [("SUM", 4), ("MEAN", 2), ("ONLY_FIRST_REPLICA", 1)])
def test_replicas_writes_combine_as_the_variable_says(session, method, how, expected):
    strategy, made = tf.distribute.MirroredStrategy(DEVICES), []

    def write():
        made.append(tf.Variable(0.0, aggregation=tf.VariableAggregation[how]))
        number = tf.distribute.get_replica_context().replica_id_in_sync_group
        return getattr(made[-1], method)(1 + 2 * tf.to_float(number))

    writes = strategy.group(strategy.experimental_run_v2(write))
    assert made[0] is made[1]
    session.run(made[0].initializer)
    session.run(writes)
    assert session.run(made[0]) == expected


def test_a_mean_along_the_batch_weighs_uneven_shares():
    strategy = tf.distribute.MirroredStrategy(DEVICES)
    iterator = strategy.make_dataset_iterator(tf.data.Dataset.from_tensors([1.0, 2.0, 9.0]))
    with tf.control_dependencies(iterator.initialize()):
        assert run(strategy.reduce(tf.distribute.ReduceOp.MEAN, iterator.get_next(), 0)) == 4


def test_replicas_that_disagree_or_fail_say_so():
    strategy, calls = tf.distribute.MirroredStrategy(DEVICES), []

    def only_first_merges():
        calls.append(context := tf.distribute.get_replica_context())
        return context.all_reduce("SUM", tf.constant(1)) if len(calls) == 1 else None

    with pytest.raises(RuntimeError, match="different number of merge_call"):
        strategy.experimental_run_v2(only_first_merges)
    with pytest.raises(IndexError):
        strategy.experimental_run_v2([1].pop)
    assert not tf.distribute.has_strategy()
