"""What the written source looks like, and what can be done with it."""

import ast
import runpy
import subprocess
import sys

import numpy as np
import pytest
import torch
from exports import RANDOM, check_exports, floats, frozen, normal, randomised

import evergraph.v1 as tf
from evergraph.export.exporting import Export
from evergraph.export.selection import Selection

slim = tf.contrib.slim


def loaded(folder):
    return runpy.run_path(str(folder / "model.py"))["load"]()


def classes_in(source):
    return [each.name for each in ast.parse(source).body if isinstance(each, ast.ClassDef)]


def residual_net(x):
    with slim.arg_scope(
        [slim.conv2d], normalizer_fn=slim.batch_norm, normalizer_params={"is_training": False}
    ):
        for number, width in enumerate([4, 6, 8]):
            with tf.variable_scope(f"block{number}"):
                x = slim.conv2d(x, width, 3, 2, scope="down")
                x += slim.conv2d(slim.conv2d(x, 2, 1, scope="narrow"), width, 3, scope="widen")
    return tf.layers.dense(tf.reduce_mean(x, [1, 2]), 3, name="logits")


def test_scopes_become_modules_and_those_alike_share_a_class(tmp_path):
    x = floats(None, None, None, 3, name="images")
    source = check_exports(
        tmp_path, [x], residual_net(x), [normal(2, 9, 8, 3)], [normal(1, 16, 17, 3)]
    )
    assert classes_in(source) == ["Model", "Block", "ConvBatchNormRelu", "ConvBatchNormRelu2"]
    assert source.count(".permute(") == 1
    model = loaded(tmp_path)
    assert isinstance(model.block1.narrow.conv, torch.nn.Conv2d) and not model.training
    assert isinstance(model.block2.down.BatchNorm, torch.nn.BatchNorm2d)
    assert isinstance(model.logits, torch.nn.Linear)
    learned = sum(each.numel() for each in model.parameters() if each.requires_grad)
    assert learned == sum(each.shape.num_elements() for each in tf.trainable_variables())
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F,E9,I", "model.py"]
    subprocess.run([*lint, "--no-cache"], cwd=tmp_path, check=True)


def test_shared_weights_stay_shared(tmp_path):
    words, others = (tf.placeholder(tf.int32, [None, None]) for _ in range(2))
    table = tf.get_variable("table", [7, 4])

    def tower(ids):
        with tf.variable_scope("tower", reuse=tf.AUTO_REUSE):
            x = tf.layers.dense(tf.gather(table, ids), 5, tf.tanh, name="first")
            return tf.reduce_max(tf.layers.dense(x, 4, name="second"), 1)

    y = tf.matmul(tower(words) * tower(others), table, transpose_b=True)
    feeds = [[RANDOM.integers(0, 7, (n, length)) for length in (3, n)] for n in (2, 4)]
    check_exports(tmp_path, [words, others], y, *feeds)
    names = [name for name, _ in loaded(tmp_path).named_parameters()]
    assert names == [
        "table.weight",
        *(f"tower.{a}.{b}" for a in ("first", "second") for b in ("weight", "bias")),
    ]


@pytest.mark.parametrize("freeze", [False, True])
def test_it_has_the_graph_s_first_and_second_derivatives(tmp_path, session, freeze):
    x = floats(None, 6, 6, 2, name="x")
    h = tf.layers.batch_normalization(tf.layers.conv2d(x, 3, 3, 2, "same", activation=tf.tanh))
    h = tf.image.resize_bilinear(tf.layers.max_pooling2d(h, 2, 1), [4, 3])
    h, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(3), tf.reshape(h, [-1, 4, 9]), dtype=x.dtype)
    y = tf.reduce_sum(h * tf.stop_gradient(h))
    model, given = (randomised(session), Selection({"x": x}, {"y": y})), normal(2, 6, 6, 2)
    Export(*(frozen(*model) if freeze else model)).write(str(tmp_path / "model.py"))
    (slope,) = tf.gradients(y, x)
    penalty = tf.reduce_sum(slope**2)
    wanted = session.run([slope, tf.gradients(penalty, tf.trainable_variables()[1])[0]], {x: given})
    model, given = loaded(tmp_path), torch.tensor(given, requires_grad=True)
    (found,) = torch.autograd.grad(model(x=given)["y"], given, create_graph=True)
    found.square().sum().backward()
    np.testing.assert_allclose(found.detach(), wanted[0], atol=1e-6)
    np.testing.assert_allclose(model.conv2d.bias.grad, wanted[1], atol=1e-6)


def test_an_op_sees_the_writes_that_it_depends_on_and_no_others(tmp_path):
    x, total = floats(2), tf.get_variable("net/total", [2], trainable=False)
    with tf.name_scope("net/"):
        written = tf.assign_add(total, x)
        with tf.control_dependencies([written]):
            after = total.read_value() * 2
        outputs = {"before": total * 3, "after": after, "written": written}
    with tf.Session() as session:
        total.load([1, 2], session)
        Export(session, Selection({"x": x}, outputs)).write(str(tmp_path / "model.py"))
    model = loaded(tmp_path)
    model(x=torch.ones(2))
    found = {key: each.tolist() for key, each in model(x=torch.ones(2)).items()}
    assert found == {"before": [6, 9], "after": [6, 8], "written": [3, 4]}


def test_names_from_a_file_never_become_code(tmp_path):
    x, other = floats(None, 2), floats(None, 2)
    y = x * other
    for name in "class", "forward", "torch", "7up", "a.b", "a-b", "training", "self/self", "Model":
        with tf.variable_scope(name):
            y = tf.identity(
                tf.layers.dense(y, 2, name="F") * tf.get_variable("items", [2]), "lambda"
            )
    keys = '"""); raise SystemExit #\n_v1', "é\\ {0} _w0", "torch", "self"
    with randomised(tf.Session()) as session:
        selection = Selection({keys[0]: x, keys[3]: other}, dict.fromkeys(keys, y))
        for name in "model.py", "model.onnx":
            Export(session, selection).write(str(tmp_path / name))
        wanted = session.run(y, {x: np.ones((1, 2)), other: np.ones((1, 2))})
    found = loaded(tmp_path)(**{keys[0]: torch.ones(1, 2), keys[3]: torch.ones(1, 2)})
    assert tuple(found) == keys
    np.testing.assert_allclose(found["torch"].detach(), wanted, rtol=1e-5)


def test_a_long_graph_is_no_deep_recursion(tmp_path):
    y = x = floats(None)
    for _ in range(1500):
        y = tf.sin(y + 1)
    check_exports(tmp_path, [x], y, [normal(2)], ways="py onnx")


def test_no_suggestion_is_worked_out_for_a_constant_s_scope(tmp_path, monkeypatch):
    x = floats(None, 3)
    with tf.name_scope("block"):
        y = x * tf.constant(2.0)
    monkeypatch.delattr("difflib.get_close_matches")
    check_exports(tmp_path, [x], y, [normal(2, 3)], ways="py")
