"""The expected figures are TensorFlow 1.15's after three steps."""

import glob

import numpy as np
import pytest

import evergraph.v1 as tf

fc, heads, learn = tf.feature_column, tf.contrib.estimator, tf.contrib.learn
NUMBERS = fc.numeric_column("n", (2,), normalizer_fn=lambda x: x * 2)
WORDS = fc.categorical_column_with_vocabulary_list("s", ["x", "y", "z"], num_oov_buckets=2)
WIDE = [NUMBERS, WORDS, fc.crossed_column(["t", fc.bucketized_column(NUMBERS, [0, 4]), WORDS], 5)]
OLD = [
    tf.contrib.layers.real_valued_column("n", 2),
    tf.contrib.layers.sparse_column_with_hash_bucket("t", 3),
]
X = np.random.default_rng(0).normal(size=(60, 2))
Y = (X[:, 0] > 0).astype(int) + (X[:, 0] > 1)


def inputs(labels):
    values = {
        "n": [[1.0, 5], [3, -2], [0, 2]],
        "s": [["x", "q"], ["", "z"], ["", ""]],
        "t": ["y", "x", "w"],
        "weight": [1.0, 2, 3],
    }
    return lambda: ({key: tf.constant(x) for key, x in values.items()}, tf.constant(labels))


@pytest.mark.parametrize(
    ("make", "labels", "expected"),
    [
        (
            lambda: tf.estimator.LinearClassifier(WIDE, "m", weight_column="weight"),
            [0, 1, 1],
            {"loss": 1.9658, "average_loss": 0.3276, "accuracy_baseline": 0.8333, "auc": 1},
        ),
        (
            lambda: tf.estimator.LinearClassifier(
                WIDE, "m", 3, label_vocabulary=["a", "b", "c"], loss_reduction="weighted_mean"
            ),
            ["c", "a", "b"],
            {"loss": 0.3062, "accuracy": 0.6667},
        ),
        (
            lambda: tf.estimator.LinearRegressor(WIDE, "m", 2, "weight"),
            [[0.0, 1], [2, 3], [4, 1]],
            {"loss": 25.3997, "label/mean": 2.1667, "prediction/mean": 1.3863},
        ),
        (lambda: tf.estimator.BaselineClassifier("m", 3), [0, 1, 1], {"loss": 2.46}),
        (lambda: tf.estimator.DNNLinearCombinedRegressor("m", WIDE), [0.0, 1, 1], {"loss": 1.767}),
        (
            lambda: tf.estimator.LinearEstimator(heads.multi_label_head(2, None, [0.4]), WIDE, "m"),
            [[0, 1], [1, 1], [0, 0]],
            {"loss": 0.2287, "precision/positive_threshold_0.4": 0.75},
        ),
        (
            lambda: tf.estimator.LinearEstimator(heads.poisson_regression_head(), WIDE, "m"),
            [0.0, 1, 3],
            {"loss": 1.0867, "prediction/mean": 1.0228},
        ),
    ],
)
def test_three_steps(make, labels, expected):
    found = make().train(inputs(labels), steps=3).evaluate(inputs(labels), steps=1)
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=2e-4)


def test_a_network_has_tensorflows_variables_and_is_served():
    columns = [NUMBERS, fc.embedding_column(WORDS, 2)]
    network = tf.estimator.DNNClassifier([3], columns, "m", dropout=0.1, batch_norm=True)
    assert {
        "dnn/hiddenlayer_0/batchnorm_0/moving_mean",
        "dnn/hiddenlayer_0/kernel/t_0/Adagrad",
        "dnn/input_from_feature_columns/input_layer/s_embedding/embedding_weights",
    } < set(network.train(inputs([0, 1, 1]), steps=1).get_variable_names())
    spec = fc.make_parse_example_spec(columns)
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    serve = tf.contrib.predictor.from_saved_model(network.export_saved_model("out", receiver))
    example = tf.train.Example()
    example.features.feature["n"].float_list.value.extend([3, -2])
    example.features.feature["s"].bytes_list.value.append(b"z")
    second = list(zip(network.predict(inputs([0])), range(2)))[1][0]
    served = serve({"inputs": [example.SerializeToString()]})
    assert served["scores"][0] == pytest.approx(second["probabilities"])


def test_several_heads_add_their_losses():
    head = heads.multi_head([heads.regression_head(name=name) for name in "ab"], [1, 2])
    labels = {"a": tf.constant([1.0]), "b": tf.constant([5.0])}
    spec = head.create_estimator_spec({}, "eval", tf.constant([[0.0, 2]]), labels)
    assert tf.Session().run(spec.loss) == 1 + 2 * 9


