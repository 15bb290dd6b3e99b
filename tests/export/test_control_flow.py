"""Branches, loops and TensorArrays, as they are built and as a file gives them."""

import onnx
import pytest
from exports import RANDOM, check_exports, floats, normal

import evergraph.v1 as tf
from evergraph.graph.registry import OP_DEFS

both = pytest.mark.parametrize("freeze", [False, True])
cells = tf.nn.rnn_cell


@both
def test_conds(tmp_path, freeze):
    x, flag = floats(None, 3), tf.placeholder(tf.bool, [])
    rows = tf.shape(x)[0]
    outputs = {
        "layers": tf.cond(flag, lambda: tf.layers.dense(x, 2), lambda: x[:1, :2]),
        "same": tf.cond(tf.reduce_sum(x) > 0, lambda: x, lambda: x * 2),
        "number": tf.cond(rows > 2, lambda: rows, lambda: 7),
        "case": tf.case([(flag, lambda: x + 1), (rows > 2, lambda: x + 2)], lambda: -x),
        "norm": tf.layers.batch_normalization(x[:, None, None], training=flag),
        "plain_norm": tf.layers.batch_normalization(x, training=flag),
    }
    feeds = (normal(2, 3), True), (normal(4, 3), False), (normal(1, 3), False)
    source = check_exports(tmp_path, [x, flag], outputs, *feeds, freeze=freeze)
    assert "else:" in source


@both
def test_loops(tmp_path, freeze):
    x = floats(None, 3)
    rows, free = tf.shape(x)[0], [tf.TensorShape([None, 3])]

    def inner(total):
        return tf.while_loop(lambda i, t: i < rows, lambda i, t: (i + 1, t * 0.9), [0, total])[1]

    def collect(i, items):
        return i + 1, items.write(i, x[: i + 1])

    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
    steps, pieces = tf.while_loop(lambda i, items: i < rows, collect, [0, array])
    outputs = {
        "until": tf.while_loop(lambda y: tf.reduce_sum(y**2) < 99, lambda y: y * 1.5, [x]),
        "never": tf.while_loop(lambda y: rows < 0, lambda y: y + 1, [x]),
        "grows": tf.while_loop(
            lambda y: tf.shape(y)[0] < 9, lambda y: tf.concat([y, x], 0), [x[:1]], free
        ),
        "swaps": tf.while_loop(lambda a, b: a < 20, lambda a, b: (b, a + b), [1, rows])[0],
        "nested": tf.foldl(lambda total, row: inner(total) + row, x),
        "scan": tf.scan(lambda a, row: tf.cond(row[0] > 0, lambda: a + row, lambda: a), x),
        "map": tf.map_fn(lambda row: row[::-1] * 2, x),
        "no_rows": tf.map_fn(lambda row: row * 2, x[:0]),
        "joined": pieces.concat(),
        "read": pieces.read(1),
        "steps": steps + pieces.size(),
    }
    check_exports(tmp_path, [x], outputs, [normal(2, 3)], [normal(5, 3)], freeze=freeze)


@both
def test_a_bidirectional_rnn_with_lengths(tmp_path, freeze):
    x, lengths = floats(None, None, 3, name="x"), tf.placeholder(tf.int32, [None], "lengths")
    stack = cells.MultiRNNCell([cells.LSTMCell(4, use_peepholes=True), cells.GRUCell(5)])
    ys, states = tf.nn.bidirectional_dynamic_rnn(
        cells.BasicLSTMCell(4), stack, x, lengths, dtype=x.dtype
    )
    outputs = {"y": tf.layers.dense(tf.concat(ys, 2), 2), "c": states[0].c, "h": states[1][1]}
    feeds = (normal(2, 4, 3), [4, 1]), (normal(3, 7, 3), [0, 5, 2])
    source = check_exports(tmp_path, [x, lengths], outputs, *feeds, freeze=freeze)
    assert "in range(" in source


@both
@pytest.mark.parametrize("beams", [None, 3])
def test_decoding_with_attention(tmp_path, beams, freeze):
    s2s = tf.contrib.seq2seq
    words, lengths = tf.placeholder(tf.int32, [None, None]), tf.placeholder(tf.int32, [None])
    table, batch = (
        tf.get_variable("table", [9, 4], initializer=tf.random_normal_initializer(seed=1)),
        tf.shape(words)[0],
    )
    memory, _ = tf.nn.dynamic_rnn(
        cells.GRUCell(4), tf.gather(table, words), lengths, dtype=tf.float32
    )
    sizes = s2s.tile_batch(lengths, beams or 1)
    attention = (s2s.LuongAttention if beams else s2s.BahdanauAttention)(
        4, s2s.tile_batch(memory, beams or 1), sizes
    )
    cell = s2s.AttentionWrapper(cells.LSTMCell(4), attention, 4, alignment_history=not beams)
    state, starts = cell.zero_state(batch * (beams or 1), tf.float32), tf.fill([batch], 1)
    if beams:
        decoder = s2s.BeamSearchDecoder(cell, table, starts, 2, state, beams, tf.layers.Dense(9))
    else:
        helper = s2s.GreedyEmbeddingHelper(table, starts, 2)
        decoder = s2s.BasicDecoder(cell, helper, state, tf.layers.Dense(9))
    found, last, counts = s2s.dynamic_decode(decoder, maximum_iterations=tf.reduce_max(lengths) * 2)
    outputs = {"words": found[0 if beams else 1], "counts": counts}
    outputs["more"] = last.log_probs if beams else last.alignment_history.stack()
    feeds = (RANDOM.integers(0, 9, (2, 3)), [3, 2]), (RANDOM.integers(0, 9, (3, 5)), [1, 4, 5])
    check_exports(tmp_path, [words, lengths], outputs, *feeds, freeze=freeze)


