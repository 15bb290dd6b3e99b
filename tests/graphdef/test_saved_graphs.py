"""Graphs that TensorFlow saved, with ops that no program builds here."""

import json
import zipfile

import numpy as np
import pytest
import saved_graphs
from checks import assert_close

import evergraph.v1 as tf
from evergraph.base import messages

RELEASES = {name: release for release, names in saved_graphs.BUILDERS.items() for name in names}
# One step of eight bits, where the two may round a tie differently; and TensorFlow's sum and
# batch norm round their factors.
TOLERANCES = {"narrow_eight_bit_results": 0.04, "wide_eight_bit_results": 0.01}


def recorded(name):
    with zipfile.ZipFile(f"{saved_graphs.FOLDER}/tensorflow_{RELEASES[name]}.zip") as archive:
        meta = tf.MetaGraphDef.FromString(archive.read(f"{name}.meta"))
        return meta, json.loads(archive.read(f"{name}.json"))


def imported(name):
    return tf.train.import_meta_graph(recorded(name)[0], clear_devices=True)


@pytest.fixture(autouse=True)
def no_notice_given_yet():
    messages._said.clear()


@pytest.mark.parametrize("form", ["MetaGraph", "GraphDef", "saved again"])
@pytest.mark.parametrize("name", [name for name in RELEASES if recorded(name)[1]])
def test_a_graph_gives_what_tensorflow_computed(name, form, session, capsys):
    meta, runs = recorded(name)
    if form == "saved again":
        with tf.Graph().as_default():
            tf.train.import_meta_graph(meta)
            meta = tf.train.export_meta_graph()
    if form == "GraphDef":
        tf.import_graph_def(meta.graph_def, name="")
    else:
        tf.train.import_meta_graph(meta)
    assert "cannot run" not in capsys.readouterr().err
    for run in runs:
        for key, value in session.run({key: key for key in run}).items():
            if run[key] is not None:
                assert np.shape(value) == np.shape(run[key]), key
                tolerance = TOLERANCES.get(name, 1e-5)
                np.testing.assert_allclose(value, run[key], 0, tolerance, err_msg=key)


def test_nccl_ops_meet_their_towers(session):
    imported("nccl")
    assert session.run("all:0").tolist() == [[3, 8], [3, 8], [2, 5], [2, 5], [3, 8], [1, 5]]


