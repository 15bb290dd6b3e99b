"""Small graphs of the kinds that people saved, with what TensorFlow computed from each.

`python saved_graphs.py` records them in graphdef/recorded/, under TensorFlow 1.15 and then 2.
A builder gives the lists of tensors or ops to run, one list a run.
"""

import json
import os
import zipfile

import numpy as np

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "graphdef", "recorded")
BUILDERS = {1: {}, 2: {}}


def graph_of(release):
    return lambda builder: BUILDERS[release].setdefault(builder.__name__, builder)


def rand(*shape):
    return (np.random.rand(*shape) * 5 - 2).astype("f")


def eight_bits(tf, *shape, low=-2.0, high=3.0):
    return tf.quantize(rand(*shape), low, high, tf.quint8, "MIN_FIRST")


def floats(tf, results):
    return [[tf.dequantize(*each, mode="MIN_FIRST") for each in results]]


@graph_of(1)
def wide_eight_bit_results(tf):
    raw, (x, w), (a, b) = (
        tf.raw_ops,
        *(
            [eight_bits(tf, *shape) for shape in pair]
            for pair in ([(1, 5, 4, 2), (3, 2, 2, 3)], [(2, 3), (4, 3)])
        ),
    )
    bias, positive = eight_bits(tf, 3, high=7.0), tf.quantize([1.0, 2.0], 0, 3, tf.quint8)

    def ends(**given):
        pairs = (("min", 1), ("max", 2))
        return {f"{end}_{name}": each[at] for name, each in given.items() for end, at in pairs}

    parts = {"t": x, "m": eight_bits(tf, 2), "v": positive, "beta": eight_bits(tf, 2)}
    parts["gamma"] = eight_bits(tf, 2)
    normed = {
        name + suffix: each[at]
        for name, each in parts.items()
        for at, suffix in enumerate(("", "_min", "_max"))
    }
    return floats(tf, [
        tf.nn.quantized_conv2d(x[0], w[0], *x[1:], *w[1:], [1, 2, 2, 1], "SAME"),
        raw.QuantizedMatMul(a=a[0], b=b[0], transpose_b=True, **ends(a=a, b=b)),
        raw.QuantizedMul(x=a[0], y=bias[0], **ends(x=a, y=bias)),
        raw.QuantizedAdd(x=a[0], y=bias[0], **ends(x=a, y=bias)),
        raw.QuantizedBiasAdd(
            input=a[0], bias=bias[0], out_type=tf.qint32, **ends(input=a, bias=bias)
        ),
        raw.QuantizedBatchNormWithGlobalNormalization(
            out_type=tf.qint32, variance_epsilon=0.01, scale_after_normalization=True, **normed
        ),
    ])  # fmt: skip


@graph_of(1)
def narrow_eight_bit_results(tf):
    raw, x, y = tf.raw_ops, eight_bits(tf, 1, 4, 5, 2), eight_bits(tf, 1, 4, 1, 2, low=-5.0)
    big = tf.quantize(rand(9) * 4, -8.0, 12.0, tf.quint8, "MIN_FIRST")
    wide = raw.QuantizedMul(x=x[0], y=x[0], min_x=x[1], max_x=x[2], min_y=x[1], max_y=x[2])
    wide = {"input": wide[0], "input_min": wide[1], "input_max": wide[2]}
    low, high = raw.RequantizationRange(**wide)
    window = [1, 3, 2, 1], [1, 2, 2, 1], "SAME"
    return floats(tf, [
        raw.QuantizedRelu(features=x[0], min_features=x[1], max_features=x[2]),
        raw.QuantizedRelu6(features=big[0], min_features=big[1], max_features=big[2]),
        tf.nn.quantized_max_pool(*x, *window),
        tf.nn.quantized_avg_pool(*x, *window),
        raw.QuantizedReshape(tensor=x[0], shape=[-1, 4], input_min=x[1], input_max=x[2]),
        raw.QuantizedResizeBilinear(images=x[0], size=[6, 7], min=x[1], max=x[2]),
        tf.quantized_concat(2, *zip(x, y)),
        raw.QuantizedInstanceNorm(x=x[0], x_min=x[1], x_max=x[2]),
        raw.QuantizeDownAndShrinkRange(out_type=tf.quint8, **wide),
        raw.Requantize(
            requested_output_min=low, requested_output_max=high, out_type=tf.quint8, **wide
        ),
    ])  # fmt: skip