@both
def test_keras_recurrent_layers_with_a_mask(tmp_path, freeze):
    layers = tf.keras.layers
    words = tf.placeholder(tf.int32, [None, None])
    x = layers.Embedding(9, 4, mask_zero=True)(words)
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x)
    y = layers.GRU(2)(layers.TimeDistributed(layers.Dense(4))(x))
    feeds = [[[1, 2, 0], [3, 0, 0]]], [[[4, 5, 6, 7, 0]]]
    check_exports(tmp_path, [words], y, *feeds, freeze=freeze)


def test_a_loop_s_result_meets_an_argument_that_is_computed_from_constants(tmp_path):
    x = floats(None, 3)
    y = tf.scan(tf.add, x)
    # The file loses the shape of `y`, so the sum's is inferred again.
    total = tf.reduce_sum(y, tf.range(tf.rank(x, "rank") - 1) + tf.constant([1]))
    check_exports(tmp_path, [x], total, [normal(2, 3)], freeze=True)


def test_lengths_that_were_cast_there_and_back_reach_a_loop(tmp_path):
    x, lengths = floats(None, None, 3), tf.placeholder(tf.int32, [None])
    y, _ = tf.nn.dynamic_rnn(cells.GRUCell(2), x, tf.to_int64(lengths), dtype=x.dtype)
    rounded = tf.to_int32(tf.to_float(lengths + 2**24))
    check_exports(tmp_path, [x, lengths], {"y": y, "rounded": rounded}, [normal(2, 4, 3), [4, 1]])


def test_a_tensor_array_of_0_12_whose_flow_starts_as_a_constant(tmp_path):
    x = floats(None, 3, name="x")
    count = tf.shape(x)[0]
    rows, sums = (OP_DEFS["TensorArrayV3"](count, dtype=x.dtype, name=name)[0] for name in "ab")
    first, second = (tf.constant(0.0, name=f"{name}/Const") for name in "ab")
    first = OP_DEFS["TensorArrayScatterV3"](rows, tf.range(count), x, first)

    def turn(i, flow):
        row = OP_DEFS["TensorArrayReadV3"](rows, i, first, dtype=x.dtype)
        return i + 1, OP_DEFS["TensorArrayWriteV3"](sums, i, tf.cumsum(row), flow)

    _, last = tf.while_loop(lambda i, flow: i < count, turn, [0, second])
    y = OP_DEFS["TensorArrayGatherV3"](sums, tf.range(count), last, dtype=x.dtype)
    check_exports(tmp_path, [x], y, [normal(2, 3)], [normal(4, 3)])


@both
def test_onnx_does_not_carry_a_sequence_that_is_only_stacked(tmp_path, freeze):
    x, lengths = floats(None, None, 3), tf.placeholder(tf.int32, [None])
    y, _ = tf.nn.dynamic_rnn(cells.GRUCell(2), x, lengths, dtype=x.dtype)
    feeds = (normal(2, 5, 3), [3, 1]), (normal(1, 2, 3), [0])
    check_exports(tmp_path, [x, lengths], y, *feeds, freeze=freeze)
    (loop,) = (x for x in onnx.load(tmp_path / "model.onnx").graph.node if x.op_type == "Loop")
    assert not any(each.type.HasField("sequence_type") for each in loop.attribute[0].g.output)


@both
def test_a_tensor_array_that_is_split_and_scattered_to(tmp_path, freeze):
    x, lengths, places = floats(None, 2), *(tf.placeholder(tf.int32, [None]) for _ in "ab")
    count = tf.size(lengths)
    parts = tf.TensorArray(x.dtype, count, infer_shape=False, clear_after_read=False)
    parts = parts.split(x, lengths)
    sums = tf.map_fn(lambda i: tf.reduce_sum(parts.read(i), 0), tf.range(count), x.dtype)
    tree = tf.TensorArray(x.dtype, 0, True, False).scatter(places, sums)

    def turn(i, tree):
        return i + 1, tree.scatter([count + i], tf.sin(tree.gather([count + i - 1])))

    _, tree = tf.while_loop(lambda i, _: i < 2, turn, [0, tree])
    gaps = tf.TensorArray(x.dtype, 2 * count, element_shape=[2]).scatter(2 * places, sums)
    outputs = {"first": parts.read(0), "all": parts.concat(), "tree": tree.stack()}
    outputs["gaps"] = gaps.stack()
    feeds = (normal(3, 2), [1, 2], [1, 0]), (normal(6, 2), [2, 0, 4], [2, 0, 1])
    check_exports(tmp_path, [x, lengths, places], outputs, *feeds, freeze=freeze)
