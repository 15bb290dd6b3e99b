import glob
import json
import os
import re

import numpy as np
import pytest

import evergraph.v1 as tf

X = np.arange(5, dtype=np.float32)
Spec = tf.estimator.EstimatorSpec


def model_fn(features, labels, mode):
    """Each step adds 1 to `w`."""
    w = tf.get_variable("w", initializer=0.0)
    y = features["x"] * w
    if mode == tf.estimator.ModeKeys.PREDICT:
        return Spec(mode, {"y": y, "x": features["x"]})
    loss = tf.reduce_mean(tf.abs(y - labels))
    with tf.control_dependencies([loss]):
        step = tf.group(w.assign_add(1), tf.train.get_global_step().assign_add(1))
    return Spec(mode, {"y": y}, loss, step, {"mean": tf.metrics.mean(y)})


def batches(epochs=1):
    return tf.estimator.inputs.numpy_input_fn({"x": X}, 4 * X, 2, epochs, shuffle=False)


def receiver():
    fed = {"x": tf.placeholder(tf.float32, [None])}
    return tf.estimator.export.ServingInputReceiver(fed, fed)


def test_training_evaluating_and_predicting():
    estimator = tf.estimator.Estimator(model_fn, "model")
    assert estimator.evaluate(batches())["global_step"] == 0
    estimator.train(batches()).train(batches(None), max_steps=3)
    # The loss is a mean over batches, of which the last is short; a metric is one over rows.
    found = estimator.evaluate(batches(), name="all")
    assert found == pytest.approx({"loss": 7 / 3, "mean": 6, "global_step": 3})
    assert estimator.evaluate(batches(), steps=1)["mean"] == 1.5
    assert list(estimator.predict(batches(), ["y"])) == [{"y": 3 * x} for x in X]
    whole = estimator.predict(batches(), None, None, "model/model.ckpt-0", False)
    assert [each["y"].tolist() for each in whole] == [[0, 0], [0, 0], [0]]
    assert estimator.get_variable_names() == ["global_step", "w"]
    assert glob.glob("model/eval_all/events*")


@pytest.mark.parametrize(("resource", "steps"), [(False, ["1", "3", "5"]), (True, ["0", "2", "4"])])
def test_the_logged_steps_are_tensorflows(resource, steps, caplog, request):
    if resource:
        tf.enable_resource_variables()
        request.addfinalizer(tf.disable_resource_variables)
    config = tf.estimator.RunConfig("model", log_step_count_steps=2)
    with caplog.at_level("INFO", "tensorflow"):
        tf.estimator.Estimator(model_fn, config=config).train(batches(None), steps=5)
    assert re.findall(r", step = (\d+)", caplog.text) == steps


def test_exporting_and_warm_starting():
    estimator = tf.estimator.Estimator(model_fn, "model").train(batches(), steps=2)
    exported = estimator.export_saved_model("export", receiver)
    predictor = tf.contrib.predictor.from_saved_model(exported)
    assert predictor({"x": [1, 2]})["y"].tolist() == [2, 4]
    assert tf.contrib.predictor.from_estimator(estimator, receiver)({"x": [3]})["y"] == 6
    with pytest.raises(ValueError, match="unexpected keys"):
        predictor({"z": [1]})
    for name, source in (("a", "model"), ("b", exported.decode())):
        warm = tf.estimator.Estimator(model_fn, name, warm_start_from=source)
        warm.train(batches(), steps=1)
        assert [warm.get_variable_value(each) for each in ("w", "global_step")] == [3, 1]


def test_train_and_evaluate_exports_the_best_and_the_last():
    config = tf.estimator.RunConfig("model", save_checkpoints_steps=2, keep_checkpoint_max=2)
    exporters = [
        tf.estimator.BestExporter("best", receiver, None, exports_to_keep=1),
        tf.estimator.FinalExporter("final", receiver),
    ]
    found, (best, final) = tf.estimator.train_and_evaluate(
        tf.estimator.Estimator(model_fn, config=config),
        tf.estimator.TrainSpec(batches(None), 6),
        tf.estimator.EvalSpec(batches(), exporters=exporters, throttle_secs=0),
    )
    assert found["global_step"] == 6 and best is None and os.path.isdir(final)
    (kept,) = glob.glob("model/export/best/*")
    assert tf.train.load_variable(kept + "/variables/variables", "w") == 4
    assert len(glob.glob("model/*.index")) == 2


