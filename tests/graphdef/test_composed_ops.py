"""Op types that only files hold, against the same work done by ordinary ops."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf

RANDOM = np.random.RandomState(0)


def noise(*shape):
    return tf.constant(RANDOM.randn(*shape), tf.float32)


def imported(op_type, *inputs, **attrs):
    """The outputs of one imported node. Each attribute is given as an AttrValue's fields."""
    names = [f"input{index}" for index in range(len(inputs))]
    node = tf.NodeDef(name="node", op=op_type, input=names, attr=attrs)
    mapped = dict(zip(names, map(tf.convert_to_tensor, inputs)))
    return tf.import_graph_def(tf.GraphDef(node=[node]), mapped, ["node"])[0].outputs


def assert_all_close(actual, expected):
    for found, wanted in zip(*run([list(actual), list(expected)]), strict=True):
        assert_close(found, wanted, 1e-4, 1e-5)


def lstm_weights():
    return [noise(5, 12), noise(3), noise(3), noise(3), noise(12)]


def test_an_lstm_block_cell():
    x, cell, output, (kernel, *peeps, bias) = noise(4, 2), noise(4, 3), noise(4, 3), lstm_weights()
    attrs = {"use_peephole": {"b": True}, "cell_clip": {"f": 0.5}}
    found = imported("LSTMBlockCell", x, cell, output, kernel, *peeps, bias, **attrs)
    admit, candidate, keep, emit = tf.split(tf.concat([x, output], 1) @ kernel + bias, 4, 1)
    new = tf.sigmoid(admit + cell * peeps[0]) * tf.tanh(candidate)
    new = tf.clip_by_value(new + tf.sigmoid(keep + 1 + cell * peeps[1]) * cell, -0.5, 0.5)
    assert_all_close(found[1::5], [new, tf.tanh(new) * tf.sigmoid(emit + new * peeps[2])])


@pytest.mark.parametrize("peeps", [False, True])
def test_a_fused_lstm_and_its_gradient_op(peeps):
    inputs = [noise(4, 2, 2), noise(2, 3), noise(2, 3), *lstm_weights()]
    attrs = {"use_peephole": {"b": peeps}, "cell_clip": {"f": -1}}
    steps = imported("BlockLSTM", np.int64(3), *inputs, **attrs)
    first = imported("LSTMBlockCell", inputs[0][0], *inputs[1:], **attrs)
    assert_all_close([each[0] for each in steps] + [steps[6][3]], [*first, tf.zeros([2, 3])])
    grads = [noise(4, 2, 3), noise(4, 2, 3)]
    found = imported("BlockLSTMGrad", np.int64(3), *inputs, *steps, *grads, **attrs)
    assert_all_close(found, tf.gradients(steps[1::5], inputs, grads, unconnected_gradients="zero"))


def test_a_gru_block_cells_gradient_op():
    inputs, grad = (
        [noise(1, 2), noise(1, 3), noise(5, 6), noise(5, 3), noise(6), noise(3)],
        noise(1, 3),
    )
    *gates, state = imported("GRUBlockCell", *inputs)
    of_x, of_state, of_candidate, of_gates = imported("GRUBlockCellGrad", *inputs, *gates, grad)
    expected = tf.gradients(state, inputs[:2] + inputs[4:], grad)
    assert_all_close([of_x, of_state, of_gates[0], of_candidate[0]], expected)


def test_gradient_ops_of_early_releases():
    x, grad, vectors = noise(2, 1, 2, 3), noise(2, 1, 2, 3), [noise(3) ** 2 for _ in range(4)]
    mean, variance, _, gamma = vectors
    y = tf.nn.batch_norm_with_global_normalization(x, *vectors, 0.1, True)
    attrs = {"variance_epsilon": {"f": 0.1}, "scale_after_normalization": {"b": True}}
    found = imported(
        "BatchNormWithGlobalNormalizationGrad", x, mean, variance, gamma, grad, **attrs
    )
    assert_all_close(found, tf.gradients(y, [x, *vectors], grad))
    x, grad = noise(2, 3), noise(4, 9)
    assert_all_close(imported("TileGrad", grad, [2, 3]), tf.gradients(tf.tile(x, [2, 3]), x, grad))
    x, grad = tf.constant([[2.0, 1], [1, 3]]), noise(2, 2)
    factor = tf.cholesky(x)
    found = imported("CholeskyGrad", factor, grad, T={"type": tf.float32.as_datatype_enum})
    assert_all_close(found, tf.gradients(factor, x, grad))


def test_a_fused_resize_and_convolution():
    x, kernel, paddings = noise(1, 2, 2, 1), noise(2, 2, 1, 1), [[0, 0], [1, 1], [1, 0], [0, 0]]
    attrs = {
        "mode": {"s": b"REFLECT"},
        "padding": {"s": b"VALID"},
        "strides": {"list": {"i": [1] * 4}},
    }
    padded = tf.pad(tf.image.resize_bilinear(x, [3, 4]), paddings, "REFLECT")
    found = imported("FusedResizeAndPadConv2D", x, [3, 4], paddings, kernel, **attrs)
    assert_all_close(found, [tf.nn.conv2d(padded, kernel, [1] * 4, "VALID")])