def test_a_label_out_of_range_is_named():
    with pytest.raises(tf.errors.InvalidArgumentError, match="n_classes - 1"):
        tf.estimator.LinearClassifier(WIDE, "m").train(inputs([0, 1, 2]), steps=1)


def test_learns_linear_classifier():
    model = learn.LinearClassifier(OLD, "m").fit(input_fn=inputs([0, 1, 1]), steps=3)
    found = model.evaluate(input_fn=inputs([0, 1, 1]), steps=1)
    assert [found["loss"], found["labels/prediction_mean"]] == pytest.approx([0.4228, 0.5371], 1e-3)
    assert list(model.predict(input_fn=inputs([0]))) == [0, 1, 0]


def test_learns_network_fits_arrays_and_stops_early():
    config = learn.RunConfig(save_checkpoints_steps=40, tf_random_seed=1)
    columns = learn.infer_real_valued_columns_from_input(X)
    model = learn.DNNClassifier([8], columns, "m", 3, config=config)
    with pytest.raises(learn.NotFittedError):
        model.evaluate(X, Y)
    # Against the wrong labels, the loss only grows.
    monitor = learn.monitors.ValidationMonitor(X, 2 - Y, every_n_steps=40, early_stopping_rounds=80)
    model.fit(X, Y, steps=1000, monitors=[monitor])
    assert monitor.early_stopped and model.get_variable_value("global_step") == 120
    assert np.mean(learn.SKCompat(model).predict(X)["classes"] == Y) > 0.8


def test_an_experiment_trains_evaluates_and_exports():
    def model_fn(features, targets):
        w = tf.get_variable("w", initializer=0.0)
        step = tf.group(w.assign_add(1), tf.train.get_global_step().assign_add(1))
        return features["n"][:, 0] * w, w * 1, step

    def experiment_fn(folder):
        source, spec = inputs([2.0, 6, 3]), {"n": tf.FixedLenFeature([2], tf.float32)}
        return learn.Experiment(
            learn.Estimator(model_fn, folder),
            source,
            source,
            {"error": learn.MetricSpec(tf.metrics.mean_absolute_error)},
            train_steps=2,
            eval_steps=1,
            export_strategies=learn.make_export_strategy(
                learn.build_parsing_serving_input_fn(spec)
            ),
        )

    found, _ = learn.learn_runner.run(experiment_fn, "m")
    assert found == {"error": 1, "loss": 2, "global_step": 2}
    assert glob.glob("m/export/Servo/*/saved_model.pb")


def test_a_model_function_with_no_mode_gets_labels_to_predict():
    def model_fn(x, y):
        predictions, loss = learn.models.linear_regression_zero_init(x, y)
        step = tf.train.get_global_step()
        return predictions, loss, tf.contrib.layers.optimize_loss(loss, step, 0.3, "SGD")

    model = learn.SKCompat(learn.Estimator(model_fn, "m")).fit(X, X @ [2, 1], steps=60)
    assert model.predict(np.eye(2)) == pytest.approx([2, 1], abs=1e-3)


def test_the_nameless_column_of_an_array():
    columns = learn.infer_real_valued_columns_from_input(X)
    model = learn.LinearRegressor(columns, "m").fit(X, X[:, 0], steps=1)
    assert model.get_variable_value("linear//weight").shape == (2, 1)


@pytest.mark.parametrize("shuffled", [False, True])
def test_records_are_read_in_batches(shuffled):
    with tf.python_io.TFRecordWriter("records") as writer:
        for number in range(3):
            example = tf.train.Example()
            example.features.feature["n"].int64_list.value.append(number)
            writer.write(example.SerializeToString())
    spec = {"n": tf.FixedLenFeature([], tf.int64)}
    batch = learn.read_batch_record_features("rec*", 2, spec, shuffled, num_epochs=1)["n"]
    with tf.train.MonitoredSession() as session:
        found = [*session.run(batch), *session.run(batch)]
    assert (sorted(found) if shuffled else found) == [0, 1, 2]


def test_the_later_heads_take_keras_reductions_optimizers_and_chosen_variables():
    trained, left = tf.Variable([[1.0, 3.0]]), tf.Variable(0.0)
    head = tf.estimator.RegressionHead(2, loss_reduction="sum")
    spec = head.create_estimator_spec(
        {}, "train", trained + left, [[0.0, 0.0]], tf.keras.optimizers.SGD(0.25),
        trainable_variables=[trained],
    )  # fmt: skip
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run([spec.loss, spec.train_op])[0] == 10
        assert (session.run(trained).tolist(), session.run(left)) == ([[0.5, 1.5]], 0)
