"""Names, collections, control dependencies and lookups. Expected values are TensorFlow 1.15's."""

import threading

import pytest

import evergraph.v1 as tf


def test_names_are_numbered_whatever_their_case():
    names = [tf.constant(0, name=name).op.name for name in ["a", "a", "A", "a_1", "b/"]]
    assert names == ["a", "a_1", "A_2", "a_1_1", "b"]


def test_a_name_scope_is_numbered_unless_it_is_entered_by_its_prefix():
    with tf.name_scope("outer") as prefix:
        assert tf.no_op().name == "outer/NoOp"
    with tf.name_scope("outer"):
        assert tf.no_op().name == "outer_1/NoOp"
        with tf.name_scope(prefix):
            assert tf.no_op().name == "outer/NoOp_1"
        with tf.name_scope(None):
            assert tf.no_op().name == "NoOp"


@pytest.mark.parametrize("name", ["two words", "_hidden", "a:0", "-a"])
def test_bad_names_are_refused(name):
    with pytest.raises(ValueError, match="not a valid"):
        tf.constant(0, name=name)


def test_build_settings_belong_to_one_thread(graph):
    made = []

    def build():
        with graph.as_default():
            made.append(tf.no_op())

    with tf.name_scope("mine"), tf.device("/gpu:0"):
        thread = threading.Thread(target=build)
        thread.start()
        thread.join()
    assert (made[0].name, made[0].device) == ("NoOp", "")


def test_an_op_joins_the_graph_of_its_inputs(graph):
    x = tf.constant(1)
    with tf.Graph().as_default():
        assert (x + 1).graph is graph
        with pytest.raises(ValueError, match="must be from the same graph"):
            x + tf.constant(1)


@pytest.mark.parametrize(
    "method, name, error",
    [
        ("get_tensor_by_name", "weights", ValueError),
        ("get_operation_by_name", "weights:0", ValueError),
        ("get_tensor_by_name", "weights:1", KeyError),
        ("get_operation_by_name", "absent", KeyError),
        ("get_tensor_by_name", 3, TypeError),
    ],
)
def test_lookups_that_fail(graph, method, name, error):
    tf.constant(1, name="weights")
    with pytest.raises(error):
        getattr(graph, method)(name)


def test_collections_filter_by_pattern_and_come_as_copies():
    items = [tf.constant(0, name=name) for name in ["enc/w", "enc_1/w", "dec/enc/w"]]
    for item in [*items, "no name"]:
        tf.add_to_collection("things", item)
    assert tf.get_collection("things", "enc") == items[:2]
    assert tf.get_collection("things", ".*enc/") == items[::2]
    tf.get_collection("things").clear()
    assert len(tf.get_collection_ref("things")) == 4


def test_a_finalized_graph_takes_nothing_more(graph):
    x = tf.constant(1)
    graph.finalize()
    for change in (lambda: x + 1, lambda: tf.add_to_collection("things", x)):
        with pytest.raises(RuntimeError, match="finalized"):
            change()


def test_control_dependencies_nest_and_clear():
    first, second = tf.no_op(), tf.constant(0)
    with tf.control_dependencies([first]), tf.control_dependencies([second]):
        assert tf.no_op().control_inputs == [first, second.op]
        assert tf.Variable(1).initializer.control_inputs == []
        with tf.control_dependencies(None):
            assert tf.no_op().control_inputs == []


def test_an_op_shows_its_parts():
    x = tf.constant([1.0, 2.0], name="x")
    total = tf.add(x, x, name="total")
    assert x.consumers() == [total.op] * 2
    assert list(total.op.node_def.input) == ["x", "x"]
    assert total.op.get_attr("T") == tf.float32
    assert repr(total) == "<tf.Tensor 'total:0' shape=(2,) dtype=float32>"
    assert str(total) == 'Tensor("total:0", shape=(2,), dtype=float32)'


@pytest.mark.parametrize("use", [bool, iter])
def test_a_tensor_has_no_truth_and_no_items(use):
    with pytest.raises(TypeError, match="not allowed") as raised:
        use(tf.constant([1, 2]))
    assert type(raised.value).__name__ == "OperatorNotAllowedInGraphError"
