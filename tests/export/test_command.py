"""`evergraph export MODEL model.py` and `model.onnx`."""

import os
import shlex
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from exports import compare, floats, normal, onnx_runner, randomised, source_runner

import evergraph.v1 as tf
from evergraph.cli.main import main
from evergraph.export import translation

both = pytest.mark.parametrize("name", ["model.py", "model.onnx"])


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def runner(name):
    return (source_runner if name.endswith(".py") else onnx_runner)(name)


def checkpoint():
    session = randomised(tf.Session())
    tf.train.Saver().save(session, "./net")
    return session


def test_a_saved_model_leaves_with_no_need_of_evergraph(capsys):
    x = floats(None, 3)
    y = tf.layers.dense(x, 2)
    with randomised(tf.Session()) as session:
        tf.saved_model.simple_save(session, "saved", {"features": x}, {"scores": y})
        wanted = session.run(y, {x: np.ones((4, 3))})
    assert main(["export", "saved", "model.py"]) == 0
    assert "Largest difference from the Session: " in capsys.readouterr().out
    assert sorted(os.listdir()) == ["model.py", "model.safetensors", "saved"]
    program = (
        "import sys; sys.modules['evergraph'] = None; import model, torch\n"
        "print(*model.load()(features=torch.ones(4, 3))['scores'][3].tolist())"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    np.testing.assert_allclose(list(map(float, printed.stdout.split())), wanted[3], rtol=1e-5)


@both
def test_the_suggested_tensors_work(capsys, name):
    x, labels = floats(None, 3, name="x"), tf.placeholder(tf.int32, [None], "labels")
    logits = tf.identity(tf.layers.dense(x, 2), "logits")
    tf.train.AdamOptimizer().minimize(tf.losses.sparse_softmax_cross_entropy(labels, logits))
    session = checkpoint()
    assert main(["export", "net", name]) == 1
    example = capsys.readouterr().err.partition("For example: ")[2]
    assert main(["export", "net", name, *shlex.split(example)]) == 0
    feed = normal(5, 3)
    compare(runner(name)({"x": feed}), session.run({"logits": logits}, {x: feed}), name, 1e-5)


@both
def test_every_refused_op_is_listed_with_a_cut_that_works(capsys, name):
    text = tf.placeholder(tf.string, [None], "text")
    x = tf.identity(tf.string_to_number(tf.strings.strip(text))[:, None], "x")
    y = tf.layers.dense(x, 2, name="head")
    tf.identity(tf.py_func(np.sqrt, [tf.linalg.lu(y)[0]], y.dtype), "y")
    checkpoint()
    before = os.listdir()
    assert main(["export", "net", name, "--outputs", "y"]) == 1
    message = capsys.readouterr().err
    assert all(kind in message for kind in ("StringStrip", "StringToNumber", "Lu", "PyFunc"))
    assert os.listdir() == before
    cut = shlex.split(message.partition("cut the graph with: ")[2])
    assert cut == ["--inputs", "StringToNumber", "--outputs", "head/BiasAdd"]
    assert main(["export", "net", name, *cut]) == 0


def test_what_onnx_alone_lacks_is_named(capsys):
    x = floats(None, name="x")
    tf.abs(tf.log(tf.complex(x * tf.Variable(1.0), x)), "y")
    checkpoint()
    assert main(["export", "net", "model.onnx", "--outputs", "y"]) == 1
    assert "Log works on complex numbers" in capsys.readouterr().err


def test_onnx_takes_and_gives_the_variables_that_are_assigned_to(capsys):
    x, flag = floats(None, name="x"), tf.placeholder(tf.bool, [], "flag")
    total, turns = (tf.Variable(1.0, False, name=name) for name in ("total", "turns"))

    def counted(y, item):
        with tf.control_dependencies([turns.assign_add(1.0)]):
            return y + item

    y = tf.cond(flag, lambda: total.assign_add(tf.reduce_sum(x)) * 1, lambda: -total)
    tf.add(y, tf.foldl(counted, x, 0.0), "y")
    checkpoint()
    assert main(["export", "net", "model.onnx", "--outputs", "y"]) == 0
    assert "The model assigns to total and 1 more" in capsys.readouterr().out
    run, feed = onnx_runner("model.onnx"), {"x": np.float32([2, 3]), "flag": np.array(True)}
    assert (first := run(feed)) == {"y": 11, "total_next": 6, "turns_next": 3}
    feed |= {"total": first["total_next"], "flag": np.array(False)}
    assert run(feed) == {"y": -1, "total_next": 6, "turns_next": 3}


@both
def test_a_table_of_numbers_is_stored(name):
    x, keys = tf.placeholder(tf.int64, [None, None], "x"), np.int64([40, -3, 7, 12, 9])
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, keys * 0.5), -1)
    y = tf.identity(table.lookup(x) * tf.Variable(np.float64(2)), "y")
    session, feed = checkpoint(), np.arange(-6, 42).reshape(4, 12)
    session.run(tf.tables_initializer())
    assert main(["export", "net", name, "--outputs", "y"]) == 0
    compare(runner(name)({"x": feed}), session.run({"y": y}, {x: feed}), name, 0)


