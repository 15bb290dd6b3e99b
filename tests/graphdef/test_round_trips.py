"""A graph gives the same numbers after it has been written and read, in either form."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf
from evergraph import graphdef, ops

X = np.random.RandomState(0).randn(2, 2).astype("float32")


def repeat(count, step, start):
    return tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, step(i, x)), [0, start])[1]


def nested(x, n):
    def step(i, s):
        return tf.cond(i > 0, lambda: repeat(i, lambda j, t: tf.tanh(t @ x), s), lambda: s * s)

    return tf.cond(n > 0, lambda: repeat(n, step, x), lambda: 2 * x)


def growing_array(x, n):
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, x)
    return repeat(n, lambda i, a: a.write(i + 1, a.read(i) * x), array).stack()


def counting(x, n):
    count = tf.Variable(0.0)
    before = count.assign(10.0)

    def step(i, s):
        with tf.control_dependencies([before]):
            return s + x * tf.identity(count.assign_add(1.0))

    return tf.stop_gradient(repeat(n, step, x)) * x


def selected(x, n):
    sides = [tf.sin(ops.switch(x, tf.equal(n, k))[1] * (k + 1)) for k in range(3)]
    return ops.merge(sides)[0]


def build(model):
    x, n = tf.placeholder(tf.float32, [2, 2], "x"), tf.placeholder(tf.int32, [], "n")
    y = tf.identity(model(x, n), "y")
    tf.identity(tf.gradients(y, x)[0], "dx")
    tf.group([v.initializer for v in tf.global_variables()], name="start")


def results(names=("y:0", "dx:0")):
    with tf.Session() as session:
        session.run("start")
        return [value for n in (0, 2) for value in session.run(names, {"x:0": X, "n:0": n})]


def assert_all_close(found, expected):
    for pair in zip(found, expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("model", [nested, growing_array, counting, selected])
def test_through_switch_and_merge_twice(model):
    build(model)
    expected, graph = results(), tf.get_default_graph()
    for _ in range(2):
        graph_def = graph.as_graph_def()
        assert not {"If", "While", "BlockParameter"} & {node.op for node in graph_def.node}
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(graph_def, name="")
            listed = {(op.name, op.type) for op in graph.get_operations()}
            assert listed == {(node.name, node.op) for node in graph_def.node}
            assert_all_close(results(), expected)
            (again,) = tf.gradients(*map(graph.get_tensor_by_name, ["y:0", "x:0"]))
            assert_all_close(results(["y:0", again]), expected)


@pytest.mark.parametrize("model", [nested, growing_array, counting, selected])
def test_the_structured_form_is_exact(model):
    build(model)
    expected = results()
    written = graphdef.write_ops(tf.get_default_graph().get_operations())
    with tf.Graph().as_default():
        assert graphdef.write_ops(graphdef.read_ops(written)) == written
        assert_all_close(results(), expected)


def test_a_structured_piece_takes_inputs_from_outside():
    x = tf.placeholder(tf.float32, [], "x")
    y = repeat(3, lambda i, s: s * x, x)
    written = graphdef.write_ops(op for op in x.graph.get_operations() if op is not x.op)
    with tf.Graph().as_default():
        graphdef.read_ops(written, {"x:0": tf.constant(2.0)})
        assert run(y.name) == 16


def test_export_is_stable_and_follows_changes():
    def written():
        with tf.Graph().as_default() as graph:
            build(nested)
            return graph.as_graph_def().SerializeToString(deterministic=True)

    assert written() == written()
    x = tf.placeholder(tf.float32)
    x.graph.as_graph_def(add_shapes=True).node[0].name = "changed"
    x.set_shape([3])
    (node,) = x.graph.as_graph_def(add_shapes=True).node
    assert (node.name, node.attr["_output_shapes"].list.shape[0].dim[0].size) == ("Placeholder", 3)


def test_a_loop_in_a_branch_does_not_wait_for_the_pivot():
    build(nested)
    nodes = tf.get_default_graph().as_graph_def().node
    assert not [n for n in nodes if n.op == "Enter" and any("switch_" in i for i in n.input[1:])]


def test_decode_image_is_written_as_an_op_that_tensorflow_has():
    tf.identity(tf.image.decode_image(tf.placeholder(tf.string), 3), "pixels")
    graph_def = tf.get_default_graph().as_graph_def()
    assert "DecodePng" in {node.op for node in graph_def.node}
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def)
        (op,) = [op for op in graph.get_operations() if op.type == "DecodeImage"]
        assert (op.get_attr("channels"), op.get_attr("expand_animations")) == (3, True)
