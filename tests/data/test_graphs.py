"""Pipelines in GraphDefs, on a server, and under an Estimator."""

import numpy as np
import pytest
from pipelines import drain

import evergraph.v1 as tf

numbers = tf.data.Dataset.range


def branching(ten):
    def grown(n):
        return tf.while_loop(lambda m: m < ten, lambda m: m + n + 1, [n])

    return numbers(5).map(lambda n: tf.cond(n > 2, lambda: n * ten, lambda: grown(n)))


def nested(ten):
    def shifted(_key, window):
        return window.map(lambda n: n + ten).batch(2)

    return numbers(5).apply(tf.data.experimental.group_by_window(lambda n: n % 2, shifted, 2))


@pytest.mark.parametrize(
    ("make", "expected"), [(branching, [10, 11, 11, 30, 40]), (nested, [[10, 12], [11, 13], [14]])]
)
def test_round_trips(graph, make, expected):
    make(tf.constant(10, tf.int64)).make_one_shot_iterator().get_next(name="next")
    for _ in range(2):
        written = graph.as_graph_def()
        with tf.Graph().as_default() as graph, tf.Session() as session:
            tf.import_graph_def(written, name="")
            assert drain(session, "next:0") == expected


def test_functions_are_in_the_library_and_not_among_the_nodes(graph):
    numbers(3).map(lambda n: tf.unique([n]).idx + 1)
    written = graph.as_graph_def()
    (function,) = written.library.function
    assert {node.op for node in written.node} == {"Const", "RangeDataset", "MapDataset"}
    assert {op.type for op in graph.get_operations()} == {"Const", "RangeDataset", "MapDataset"}
    assert function.node_def[-1].input[0].endswith("/Unique:idx:0")
    assert function.ret["result_0"].endswith("/add:z:0")


def test_captured_variables_and_tables_survive_an_import(graph):
    shift, table = tf.Variable(np.int64(5)), tf.contrib.lookup.index_table_from_tensor(["1"])
    iterator = (
        numbers(2)
        .map(lambda n: table.lookup(tf.as_string(n)) + shift)
        .make_initializable_iterator()
    )
    iterator.get_next(name="next")
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph.as_graph_def(), name="")
        session.run([shift.initializer.name, table.initializer.name])
        session.run(iterator.initializer.name)
        assert drain(session, "next:0") == [4, 5]


def test_on_a_server():
    table = tf.contrib.lookup.index_table_from_tensor(["1"])
    iterator = numbers(2).map(lambda n: table.lookup(tf.as_string(n))).make_initializable_iterator()
    once = numbers(3).map(tf.square).prefetch(1).make_one_shot_iterator().get_next()
    with tf.Session(tf.train.Server.create_local_server().target) as session:
        session.run([table.initializer, iterator.initializer])
        assert drain(session, iterator.get_next()) == [-1, 0]
        assert drain(session, once) == [0, 1, 4]


def test_an_estimator_trains_until_its_dataset_ends(tmp_path):
    def model(features, labels, mode):
        loss = tf.reduce_mean((tf.get_variable("w", []) * features["x"] - labels) ** 2)
        step = tf.train.GradientDescentOptimizer(0.3).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    def rows():
        return tf.data.Dataset.from_tensors(({"x": 1.0}, 3.0)).repeat(40).batch(2)

    estimator = tf.estimator.Estimator(model, str(tmp_path)).train(rows)
    assert estimator.get_variable_value("global_step") == 20
    assert estimator.get_variable_value("w") == pytest.approx(3)


def test_a_hook_resumes_an_estimators_input(tmp_path):
    def model(features, mode):
        total = tf.get_variable("total", initializer=np.int64(0))
        step = tf.group(total.assign_add(features), tf.train.get_global_step().assign_add(1))
        return tf.estimator.EstimatorSpec(mode, loss=tf.constant(0.0), train_op=step)

    estimator = tf.estimator.Estimator(model, str(tmp_path))
    for _ in range(2):
        hook = tf.data.experimental.CheckpointInputPipelineHook(estimator)
        estimator.train(lambda: numbers(99).prefetch(2), [hook], steps=3)
    assert estimator.get_variable_value("total") == sum(range(6))
