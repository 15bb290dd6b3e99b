import pytest
from checks import run

import evergraph.v1 as tf

ge = tf.contrib.graph_editor


def test_a_replacement_is_differentiated_through():
    """As an unrolled GAN looks one step ahead."""
    w, x = tf.Variable(3.0), tf.constant(2.0)
    loss = tf.square(w * x)
    ahead = ge.graph_replace(loss, {w.value(): w - 0.125 * tf.gradients(loss, w)[0]})
    assert run([loss, ahead]) == [36, 0]
    doubled = ge.graph_replace({"loss": loss}, {x: 2 * x})["loss"]
    assert run(tf.gradients(doubled, x)) == [144]
    with pytest.raises(ValueError, match="not connected"):
        ge.graph_replace(x, {loss: x})


def test_walks():
    a = tf.constant(1.0, name="a")
    b = tf.negative(a, "b")
    c = tf.add(b, tf.constant(1.0, name="other"), "c")

    def names(ops):
        return [op.name for op in ops]

    assert names(ge.get_backward_walk_ops(c.op, stop_at_ts=[a])) == ["c", "b", "other"]
    assert names(ge.get_forward_walk_ops(a.op, inclusive=False)) == ["b", "c"]
    assert names(ge.get_walks_intersection_ops([a], [c])) == ["b", "c"]
    assert names(ge.select_ops("^[ab]$", c.op)) == ["a", "b", "c"]
    assert ge.select_ts("^b") == ge.make_list_of_t(b.op) == [b]
    assert ge.filter_ts_from_regex([c.op], "^o") == [c.op.inputs[1]]


def test_a_copy_is_rerouted_after_a_run():
    a, other = tf.constant(1.0), tf.constant(5.0)
    b = tf.negative(a, "b")
    view, info = ge.copy(ge.sgv(b.op), dst_scope="again")
    with tf.Session() as session:
        assert session.run(copied := info.transformed(b)) == -1
        assert ge.reroute_ts([other], [a], can_modify=view.ops) == 1
        assert (copied.name, session.run([b, copied])) == ("again/b:0", [-1, -5])


def test_a_cycle_is_refused(session):
    start = tf.constant(1.0)
    second = tf.exp(tf.negative(start, "first"), "second")
    ge.reroute_ts(second, start)
    with pytest.raises(ValueError, match="cycle.*first -> second"):
        ge.copy(tf.get_default_graph())
    with pytest.raises(ValueError, match="cycle.*first -> second"):
        tf.contrib.copy_graph.copy_op_to_graph(second, tf.Graph(), [])
    with pytest.raises(tf.errors.InvalidArgumentError, match="cycle"):
        session.run(second)


def test_ops_are_copied_in_the_order_of_building(graph):
    tf.negative(tf.constant(1.0, name="a"), "b")
    tf.constant(2.0, name="c")
    ge.copy(graph, dst_scope="again")
    assert [op.name for op in graph.get_operations()[3:]] == ["again/a", "again/b", "again/c"]
