"""What users stored with an earlier release opens whole, and goes on as it would have."""

from pathlib import Path

import numpy as np
import pytest
import torch
from checks import assert_close
from stored import programs
from stored.programs import X

import evergraph
import evergraph.v1 as tf
from evergraph.formats.proto_files import read_message

FOLDER = Path(__file__).with_name("format_1")
EXPECTED = dict(np.load(FOLDER / "expected.npz"))


@pytest.fixture(autouse=True)
def inside(monkeypatch):
    monkeypatch.chdir(FOLDER)


def check_goes_on_training(session):
    assert_close(session.run("y:0", {"x:0": X}), EXPECTED["y"], 1e-4)
    session.run("train", {"x:0": X})
    assert_close(session.run("y:0", {"x:0": X}), EXPECTED["trained y"], 1e-4)


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint(session, version):
    programs.network()
    tf.train.Saver().restore(
        session, tf.train.latest_checkpoint("v2") if version == 2 else "v1/model"
    )
    check_goes_on_training(session)


def test_a_meta_graph(session):
    tf.train.import_meta_graph("v2/model-1.meta").restore(session, "v2/model-1")
    check_goes_on_training(session)


def test_partitions_strings_and_tables(session):
    parts, words, table = programs.other_state()
    tf.train.Saver().restore(session, "other/model")
    assert_close(session.run(tf.convert_to_tensor(parts)), EXPECTED["parts"])
    assert session.run(words).tolist() == ["é".encode(), b""]
    assert session.run(table.lookup(tf.constant(["a", "b"]))).tolist() == [7, -1]


@pytest.mark.parametrize("name", ["frozen.pb", "frozen.pbtxt"])
def test_a_graph(session, name):
    tf.import_graph_def(read_message(name, tf.GraphDef), name="")
    assert_close(session.run("y:0", {"x:0": X}), EXPECTED["y"], 1e-4)


def test_a_saved_model(session):
    signature = tf.saved_model.load(session, ["serve"], "saved_model").signature_def[
        "serving_default"
    ]
    found = session.run(signature.outputs["y"].name, {signature.inputs["x"].name: X})
    assert_close(found, EXPECTED["trained y"], 1e-4)


def test_a_state_dict(session):
    x, y = programs.network()
    session.run(tf.global_variables_initializer())
    module = evergraph.to_torch(x, y, session)
    module.load_state_dict(torch.load("state_dict.pt", weights_only=True))
    assert_close(module(torch.from_numpy(X)).detach(), EXPECTED["y"], 1e-4)


def test_an_iterator(session):
    iterator, batch, saver = programs.pipeline()
    session.run(iterator.initializer)
    saver.restore(session, "iterator/model")
    assert_close([session.run(batch) for _ in range(7)], EXPECTED["batches"])


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_records(session, compression):
    records = tf.data.TFRecordDataset(f"examples{compression}.tfrecord", compression)
    record = records.make_one_shot_iterator().get_next()
    parsed = tf.parse_single_example(record, {"n": tf.FixedLenFeature([2], tf.int64)})
    assert session.run(parsed["n"]).tolist() == [1, -2]


def test_events():
    *_, event = tf.train.summary_iterator("events.out.tfevents.0")
    loss, histogram = event.summary.value
    assert (event.step, loss.simple_value, histogram.histo.sum) == (3, 0.5, 7)


def test_a_keras_model():
    model = tf.keras.models.load_model("keras.h5")
    assert_close(model.predict(X), EXPECTED["keras y"], 1e-4)
    model.train_on_batch(X, X[:, :1])
    assert_close(model.predict(X), EXPECTED["trained keras y"], 1e-4)


@pytest.mark.parametrize("name", ["keras_weights.h5", "keras/weights"])
def test_keras_weights(name):
    (model := programs.keras_model()).load_weights(name)
    assert_close(model.predict(X), EXPECTED["keras y"], 1e-4)