def test_summary_ops_write_an_event_file(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    imported("contrib_summaries")
    with pytest.raises(tf.errors.NotFoundError, match="CreateSummaryFileWriter"):
        session.run("write")
    session.run("start")
    session.run("write")
    (path,) = (tmp_path / "log").iterdir()
    events = list(tf.train.summary_iterator(path))[1:]
    values = {value.tag: value for event in events for value in event.summary.value}
    assert {event.step for event in events} == {7}
    assert values.keys() == {"loss", "spread", "picture/image/0", "sound/audio", "other"}
    assert (values["loss"].simple_value, values["spread"].histo.sum) == (2.5, 3)


def test_an_imported_saver_keeps_an_iterators_place(session, tmp_path):
    meta, (start,) = recorded("saved_iterator")
    tf.import_graph_def(meta.graph_def, name="")
    session.run(list(start))
    session.run("next:0")
    session.run("save/control_dependency:0", {"save/Const:0": str(tmp_path / "model")})
    session.run("next:0")
    session.run("save/restore_all", {"save/Const:0": str(tmp_path / "model")})
    assert session.run("next:0") == 1


def test_cudnn_ops_match_the_plain_cells_of_the_same_checkpoint(session, tmp_path):
    tf.set_random_seed(1)
    results = {name: saved_graphs.cudnn_layer(tf, name) for name in saved_graphs.CUDNN_LAYERS}
    session.run([each.assign(tf.random_normal(each.shape) / 2) for each in tf.global_variables()])
    expected = session.run(results)
    path = tf.train.Saver().save(session, str(tmp_path / "model"))
    with tf.Graph().as_default() as graph, tf.Session() as other:
        saver = imported("cudnn")
        saver.restore(other, path)
        saver.restore(other, saver.save(other, str(tmp_path / "again")))
        for name, values in expected.items():
            found = other.run(graph.get_operation_by_name(f"{name}_results").outputs)
            for one, another in zip(found, values, strict=True):
                assert_close(one, another, atol=1e-4)


def test_a_cudnn_ops_gradient_drops_what_its_forward_pass_dropped(session):
    ones = tf.ones([2, 1, 8])
    params = tf.constant(np.linspace(0.01, 0.1, 288, dtype="f"))
    x = tf.ones([1, 1, 8])
    y = tf.raw_ops.CudnnRNN(
        input=x, input_h=ones * 0, input_c=ones, params=params * (np.arange(288) < 256),
        rnn_mode="rnn_relu", dropout=0.5, seed=3,
    )[0]  # fmt: skip
    totals = [session.run([tf.reduce_sum(y), tf.reduce_sum(*tf.gradients(y, x))]) for _ in range(3)]
    # With no bias and nothing negative, the layers are linear.
    assert_close(*zip(*totals), atol=1e-5)
    assert len({total for total, _ in totals}) > 1


def test_a_cudnn_layer_built_by_hand_leaves_its_name_out_of_its_keys():
    layer = tf.contrib.cudnn_rnn.CudnnGRU(1, 3)
    layer.build([4, 2, 3])
    for _ in range(2):
        layer(tf.ones([4, 2, 3]))
    assert {each.name.partition("/")[0] for each in tf.global_variables()} == {"rnn"}


def with_unknown_op():
    x = tf.placeholder(tf.float32, name="x")
    _, places = tf.nn.top_k(x, name="odd")
    tf.add(places, 1, "after")
    tf.negative(x, "beside")
    graph_def = tf.get_default_graph().as_graph_def()
    next(node for node in graph_def.node if node.name == "odd").op = "Odd"
    return graph_def


def test_an_op_that_is_lacking_fails_only_a_run_that_needs_it(capsys):
    graph_def = with_unknown_op()
    for _ in range(2):  # It is saved again as it was.
        with tf.Graph().as_default() as graph, tf.Session() as session:
            tf.import_graph_def(graph_def, name="")
            assert session.run("beside:0", {"x:0": 2}) == -2
            assert session.run("after:0", {"odd:1": 2}) == 3
            with pytest.raises(tf.errors.NotFoundError, match="Op type not registered 'Odd'"):
                session.run("after:0", {"x:0": [2]})
            graph_def = graph.as_graph_def()
    assert capsys.readouterr().err.count("Odd (node odd)") == 1


def test_what_only_tensorflow_2_can_do_is_named_as_such(session):
    with tf.Graph().as_default():
        graph_def = with_unknown_op()
    graph_def.versions.producer = 1500
    next(node for node in graph_def.node if node.name == "beside").attr["twice"].b = True
    tf.import_graph_def(graph_def, name="")
    for name in "after:0", "beside:0":
        with pytest.raises(tf.errors.NotFoundError, match="from TensorFlow 2"):
            session.run(name, {"x:0": [2]})


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_frozen_batch_norm_that_still_assigns_runs_both_ways(use_resource, session, capsys):
    x, training = tf.constant([[1.0], [3.0]]), tf.placeholder_with_default(False, [], "training")
    with tf.variable_scope("norm", use_resource=use_resource):
        y = tf.contrib.layers.batch_norm(x, is_training=training, updates_collections=None)
    session.run(tf.global_variables_initializer())
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, [y.op.name])
    with tf.Graph().as_default(), tf.Session() as other:
        tf.import_graph_def(frozen, name="")
        assert_close(other.run(y.name, {"training:0": True}), [[-1], [1]], atol=0.01)
        assert_close(other.run(y.name), [[1], [3]], atol=0.01)
    assert "freezing" in capsys.readouterr().err


def test_advice_on_an_imported_graph_names_the_op_to_run(session):
    with tf.Graph().as_default() as source:
        found = tf.contrib.lookup.index_table_from_tensor(["a", "b"]).lookup(tf.constant("b"))
        tf.Variable(4, name="v")
    tf.import_graph_def(source.as_graph_def(), name="")
    for name, value in (found.name, 1), ("v/read:0", 4):
        with pytest.raises(tf.errors.FailedPreconditionError) as caught:
            session.run(name)
        session.run(caught.value.message.partition("session.run('")[2].partition("'")[0])
        assert session.run(name) == value