@pytest.mark.parametrize(
    "op_type, inputs, attrs, expected",
    [
        ("Einsum", [[1, 2], [3, 4]], {"equation": {"s": b"i,i->"}}, 11),
        ("ParallelConcat", [[[1]], [[2]]], {}, [[1], [2]]),
        ("Empty", [[2]], {"dtype": {"type": 3}}, [0, 0]),
        ("InplaceAdd", [[1, 2], [1], [5]], {}, [1, 7]),
        ("DataFormatDimMap", [[0, 1, 2, -1]], {}, [0, 2, 3, 1]),
        ("DataFormatVecPermute", [[1, 2, 3, 4]], {}, [1, 4, 2, 3]),
        ("AdjustContrast", [[[[0.0], [4.0]]], 2.0, -1.0, 9.0], {}, [[[-1], [6]]]),
    ],
)
def test_small_ops(op_type, inputs, attrs, expected):
    assert run(imported(op_type, *inputs, **attrs))[0].tolist() == expected


def test_lists_scattered_and_joined():
    (items,) = imported("TensorListScatter", [[1.0], [2.0]], [1, 0], -1)
    joined, lengths = run(imported("TensorListConcat", items, element_dtype={"type": 1}))
    assert (joined.tolist(), lengths.tolist()) == ([2, 1], [1, 1])


@pytest.mark.parametrize("index, expected", [(0, -3), (1, 9), (-1, 9)])
def test_a_case_takes_its_last_branch_by_default(index, expected):
    graph_def, integer = tf.GraphDef(), {"type": tf.int32.as_datatype_enum}
    for op_type in ("Neg", "Square"):
        ends = {"input_arg": [{"name": "x", **integer}], "output_arg": [{"name": "y", **integer}]}
        body = {"name": "f", "op": op_type, "input": ["x"], "attr": {"T": integer}}
        graph_def.library.function.add(
            signature={"name": f"Do{op_type}", **ends}, node_def=[body], ret={"y": "f:y:0"}
        )
    branches = {"list": {"func": [{"name": "DoNeg"}, {"name": "DoSquare"}]}}
    graph_def.node.add(name="case", op="Case", input=["i", "x"], attr={"branches": branches})
    assert run(tf.import_graph_def(graph_def, {"i": index, "x": 3}, ["case:0"])) == [expected]


def test_sparse_tensors_are_parked_and_taken_once():
    parts = np.int64([[0, 1], [1, 0]]), [5, 6], np.int64([2, 2])
    (numbers,) = imported("AddManySparseToTensorsMap", *parts, T={"type": 3})
    taken = imported("TakeManySparseFromTensorsMap", numbers, dtype={"type": 3})
    session = tf.Session()
    feed = {numbers: session.run(numbers)[::-1]}
    assert [each.tolist() for each in session.run(taken, feed)] == [
        [[0, 0], [1, 1]],
        [6, 5],
        [2, 2],
    ]
    with pytest.raises(tf.errors.InvalidArgumentError, match="Unable to find SparseTensor"):
        session.run(taken, feed)


@pytest.mark.parametrize(
    "dtype, mode, codes",
    [
        (tf.quint8, "MIN_COMBINED", [11, 108, 255]),
        (tf.quint8, "MIN_FIRST", [11, 108, 255]),
        (tf.qint8, "SCALED", [-55, 17, 127]),
    ],
)
def test_quantized_weights(dtype, mode, codes):
    packed = tf.quantize([-1.3, 0.41, 9], -1.5, 3.0, dtype, mode)
    assert run(packed.output).tolist() == codes
    assert_close(run(tf.dequantize(*packed, mode)), [-1.3, 0.41, 3], atol=0.012)


def test_dilations_that_tensorflow_lacks_are_written_as_spread_filters(graph):
    x, kernel = noise(1, 6, 5, 2), noise(2, 3, 2, 1)
    y = tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "SAME", rate=[3, 2])
    results = [y, *tf.gradients(y * y, [x, kernel])]
    names, graph_def = [each.name for each in results], graph.as_graph_def()
    marked = [node for node in graph_def.node if "_dilations" in node.attr]
    assert [max(node.attr["dilations"].list.i) for node in marked] == [1] * 3
    assert_all_close(tf.import_graph_def(graph_def, None, names), results)
    for node in marked:
        del node.attr["_dilations"]
    assert_all_close(tf.import_graph_def(graph_def, None, names), results)


def test_only_scaled_quantizing_rounds_to_even():
    with pytest.raises(tf.errors.InvalidArgumentError, match="needs the mode SCALED"):
        run(tf.quantize([0.5], 0.0, 255.0, tf.quint8, round_mode="HALF_TO_EVEN").output)
