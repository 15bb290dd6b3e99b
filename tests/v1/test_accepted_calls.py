"""Unusual calls that TensorFlow 1.15 takes, with what it gives; and some that it refuses."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf
from evergraph.v1.python.client import session as client_session
from evergraph.v1.python.data.util import nest as element_nest
from evergraph.v1.python.ops import functional_ops


def test_composite_feeds_may_leave_out_the_shape(session):
    matrix = tf.sparse_placeholder(tf.float32, [2, 2])
    dense = session.run(tf.sparse_tensor_to_dense(matrix), {matrix: ([[0, 1]], [4.0])})
    assert dense.tolist() == [[0, 4], [0, 0]]
    rows = tf.IndexedSlices(tf.placeholder(tf.float32), tf.placeholder(tf.int32))
    assert session.run(rows.values, {rows: ([2.0], [7])}).tolist() == [2]
    free = tf.sparse_placeholder(tf.float32)
    with pytest.raises(ValueError, match="needs a dense_shape"):
        session.run(free.values, {free: ([[0]], [1.0])})


def test_bytes_as_names_and_beside_text(session):
    tf.constant(["tea", b"caf\xc3\xa9"], name=b"words")
    assert session.run(b"words:0").tolist() == [b"tea", "café".encode()]


def test_a_variable_of_open_shape_takes_any_that_fits(session):
    rows = tf.Variable([[1.0]], shape=[None, 1], use_resource=True)
    session.run(rows.initializer)
    assert session.run(rows.assign([[1.0], [2.0]])).tolist() == [[1], [2]]
    with pytest.raises(ValueError, match="not compatible"):
        rows.assign([1.0])


def test_tensor_array_rows_may_differ_where_the_element_shape_is_open():
    rows = tf.TensorArray(tf.float32, 2, infer_shape=False, element_shape=[None, 1])
    assert run(rows.write(0, [[1.0], [2.0]]).write(1, [[3.0]]).concat()).tolist() == [[1], [2], [3]]


def test_a_list_of_datasets_is_sliced():
    parts = [tf.data.Dataset.range(2), tf.data.Dataset.range(5, 7)]
    chained = tf.data.Dataset.from_tensor_slices(parts).flat_map(lambda part: part)
    assert run(chained.batch(9).make_one_shot_iterator().get_next()).tolist() == [0, 1, 5, 6]


def test_datasets_and_tensor_arrays_travel_as_elements():
    inner = tf.data.Dataset.range(4).map(tf.data.Dataset.from_tensors).batch(2).unbatch()
    arrays = inner.flat_map(lambda x: x).map(lambda x: tf.TensorArray(tf.int64, 1).write(0, x))
    rows = arrays.map(lambda array: array.stack()).batch(4)
    assert run(rows.make_one_shot_iterator().get_next()).tolist() == [[0], [1], [2], [3]]


def test_padded_sources_do_not_bind_each_others_sizes():
    sources = [[tf.placeholder(tf.int32, [None])], [tf.ones([5], tf.int32)]]
    assert tf.train.batch_join(sources, 2, dynamic_pad=True).shape.as_list() == [2, None]


def test_a_loop_variable_behind_stop_gradient_passes_on_zeros():
    x, y, z = tf.constant(2.0), tf.constant(3.0), tf.constant(4.0)
    total, other = tf.while_loop(lambda a, b: a < 9, lambda a, b: (a * a, b * z), [x, y])
    total += tf.stop_gradient(other)
    assert run(tf.gradients(total, [x, y, z])) == [32, 0, 0]


def test_a_zero_gradient_stays_zero_where_the_slope_of_pow_overflows():
    exponent = tf.constant([6], tf.float16)
    power = tf.pow(tf.constant([6], tf.float16), exponent)
    assert run(tf.gradients(power, exponent, tf.zeros_like(power))[0]).tolist() == [0]


def test_compute_gradient_from_a_transposed_start(session):
    x, start = tf.zeros([2, 2], tf.float64), np.arange(4.0).reshape(2, 2).T
    with session.as_default():
        derived, measured = tf.test.compute_gradient(x, [2, 2], x * x, [2, 2], start)
    assert_close(measured, derived)


def test_a_subclass_of_a_stock_layer_has_its_shapes():
    class Doubled(tf.keras.layers.Embedding):
        def __init__(self):
            super().__init__(5, 3)

        def call(self, ids):
            return [super().call(ids)] * 2

    assert Doubled().compute_output_shape((None, 4)).as_list() == [None, 4, 3]


@pytest.mark.parametrize("fused, count", [(False, 5), (True, 3)])
def test_a_debiased_mean_among_the_model_variables(fused, count):
    tf.contrib.layers.batch_norm(tf.ones([2, 3]), zero_debias_moving_mean=True, fused=fused)
    assert len(tf.contrib.framework.get_model_variables()) == count


def test_dense_weights_go_with_the_ids_in_order():
    ids = tf.feature_column.categorical_column_with_identity("id", 3)
    column = tf.feature_column.indicator_column(
        tf.feature_column.weighted_categorical_column(ids, "w")
    )
    features = {"id": tf.constant([[0, -1], [1, 2]]), "w": tf.constant([[2.0, 3.0, 4.0]])}
    assert run(tf.feature_column.input_layer(features, [column])).tolist() == [[2, 0, 0], [0, 3, 4]]


def test_a_class_of_the_programs_own_is_fetched_and_fed(session):
    class Box:
        tensor = tf.constant(1.0)

    client_session.register_session_run_conversion_functions(
        Box,
        lambda box: ([box.tensor], lambda values: {"boxed": values[0]}),
        lambda box, x: [(box.tensor, x)],
    )
    box = Box()
    assert session.run(box, {box: 5.0}) == {"boxed": 5}


def test_an_empty_saver_still_writes_its_graph(session, tmp_path):
    tf.constant(1.0)
    assert tf.train.Saver(allow_empty=True).save(session, str(tmp_path / "model")) is None
    assert (tmp_path / "model.meta").exists()


def test_parts_take_the_type_of_their_initial_value():
    parts = tf.create_partitioned_variables([4], [2], tf.range(4))
    assert [each.tolist() for each in run(parts)] == [[0, 1], [2, 3]]


def test_ctc_loss_ignores_what_pads_its_inputs():
    logits = tf.constant([[[0.0, 0.0]], [[np.nan, np.nan]]])
    loss = tf.nn.ctc_loss(tf.SparseTensor([[0, 0]], [0], [1, 1]), logits, [1])
    assert_close(run(tf.gradients(loss, logits)[0]), [[[-0.5, 0.5]], [[0, 0]]])


def test_a_check_that_would_fail_in_a_branch_not_taken():
    def checked():
        return tf.group(tf.assert_equal(tf.size(tf.ones([2])), 3))

    assert not run(tf.cond(tf.placeholder_with_default(False, []), checked, tf.no_op))


def test_tables_of_one_file_are_one_table(session, tmp_path):
    (path := tmp_path / "words").write_text("a\nb\n")
    first, second = (tf.contrib.lookup.index_table_from_file(str(path)) for _ in range(2))
    session.run(first.initializer)
    assert session.run(second.lookup(tf.constant(["b"]))).tolist() == [1]


def test_control_flow_over_functions():
    total = functional_ops.For(1, 5, 1, [0], lambda index, so_far: so_far + index)
    halved = functional_ops.While([8, 0], lambda n, _: n, lambda n, turns: (n // 2, turns + 1))
    assert run([total, halved, functional_ops.If(0, [2], tf.negative, tf.square)]) == [
        [10],
        [0, 4],
        [4],
    ]


def test_a_list_is_a_leaf_of_an_element():
    assert element_nest.flatten({"a": [1, 2], "b": (3, [4])}) == [[1, 2], 3, [4]]


def test_an_adjustment_follows_renormalization():
    layer = tf.layers.BatchNormalization(renorm=True, adjustment=lambda shape: ([2.0], [10.0]))
    assert_close(run(layer(tf.constant([[1.0], [5.0]]), training=True)), [[12], [20]])


@pytest.mark.parametrize("size", [1, 4])
def test_a_transposed_tridiagonal_system_has_a_transposed_solution(size):
    rng = np.random.RandomState(0)
    diagonals, rows = rng.rand(3, size) + [[0], [3], [0]], rng.rand(2, size)
    upper, main, lower = diagonals
    matrix = np.diag(main) + np.diag(upper[:-1], 1) + np.diag(lower[1:], -1)
    solved = run(tf.linalg.tridiagonal_solve(diagonals, rows, transpose_rhs=True))
    assert_close(solved, np.linalg.solve(matrix, rows.T).T)


def test_utf16_without_a_mark_is_big_endian():
    texts = tf.strings.unicode_transcode([b"\0a", b"\xff\xfea\0"], "UTF-16", "UTF-8")
    assert run(texts).tolist() == [b"a", b"a"]


def test_a_sparse_accumulators_shape_binds_only_its_own_axes(session):
    store = tf.SparseConditionalAccumulator(tf.float32, shape=())
    session.run(store.apply_grad([1], [[1.0, 2.0]]))
    assert session.run(store.take_indexed_slices_grad(1)).values.tolist() == [[1, 2]]


def test_a_global_step_may_be_a_vector_of_one(session):
    step = tf.Variable([123])
    session.run(step.initializer)
    assert tf.train.global_step(session, step) == 123


def _makes_a_reference_variable(x):
    return x * tf.get_variable("w", initializer=3.0), lambda dy, variables: (dy, [dy])


def _hidden(value):
    return tf.placeholder_with_default(value, [None] * np.ndim(value))


@pytest.mark.parametrize(
    "build, words",
    [
        (lambda: tf.custom_gradient(_makes_a_reference_variable)(1.0), "ResourceVariable"),
        (lambda: tf.image.adjust_contrast(tf.ones([2, 2, 3]), [2.0]), "rank 0"),
        (lambda: tf.decode_base64("YQ="), "base64"),
        (lambda: tf.nn.softmax([[1.0, 2.0]], axis=2), "range"),
        (lambda: tf.nn.softmax([[1.0, 2.0]], axis=_hidden(np.int32(2))), "."),
        (lambda: tf.sparse_to_dense([1], [2], 1, _hidden(np.zeros(2, np.int32))), "scalar"),
        (lambda: tf.signal.linear_to_mel_weight_matrix(4, 0), "must be positive"),
        (lambda: tf.image.pad_to_bounding_box(_hidden(np.ones([0, 2, 3])), 0, 0, 2, 2), "> 0"),
    ],
)
def test_refused(build, words):
    with pytest.raises((TypeError, ValueError, tf.errors.InvalidArgumentError), match=words):
        run(build())