@both
def test_flags_and_dropout_can_be_fixed(capsys, name):
    x, flag = floats(None, 3, name="x"), tf.placeholder(tf.bool, [], "training")
    y = tf.contrib.layers.batch_norm(x, is_training=flag, updates_collections=None)
    tf.identity(tf.nn.dropout(tf.nn.dropout(y, floats(name="keep")), rate=0.5), "y")
    session, command = checkpoint(), ["export", "net", name, "--inputs", "in=x", "--outputs", "y"]
    assert main(command) == 1
    assert "depend on training, keep" in capsys.readouterr().err
    assert main([*command, "--set", "training=false", "--set", "keep=1"]) == 0, capsys.readouterr()
    assert "--no-dropout" in capsys.readouterr().out
    assert main([*command, "--set", "training=false", "--no-dropout"]) == 0
    feed = normal(5, 3)
    compare(runner(name)({"in": feed}), session.run({"y": y}, {x: feed, flag: False}), name, 1e-5)


def test_an_unknown_rank_stays_open_in_onnx_where_it_can(capsys):
    tf.identity(tf.placeholder(tf.float32, name="x") * tf.Variable(2.0), "y")
    tf.identity(tf.reduce_sum(tf.placeholder(tf.float32, name="z"), -1), "w")
    checkpoint()
    assert main(["export", "net", "model.onnx", "--outputs", "y"]) == 0
    assert not onnx.load("model.onnx").graph.input[0].type.tensor_type.HasField("shape")
    assert main(["export", "net", "model.onnx", "--outputs", "w", "--shape", "z=?,?,2"]) == 0
    assert onnx_runner("model.onnx")({"z": normal(4, 3, 2)})["w"].shape == (4, 3)


def test_unknown_ranks_are_those_that_the_session_takes(capsys):
    words, lengths = (tf.placeholder(tf.int32, name=name) for name in ("words", "lengths"))
    x = tf.gather(tf.get_variable("table", [9, 4]), words)
    tf.reduce_sum(tf.reverse_sequence(x, tf.reshape(lengths, [-1]), 1), 2, name="y")
    checkpoint()
    assert main(["export", "net", "model.onnx", "--outputs", "y"]) == 0
    assert "Took words to have 2 axes" in capsys.readouterr().out
    feed = {"words": np.int32([[1, 2, 3]]), "lengths": np.int32([2])}
    assert onnxruntime.InferenceSession("model.onnx").run(None, feed)[0].shape == (1, 3)


def test_a_wrong_guess_at_a_rank_asks_for_the_shape(capsys):
    x = tf.placeholder(tf.float32, name="x")
    tf.concat([x, x * tf.Variable(2.0)], 4, name="y")
    checkpoint()
    assert main(["export", "net", "model.onnx", "--outputs", "y"]) == 1
    assert "With 1 for x" in capsys.readouterr().err
    assert main(["export", "net", "model.onnx", "--outputs", "y", "--shape", "x=?,?,?,?,?"]) == 0


@both
def test_an_export_that_differs_leaves_the_old_file(capsys, monkeypatch, tmp_path, name):
    tf.tanh(floats(None, name="x") * tf.Variable(2.0), "y")
    checkpoint()
    (tmp_path / name).write_text("old")
    before = sorted(os.listdir())
    monkeypatch.setitem(translation.RULES, "Tanh", lambda t, x: f"torch.sin({x})")
    assert main(["export", "net", name, "--outputs", "y"]) == 1
    assert "y differs from the Session's by" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "old" and sorted(os.listdir()) == before
    assert main(["export", "net", name, "--outputs", "y", "--no-check"]) == 0


