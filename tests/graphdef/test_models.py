"""MetaGraphs, SavedModels and to_torch."""

import numpy as np
import pytest
import torch
from checks import assert_close

import evergraph
import evergraph.v1 as tf
from evergraph.formats import protos
from evergraph.saving import meta_graph
from evergraph.saving.saved_model import bundle_exporter as bundles
from evergraph.saving.saved_model.loader import load_session_bundle_from_path

X = np.random.RandomState(0).randn(3, 2).astype("float32")


def model():
    x = tf.placeholder(tf.float32, [None, 2], "x")
    with tf.variable_scope("net"):
        w = tf.get_variable("w", initializer=[[0.5, -1.0], [0.25, 1.0]])
        _, h = tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, tf.tanh(h @ w)), [0, x])
        return x, w, tf.identity(h, "y")


def expected(x, w):
    return torch.tanh(torch.tanh(x @ w) @ w)


def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def test_training_goes_on_from_a_meta_graph(tmp_path):
    x, w, y = model()
    train = tf.train.AdamOptimizer(0.1).minimize(tf.nn.l2_loss(y))
    for key, value in {
        "words": "a",
        "numbers": 2,
        "reals": 0.5,
        "tensors": y,
        "objects": object(),
    }.items():
        tf.add_to_collection(key, value)
    with started() as session:
        session.run(train, {x: X})
        prefix = tf.train.Saver().save(session, str(tmp_path / "model"))
        session.run(train, {x: X})
        after = session.run(w)
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(prefix + ".meta", import_scope="copy").restore(session, prefix)
        session.run(tf.get_collection("train_op"), {"copy/x:0": X})
        assert_close(session.run(tf.trainable_variables()), [after])
        assert tf.trainable_variables()[0] in tf.global_variables()
        kept = [tf.get_collection(key) for key in ("words", "numbers", "reals", "objects")]
        assert kept == [[b"a"], [2], [0.5], []]
        assert tf.get_collection("tensors")[0].name == "copy/net/y:0"


def test_a_scope_is_exported_with_unbound_inputs():
    model()
    meta, variables = meta_graph.export_scoped_meta_graph(
        export_scope="net", strip_default_attrs=True
    )
    assert list(variables) == ["w:0"]
    with tf.Graph().as_default():
        with pytest.raises(ValueError, match="unbound"):
            tf.train.import_meta_graph(meta)
        tf.train.import_meta_graph(meta, input_map={"$unbound_inputs_x": tf.zeros([1, 2])})
        assert started().run("y:0").tolist() == [[0, 0]]


def test_a_saved_model_with_an_asset_can_move(tmp_path):
    x, _, y = model()
    (tmp_path / "words.txt").write_text("a")
    asset, held = (
        tf.constant(str(tmp_path / "words.txt")),
        tf.Variable("", name="held", collections=[]),
    )
    tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, asset)
    with started() as session:
        before = session.run(y, {x: X})
        tf.saved_model.simple_save(
            session, tmp_path / "a", {"x": x}, {"y": y}, held.assign(asset).op
        )
    with pytest.raises(AssertionError, match="already exists"):
        tf.saved_model.Builder(tmp_path / "a")
    folder = (tmp_path / "a").rename(tmp_path / "b")
    with tf.Session(graph=tf.Graph()) as session:
        with pytest.raises(RuntimeError, match="serve"):
            tf.saved_model.load(session, ["train"], folder)
        with pytest.raises(OSError, match="There is one in"):
            tf.saved_model.load(session, ["serve"], tmp_path)
        signature = tf.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
        assert tf.saved_model.is_valid_signature(signature)
        assert_close(
            session.run(signature.outputs["y"].name, {signature.inputs["x"].name: X}), before
        )
        assert session.run("held:0").decode() == str(folder / "assets" / "words.txt")


def test_session_bundles(tmp_path):
    x, w, y = model()
    with started() as session:
        exporter = bundles.Exporter(tf.train.Saver(sharded=True))
        named = {"inputs": bundles.generic_signature({"x": x})}
        exporter.init(None, None, True, bundles.classification_signature(x, None, y), named)
        for step in (1, 2):
            session.run(w.assign(step * np.eye(2)))
            exporter.export(
                tmp_path, tf.constant(step), session, bundles.largest_export_versions(1)
            )
    (folder,) = tmp_path.iterdir()
    session, meta = load_session_bundle_from_path(folder)
    assert_close(session.run("net/w:0"), 2 * np.eye(2))
    signatures = protos.Signatures()
    assert meta.collection_def["serving_signatures"].any_list.value[0].Unpack(signatures)
    assert signatures.default_signature.classification_signature.scores.tensor_name == y.name


def test_to_torch_gives_the_same_numbers_and_gradients():
    x, w, y = model()
    with started() as session:
        x.graph.finalize()
        module = evergraph.to_torch(x, {"y": y}, session)
    (weight,) = module.parameters()
    given = torch.tensor(X, requires_grad=True)
    found, wanted = module(given)["y"], expected(given, weight)
    assert_close(found.detach(), wanted.detach())
    for pair in zip(
        *(torch.autograd.grad(z.square().sum(), [given, weight]) for z in (found, wanted))
    ):
        assert_close(*pair)
    assert module.names == {"net_w": "net/w"}


def test_to_torch_fine_tunes_a_frozen_graph():
    model()
    with started() as session:
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["net/y"])
    with tf.Graph().as_default():
        module = evergraph.to_torch(*tf.import_graph_def(frozen, None, ["x:0", "net/y:0"]))
    optimizer, first = torch.optim.SGD(module.parameters(), 0.1), module(X).square().sum().item()
    for _ in range(10):
        optimizer.zero_grad()
        module(X).square().sum().backward()
        optimizer.step()
    assert module(X).square().sum() < first / 2


def test_to_torch_keeps_random_draws_and_writes():
    x, calls = tf.placeholder(tf.float32, [50]), tf.Variable(0, name="calls", trainable=False)
    with tf.control_dependencies([calls.assign_add(1)]):
        y = x * tf.random_uniform([50])
    with started() as session:
        module = evergraph.to_torch(x, y, session)
        with pytest.raises(ValueError, match="Placeholder"):
            evergraph.to_torch([], y, session)
    given = torch.ones(50, requires_grad=True)
    (found := module(given)).sum().backward()
    assert_close(given.grad, found.detach())
    assert module.calls == 1