def test_early_stopping():
    config = tf.estimator.RunConfig("model", save_checkpoints_steps=2)
    estimator = tf.estimator.Estimator(model_fn, config=config)
    hook = tf.estimator.experimental.stop_if_no_decrease_hook(
        estimator, "loss", 2, run_every_secs=None, run_every_steps=1
    )
    tf.estimator.train_and_evaluate(
        estimator,
        tf.estimator.TrainSpec(batches(None), 40, [hook]),
        tf.estimator.EvalSpec(batches(), throttle_secs=0),
    )
    assert estimator.get_variable_value("global_step") in (6, 7)


def test_added_metrics_and_forwarded_features():
    estimator = tf.estimator.add_metrics(
        tf.estimator.Estimator(model_fn, "model"), lambda labels: {"label": tf.metrics.mean(labels)}
    )
    assert estimator.evaluate(batches())["label"] == 8
    forwarding = tf.contrib.estimator.forward_features(estimator, "key")
    row = next(forwarding.predict(lambda: {"x": tf.ones([1]), "key": tf.constant(["k"])}))
    assert row["key"] == b"k"


def test_a_tpu_estimator_without_a_tpu():
    def tpu_model_fn(features, labels, mode, params):
        spec = model_fn(features, labels, mode)
        metrics = (lambda x: {"size": tf.metrics.mean(tf.size(x))}, [labels])
        return tf.contrib.tpu.TPUEstimatorSpec(mode, None, spec.loss, spec.train_op, metrics)

    def input_fn(params):
        return {"x": tf.ones([params["batch_size"]])}, tf.ones([params["batch_size"]])

    config = tf.contrib.tpu.RunConfig(tf.contrib.tpu.TPUConfig(10), model_dir="model")
    estimator = tf.contrib.tpu.TPUEstimator(
        tpu_model_fn, config=config, use_tpu=False, train_batch_size=4, eval_batch_size=3
    )
    found = estimator.train(input_fn, max_steps=2).evaluate(input_fn, steps=1)
    assert found == {"size": 3, "loss": 1, "global_step": 2}


def test_a_strategy_with_one_device_changes_nothing():
    config = tf.estimator.RunConfig("model", train_distribute=tf.distribute.MirroredStrategy())
    estimator = tf.estimator.Estimator(model_fn, config=config).train(batches(), steps=2)
    assert estimator.get_variable_value("w") == 2


def test_a_run_config_reads_its_place_in_the_cluster(monkeypatch):
    cluster = {"chief": ["localhost:1"], "worker": ["localhost:2"], "ps": ["localhost:3"]}
    task = {"type": "worker", "index": 0}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    config = tf.estimator.RunConfig().replace(save_checkpoints_steps=5)
    assert (config.master, config.is_chief) == ("grpc://localhost:2", False)
    assert (config.num_worker_replicas, config.num_ps_replicas) == (2, 1)
    assert (config.global_id_in_cluster, config.save_checkpoints_secs) == (1, None)


@pytest.mark.parametrize(
    ("mistake", "phrase"),
    [
        (lambda: tf.estimator.Estimator(lambda x: 0), "features"),
        (lambda: tf.estimator.Estimator(model_fn, params={"a": 1}), "does not include params"),
        (lambda: tf.estimator.Estimator(model_fn, "m").train(batches(), None, 1, 1), "both"),
        (lambda: tf.estimator.Estimator(lambda features, labels: 0, "m").train(batches()), "Spec"),
        (lambda: Spec("train", loss=tf.constant(1.0)), "Missing train_op"),
        (lambda: Spec("eval", loss=tf.ones([2])), "Loss must be scalar"),
        (lambda: tf.estimator.RunConfig().replace(absent=1), "not supported"),
        (lambda: tf.estimator.inputs.numpy_input_fn({"x": X}, X[1:], shuffle=True)(), "mismatched"),
    ],
)
def test_mistakes_are_named(mistake, phrase):
    with pytest.raises(ValueError, match=phrase):
        mistake()