@graph_of(1)
def quantize_and_dequantize(tf):
    x, coarsen = tf.constant(rand(12)), tf.quantization.quantize_and_dequantize
    results = [
        coarsen(x, -1.0, 1.5, signed, 4, given, mode, narrow_range=narrow)
        for signed, given, mode, narrow in [
            (True, True, "HALF_TO_EVEN", False), (True, False, "HALF_UP", True),
            (False, True, "HALF_UP", False), (True, True, "HALF_TO_EVEN", True),
        ]
    ]  # fmt: skip
    results.append(
        tf.raw_ops.QuantizeAndDequantizeV3(input=x, input_min=-2, input_max=1, num_bits=3)
    )
    return [results + tf.gradients(results[0], x)]


@graph_of(1)
def keras_optimizers(tf):
    optimizers, steps, variables = tf.keras.optimizers, [], []
    for make in (
        lambda: optimizers.SGD(0.1, 0.9),
        lambda: optimizers.SGD(0.1, 0.5, nesterov=True),
        lambda: optimizers.Adam(0.1, beta_2=0.5, amsgrad=True),
    ):
        both = [tf.Variable(rand(3, 2), use_resource=True) for _ in range(2)]
        loss = tf.reduce_sum(both[0] ** 2) + tf.reduce_sum(tf.gather(both[1], [2, 0, 2]) ** 2)
        steps += make().get_updates(loss, both)
        variables += map(tf.convert_to_tensor, both)
    step = tf.group(steps)
    return [[tf.global_variables_initializer()], [step], [step], [step], variables]


@graph_of(1)
def contrib_crosses(tf):
    from tensorflow.contrib.layers.python.ops.sparse_feature_cross_op import sparse_feature_cross

    words = [tf.constant([["a", "bb"], ["ccc", "d"]]), tf.constant([[7], [-3]], tf.int64)]
    return [[
        sparse_feature_cross(words, True, buckets, hash_key=key).values
        for buckets in (0, 1000) for key in (None, 17)
    ]]  # fmt: skip


@graph_of(1)
def transform_buckets(tf):
    values, edges = [[-1.0, 0.0, 0.5, 1.0, 9.0], [3.0] * 5], [[0.0, 1.0, 2.0], [4.0]]
    return [tf.raw_ops.BoostedTreesBucketize(float_values=values, bucket_boundaries=edges)]


@graph_of(1)
def several_devices_input(tf):
    from tensorflow.python.data.ops.multi_device_iterator_ops import MultiDeviceIterator

    iterator = MultiDeviceIterator(tf.data.Dataset.range(9), ["/cpu:0", "/cpu:0"])
    first, second = iterator.get_next()
    return [[iterator.initializer], [second], [first], [first, second]]


@graph_of(1)
def saved_iterator(tf):
    iterator = tf.data.Dataset.range(9).make_initializable_iterator()
    saveable = tf.data.experimental.make_saveable_from_iterator(iterator)
    tf.identity(iterator.get_next(), "next")
    tf.train.Saver([saveable, tf.Variable(3.0, name="v")])
    return [[iterator.initializer, tf.global_variables_initializer()]]


@graph_of(1)
def nccl(tf):
    from tensorflow.python.ops import nccl_ops

    towers = []
    for index, value in enumerate([[1.0, 5.0], [2.0, 3.0]]):
        with tf.device(f"/gpu:{index}"):
            towers.append(tf.constant(value))
    results = [*nccl_ops.all_sum(towers), *nccl_ops.all_max(towers)]
    with tf.device("/gpu:0"):
        tf.stack([*results, nccl_ops.reduce_sum(towers), nccl_ops.broadcast(towers[0])], name="all")
    return []


@graph_of(1)
def contrib_summaries(tf):
    summary = tf.contrib.summary
    with summary.create_file_writer("log").as_default(), summary.always_record_summaries():
        tf.group(
            summary.scalar("loss", 2.5, step=7),
            summary.histogram("spread", [1.0, 2.0], step=7),
            summary.image("picture", tf.zeros([1, 2, 2, 1]), step=7),
            summary.audio("sound", tf.zeros([1, 4]), 8000.0, 1, step=7),
            summary.generic("other", tf.constant([1]), step=7),
            name="write",
        )
    tf.group(summary.summary_writer_initializer_op(), name="start")
    return []


CUDNN_LAYERS = {
    "lstm": ("CudnnLSTM", {"direction": "bidirectional"}, {}),
    "gru": ("CudnnGRU", {}, {"sequence_lengths": [2, 4, 1]}),
    "relu": ("CudnnRNNRelu", {}, {"sequence_lengths": [3, 1, 2, 3], "time_major": False}),
}