@both
def test_the_difference_printed_is_the_largest_of_any_output(capsys, monkeypatch, name):
    x = floats(None, name="x") * tf.Variable(2.0)
    tf.tanh(tf.tanh(x), "small")
    tf.add(tf.sigmoid(x), 1000.0, "large")
    checkpoint()
    monkeypatch.setitem(translation.RULES, "Tanh", lambda t, x: f"torch.tanh({x}) * 1.005")
    monkeypatch.setitem(translation.RULES, "Sigmoid", lambda t, x: f"(torch.sigmoid({x}) + 0.5)")
    assert main(["export", "net", name, "--outputs", "small,large"]) == 0
    assert "Largest difference from the Session: 0.5 " in capsys.readouterr().out


def test_a_sample_serves_where_made_up_inputs_fail(capsys):
    x = floats(None, name="x")
    tf.identity(tf.reshape(x, [13, 11]) * tf.Variable(2.0), "y")
    checkpoint()
    assert main(["export", "net", "model.py", "--outputs", "y"]) == 0
    assert "Not checked" in capsys.readouterr().out
    np.savez("sample.npz", x=normal(143))
    assert main(["export", "net", "model.py", "--outputs", "y", "--sample", "sample.npz"]) == 0
    assert "(with x [143])" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("net m.py --outputs logit", "no tensor named 'logit'. Did you mean logits"),
        ("net m.py --outputs logits --signature s", "There is no signature 's'"),
        ("net m.py --outputs logits --set x=maybe", "'maybe' is no float32"),
        ("net m.py --outputs logits --shape x=1,2", "not compatible"),
        ("net m.py --outputs logits --sample net.index", "cannot be read as a file of np.savez"),
        ("net nowhere/m.py --outputs logits", "nowhere"),
        ("graph.pbtxt m.py --outputs logits", "variables but not their values"),
        ("bare m.py", "weights but no graph"),
    ],
)
def test_bad_requests_say_why(capsys, arguments, said):
    tf.identity(floats(None, name="x") * tf.Variable(2.0), "logits")
    tf.train.Saver().save(checkpoint(), "./bare", write_meta_graph=False)
    tf.train.write_graph(tf.get_default_graph(), ".", "graph.pbtxt")
    assert main(["export", *arguments.split()]) == 1
    assert said in capsys.readouterr().err


@pytest.mark.parametrize("arguments", ["m.py --include a", "w.npz --outputs y"])
def test_an_option_of_the_other_kind_of_export_is_refused(capsys, arguments):
    with pytest.raises(SystemExit):
        main(["export", "net", *arguments.split()])
    assert "does not apply" in capsys.readouterr().err


def test_a_stateful_keras_model_carries_its_states_as_predict_does():
    layers, x = tf.keras.layers, normal(2, 3, 4)
    inner = tf.keras.Sequential([layers.LSTM(3, stateful=True, batch_input_shape=(2, None, 4))])
    given = layers.Input(batch_shape=(2, None, 4), name="x")
    model = tf.keras.Model(given, layers.BatchNormalization(name="y")(inner(given)))
    model.save("net.h5")
    first, second = model.predict(x), model.predict(x)
    assert abs(first - second).max() > 1e-3
    assert main(["export", "net.h5", "model.py"]) == main(["export", "net.h5", "model.onnx"]) == 0
    run = runner("model.py")
    for wanted in first, second:
        compare(run({"x": x}), {"y": wanted}, "source", 1e-5)
    run = runner("model.onnx")
    states = {key.removesuffix("_next"): y for key, y in run({"x": x}).items() if key != "y"}
    np.testing.assert_allclose(run({"x": x} | states)["y"], second, atol=1e-5)


@both
def test_one_image_of_no_shape_is_known_by_the_convolution_of_its_batch(capsys, name):
    x = tf.placeholder(tf.float32, name="x")
    batch = tf.expand_dims(x - 1, 0)
    y = tf.nn.conv2d(batch, tf.Variable(normal(3, 3, 3, 2)), [1] * 4, "SAME", name="y")
    session, image = checkpoint(), normal(5, 4, 3)
    assert main(["export", "net", name, "--outputs", "y"]) == 0
    assert "Largest difference" in capsys.readouterr().out
    compare(runner(name)({"x": image}), {"y": session.run(y, {x: image})}, name, 1e-4)
