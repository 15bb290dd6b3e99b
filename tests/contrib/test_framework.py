import numpy as np
import pytest

import evergraph.v1 as tf

framework = tf.contrib.framework


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("delta_orthogonal", [3, 4, 2, 3]),
        ("orthogonal_1d", [4, 2, 3]),
        ("orthogonal_2d", [3, 3, 4, 4]),
        ("orthogonal_3d", [2, 2, 2, 2, 3]),
    ],
)
def test_orthogonal_kernels_scale_norms_by_their_gain(kind, shape):
    kernel = getattr(framework, f"convolutional_{kind}")(gain=3.0, seed=1)(shape)
    rank = len(shape) - 2
    x = np.random.RandomState(0).randn(1, *[4] * rank, shape[-2]).astype("float32")
    y = tf.nn.convolution(np.pad(x, [(0, 0), *[(3, 3)] * rank, (0, 0)]), kernel, "VALID")
    assert kernel.shape.as_list() == shape
    assert np.linalg.norm(tf.Session().run(y)) == pytest.approx(3 * np.linalg.norm(x), 1e-4)


def test_zero_initializer_runs_once():
    zeroed, session = framework.zero_initializer(tf.Variable([1.0, 2.0])), tf.Session()
    assert list(session.run(zeroed)) == [0, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="already initialized"):
        session.run(zeroed)


def test_record_input_gives_each_record_once_an_epoch(tmp_path):
    for name in "ab":
        with tf.python_io.TFRecordWriter(str(tmp_path / name)) as writer:
            for index in range(3):
                writer.write(f"{name}{index}".encode())
    source = framework.RecordInput(str(tmp_path / "*"), 3, 4, 2, seed=1, batches=2)
    batches, session = source.get_yield_op(), tf.Session()
    for _ in range(2):
        assert b"".join(sorted(np.concatenate(session.run(batches)))) == b"a0a1a2b0b1b2"


def test_scopes_are_added_after_an_input_mark():
    assert framework.strip_name_scope("^a/b", export_scope="a") == "^b"
    assert framework.prepend_name_scope("loc:@b", import_scope="a/") == "loc:@a/b"


def test_a_spec_is_made_from_a_tensor():
    spec = framework.TensorSpec.from_tensor(tf.placeholder(tf.int32, [None, 2], "x"))
    assert (spec, spec.name) == (tf.TensorSpec([None, 2], tf.int32), "x")


def test_only_the_deprecated_value_is_warned_of(monkeypatch):
    warnings = []
    monkeypatch.setattr("evergraph.base.logging.warning", lambda *args: warnings.append(args))
    double = framework.deprecated_arg_values(None, "Use 2.", False, x=1)(lambda x: 2 * x)
    assert (double(2), double(x=1), len(warnings)) == (4, 2, 1)


def test_ops_are_copied_to_another_graph():
    v, x = tf.Variable([1.0, 2.0], name="v"), tf.placeholder(tf.float32, name="p")
    y, graph, copying = tf.multiply(v, x, name="y"), tf.Graph(), tf.contrib.copy_graph
    new_v = copying.copy_variable_to_graph(v, graph, "s")
    new_y = copying.copy_op_to_graph(y, graph, [new_v], "s")
    names = [op.name for op in graph.get_operations()]
    assert names == ["s/v/initial_value", "s/v", "s/v/Assign", "s/v/read", "s/p", "s/y"]
    assert graph.get_collection("trainable_variables") == [new_v]
    with tf.Session(graph=graph) as session:
        session.run(new_v.initializer)
        assert list(session.run(new_y, {copying.get_copied_op(x, graph, "s"): 3})) == [3, 6]


def test_with_shape_compares_ranks_too(session):
    x = tf.placeholder(tf.float32)
    checked = tf.contrib.framework.with_shape([2, 2], x)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Wrong shape"):
        session.run(checked, {x: [1, 2]})


def test_adaptive_clipping_scales_an_outlier_down(session):
    grad, variable = tf.placeholder(tf.float32, []), tf.Variable(0.0)
    ((clipped, _),) = tf.contrib.layers.adaptive_clipping_fn(1.0, 0.9)([(grad, variable)])
    session.run(tf.global_variables_initializer())
    assert session.run(clipped, {grad: np.exp(10)}) == pytest.approx(np.e, 1e-4)
    assert session.run(clipped, {grad: 2.0}) == 2


def test_sign_decays(session):
    from evergraph.v1.contrib.opt.python.training import sign_decay

    makers = "get_linear_decay_fn", "get_cosine_decay_fn", "get_restart_decay_fn"
    values = [getattr(sign_decay, each)(30)(10) for each in makers]
    assert session.run(values) == pytest.approx([2 / 3, 0.75, 0.75])


def test_an_arg_scope_keeps_contribs_losses_out_of_the_collection():
    with framework.arg_scope([tf.contrib.losses.add_loss], loss_collection=None):
        tf.contrib.losses.mean_squared_error([1.0], [2.0])
    kept = tf.contrib.losses.mean_squared_error([1.0], [2.0])
    assert tf.losses.get_losses() == [kept]