def cudnn_layer(tf, name):
    """Its outputs, and last the gradient of their sum."""
    kind, settings, options = CUDNN_LAYERS[name]
    x = tf.constant(np.sin(np.arange(24, dtype="f")).reshape(4, 3, 2))
    if not options.get("time_major", True):
        options = dict(options, initial_state=(tf.ones([4, 2, 3]),))
    y, states = getattr(tf.contrib.cudnn_rnn, kind)(2, 3, name=name, **settings)(x, **options)
    total = tf.reduce_sum(y * y) + tf.add_n([tf.reduce_sum(each) for each in states])
    return tf.identity_n([y, *states, *tf.gradients(total, x)], f"{name}_results")


@graph_of(1)
def cudnn(tf):
    for name in CUDNN_LAYERS:
        cudnn_layer(tf, name)
    tf.train.Saver()
    return []


def example(tf, **features):
    lists = {key: {"float_list": {"value": values}} for key, values in features.items()}
    return tf.train.Example(features={"feature": lists}).SerializeToString()


@graph_of(2)
def parsing(tf):
    import tensorflow as tf2

    records = [example(tf, a=[1, 2], b=[3], c=[4, 5]), example(tf, b=[6, 7]), example(tf, c=[8])]
    features = {
        "a": tf.io.FixedLenFeature([2], tf.float32, [0.0, 9.0]),
        "b": tf.io.VarLenFeature(tf.float32),
        "c": tf2.io.RaggedFeature(tf.float32),
    }
    parsed = [
        tf.io.parse_example(records, features),
        tf.io.parse_single_example(records[0], features),
    ]
    return [tf.nest.flatten(parsed, expand_composites=True)]


@graph_of(2)
def later_ops(tf):
    import tensorflow as tf2

    x, ids = tf.constant(rand(3, 3)), tf.constant([[0, 2, 2], [1, 1, 3]], tf.int64)
    chosen = tf2.function(lambda i: tf2.switch_case(i, [lambda: x, lambda: -x, lambda: x * x]))
    return [[
        tf.linalg.diag(x[0]), tf.linalg.diag_part(x), tf.linalg.set_diag(x, x[1]),
        tf2.debugging.check_numerics(x, "x"), tf.math.xlog1py(x, x * x), tf.math.top_k(x, 2)[1],
        tf.raw_ops.ToBool(input=x), tf.raw_ops.ToBool(input=0.0), chosen(tf.constant(2)),
        tf.raw_ops.BatchMatMulV3(x=[x], y=[x], Tout=tf.float32), tf.matmul(x, x),
        tf.raw_ops.DenseBincount(input=ids, size=ids[1, 2] + 1, weights=tf.zeros([0])),
        tf.sparse.segment_mean(x, [0, 2], tf.constant([0, 0], tf.int64)),
        tf.nn.max_pool(x[None, :, :, None], 2, 1, "SAME"),
    ]]  # fmt: skip


@graph_of(2)
def keras_3_models(tf):
    """As functions, which is how a SavedModel holds them."""
    import keras
    import tensorflow as tf2
    from tensorflow.python.eager.context import eager_mode
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    layers, results = keras.layers, []
    for data, stack in [
        (rand(1, 6, 6, 2), lambda: [
            layers.Conv2D(3, 2, activation="swish"), layers.BatchNormalization(),
            layers.DepthwiseConv2D(2), layers.MaxPooling2D(), layers.Flatten(),
            layers.Dense(2, "gelu"), layers.LayerNormalization(),
        ]),
        (np.array([[1, 2, 0], [3, 1, 2]], "f"), lambda: [
            layers.Embedding(4, 2, mask_zero=True), layers.LSTM(2, return_sequences=True),
            layers.Bidirectional(layers.GRU(2)),
        ]),
    ]:  # fmt: skip
        with eager_mode():
            model = keras.Sequential([keras.Input(data.shape[1:]), *stack()])
            function = tf2.function(model).get_concrete_function(tf.TensorSpec(data.shape))
            frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
        mapping = {frozen.inputs[0].name: tf.constant(data)}
        results += tf.import_graph_def(
            frozen.graph.as_graph_def(), mapping, [frozen.outputs[0].name]
        )
    return [results]


def record():
    import tensorflow.compat.v1 as tf

    release = int(tf.__version__[0])
    if release == 1:
        import tensorflow as tf
    path = os.path.join(FOLDER, f"tensorflow_{release}.zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        for name, builder in BUILDERS[release].items():
            np.random.seed(0)
            with tf.Graph().as_default(), tf.Session() as session:
                runs = [{each.name: each for each in run} for run in builder(tf)]
                values = [
                    {key: np.asarray(value).tolist() for key, value in session.run(run).items()}
                    for run in runs
                ]
                archive.writestr(f"{name}.meta", tf.train.export_meta_graph().SerializeToString())
                archive.writestr(f"{name}.json", json.dumps(values))


if __name__ == "__main__":
    record()
