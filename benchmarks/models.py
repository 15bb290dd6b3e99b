"""Twelve steps of the kinds that repositories really hold, beyond dense and 2-D convolutions."""

import numpy as np
import tensorflow
import tensorflow.compat.v1 as tf
from changing import main


def adam(loss):
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        return tf.train.AdamOptimizer(1e-5).minimize(loss)


def dense(x, units, name):
    kernel = tf.get_variable(name + "/kernel", [int(x.shape[-1]), units], x.dtype)
    bias = tf.get_variable(name + "/bias", [units], x.dtype, tf.zeros_initializer())
    return tf.tensordot(x, kernel, 1) + bias


def wide_and_deep(rng):
    """Hashed and crossed string columns, with FTRL on the wide half."""
    columns = tf.feature_column
    names = [f"field{i}" for i in range(8)]
    features = {name: tf.placeholder(tf.string, [None, 1]) for name in names}
    clicked = tf.placeholder(tf.float32, [None, 1])
    hashed = [columns.categorical_column_with_hash_bucket(name, 10000) for name in names]
    crossed = [columns.crossed_column(pair, 10000) for pair in zip(names[:3], names[3:])]
    wide = columns.linear_model(features, hashed + crossed)
    x = columns.input_layer(features, [columns.embedding_column(c, 8) for c in hashed])
    logits = wide + dense(tf.nn.relu(dense(x, 128, "hidden")), 1, "out")
    loss = tf.losses.sigmoid_cross_entropy(clicked, logits)
    linear = tf.trainable_variables("linear_model")
    deep = [v for v in tf.trainable_variables() if not v.name.startswith("linear_model")]
    train = tf.group(
        tf.train.FtrlOptimizer(0.01).minimize(loss, var_list=linear),
        tf.train.AdagradOptimizer(0.01).minimize(loss, var_list=deep),
    )
    words = np.array([b"value%d" % i for i in range(5000)], object)

    def feed():
        fed = {features[name]: words[rng.randint(0, 5000, [256, 1])] for name in names}
        fed[clicked] = rng.randint(0, 2, [256, 1])
        return fed

    return train, loss, feed


def attention_decoder(rng):
    """Sequence to sequence; the lengths of both change at every step."""
    seq2seq = tensorflow.contrib.seq2seq
    source, target = (tf.placeholder(tf.int32, [32, None]) for _ in range(2))
    source_lengths, target_lengths = (tf.placeholder(tf.int32, [32]) for _ in range(2))
    table = tf.get_variable("table", [1000, 64])
    memory, _ = tf.nn.dynamic_rnn(
        tf.nn.rnn_cell.GRUCell(64), tf.gather(table, source), source_lengths, dtype=tf.float32
    )
    cell = seq2seq.AttentionWrapper(
        tf.nn.rnn_cell.LSTMCell(64), seq2seq.BahdanauAttention(64, memory, source_lengths), 64
    )
    helper = seq2seq.TrainingHelper(tf.gather(table, target), target_lengths)
    decoder = seq2seq.BasicDecoder(cell, helper, cell.zero_state(32, tf.float32))
    logits = dense(seq2seq.dynamic_decode(decoder)[0].rnn_output, 1000, "out")
    loss = seq2seq.sequence_loss(logits, target, tf.sequence_mask(target_lengths, dtype=tf.float32))

    def feed():
        fed = {}
        for tokens, lengths in ((source, source_lengths), (target, target_lengths)):
            fed[lengths] = rng.randint(3, rng.randint(10, 50), 32)
            fed[tokens] = rng.randint(0, 1000, [32, fed[lengths].max()])
        return fed

    return adam(loss), loss, feed


def tagger(rng):
    """A bidirectional LSTM under a CRF."""
    words, tags = (tf.placeholder(tf.int32, [None, None]) for _ in range(2))
    lengths = tf.placeholder(tf.int32, [None])
    x = tf.nn.embedding_lookup(tf.get_variable("table", [5000, 100]), words)
    cells = [tf.nn.rnn_cell.LSTMCell(100) for _ in range(2)]
    both, _ = tf.nn.bidirectional_dynamic_rnn(*cells, x, lengths, dtype=tf.float32)
    scores = dense(tf.concat(both, 2), 9, "out")
    loss = -tf.reduce_mean(tensorflow.contrib.crf.crf_log_likelihood(scores, tags, lengths)[0])

    def feed():
        sizes = rng.randint(3, rng.randint(15, 70), 20)
        shape = [20, sizes.max()]
        return {lengths: sizes, words: rng.randint(0, 5000, shape), tags: rng.randint(0, 9, shape)}

    return adam(loss), loss, feed


def mobilenet(rng):
    slim = tensorflow.contrib.slim
    images, labels = tf.placeholder(tf.float32, [16, 96, 96, 3]), tf.placeholder(tf.int32, [16])
    with slim.arg_scope(
        [slim.conv2d, slim.separable_conv2d],
        normalizer_fn=slim.batch_norm,
        activation_fn=tf.nn.relu6,
    ):
        x = slim.conv2d(images, 32, 3, 2)
        for channels, stride in ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)):
            x = slim.conv2d(slim.separable_conv2d(x, None, 3, 1, stride=stride), channels, 1)
    loss = tf.losses.sparse_softmax_cross_entropy(
        labels, dense(tf.reduce_mean(x, [1, 2]), 10, "out")
    )
    return (
        adam(loss),
        loss,
        lambda: {
            images: rng.rand(16, 96, 96, 3).astype("f"),
            labels: rng.randint(0, 10, 16),
        },
    )


def volumes(rng):
    """A small 3-D U-Net with a Dice loss."""
    scan = tf.placeholder(tf.float32, [2, 24, 24, 24, 1])

    def conv(x, channels, name):
        kernel = tf.get_variable(name, [3, 3, 3, int(x.shape[-1]), channels])
        return tf.nn.relu(tf.nn.conv3d(x, kernel, [1] * 5, "SAME"))

    fine, halve = conv(conv(scan, 16, "a"), 16, "b"), [1, 2, 2, 2, 1]
    coarse = conv(conv(tf.nn.max_pool3d(fine, halve, halve, "SAME"), 32, "c"), 32, "d")
    up = tf.nn.conv3d_transpose(coarse, tf.get_variable("up", [2, 2, 2, 16, 32]), fine.shape, halve)
    mask = tf.sigmoid(dense(conv(tf.concat([fine, up], 4), 16, "e"), 1, "out"))
    loss = 1 - 2 * tf.reduce_sum(mask * scan) / tf.reduce_sum(mask + scan)
    return adam(loss), loss, lambda: {scan: rng.rand(2, 24, 24, 24, 1).astype("f")}


def gaussian_process(rng):
    """A deep kernel's marginal likelihood, in float64."""
    x, y = tf.placeholder(tf.float64, [300, 8]), tf.placeholder(tf.float64, [300, 1])
    z = dense(tf.tanh(dense(x, 64, "hidden")), 4, "out")
    kernel = tf.exp(-tf.reduce_sum(tf.square(z[:, None] - z[None]), 2))
    root = tf.cholesky(kernel + 0.1 * tf.eye(300, dtype=tf.float64))
    loss = tf.reduce_sum(tf.square(tf.matrix_triangular_solve(root, y))) / 2
    loss += tf.reduce_sum(tf.log(tf.matrix_diag_part(root)))
    return adam(loss), loss, lambda: {x: rng.randn(300, 8), y: rng.randn(300, 1)}


def word2vec(rng):
    center, context = tf.placeholder(tf.int32, [128]), tf.placeholder(tf.int64, [128, 1])
    table, out = (tf.get_variable(name, [50000, 128]) for name in ("table", "out"))
    bias = tf.get_variable("bias", [50000], initializer=tf.zeros_initializer())
    vectors = tf.nn.embedding_lookup(table, center)
    loss = tf.reduce_mean(tf.nn.nce_loss(out, bias, context, vectors, 64, 50000))
    # The sampled loss is random, so a figure without it is checked.
    checked = tf.reduce_sum(tf.square(vectors))
    return (
        tf.train.GradientDescentOptimizer(1e-6).minimize(loss),
        checked,
        lambda: {
            center: rng.randint(0, 50000, 128),
            context: rng.randint(0, 50000, [128, 1]),
        },
    )


def generate(rng):
    """A transformer writes 40 tokens, one at a time, over a cache that grows."""
    prompt = tf.placeholder(tf.int32, [1])
    table = tf.get_variable("table", [8000, 256])

    def block(x, past):
        mean, variance = tf.nn.moments(x, [-1], keep_dims=True)
        normal = (x - mean) * tf.rsqrt(variance + 1e-5)
        q, k, v = tf.unstack(tf.reshape(dense(normal, 768, "qkv"), [3, 4, 1, 64]))
        past = tf.concat([past, tf.stack([k, v])], 2)
        mixed = tf.nn.softmax(tf.matmul(q, past[0], transpose_b=True) / 8) @ past[1]
        x += dense(tf.reshape(mixed, [1, 256]), 256, "mix")
        return x + dense(tf.nn.relu(dense(x, 1024, "up")), 256, "down"), past

    def turn(token, total, *caches):
        x, grown = tf.gather(table, token), []
        for i, cache in enumerate(caches):
            with tf.variable_scope(f"block{i}"):
                x, cache = block(x, cache)
            grown.append(cache)
        logits = tf.matmul(x, table, transpose_b=True)
        return [tf.argmax(logits, 1, output_type=tf.int32), total + tf.reduce_max(logits)] + grown

    start = [prompt, 0.0] + [tf.zeros([2, 4, 0, 64])] * 4
    shapes = [prompt.shape, tf.TensorShape([])] + [tf.TensorShape([2, 4, None, 64])] * 4
    token, total = tf.while_loop(
        lambda *_: True, turn, start, shapes, maximum_iterations=40, back_prop=False
    )[:2]
    return token, total, lambda: {prompt: rng.randint(0, 8000, 1)}


def photographs(rng):
    """ResNet-50 on one image at a time, each of its own size."""
    from tensorflow.contrib.slim.nets import resnet_v1

    image = tf.placeholder(tf.float32, [1, None, None, 3])
    with tensorflow.contrib.slim.arg_scope(resnet_v1.resnet_arg_scope()):
        features, _ = resnet_v1.resnet_v1_50(image, is_training=False)
    return (
        features,
        tf.reduce_mean(features),
        lambda: {image: rng.rand(1, rng.randint(160, 256), rng.randint(160, 256), 3).astype("f")},
    )


def molecules(rng):
    """Message passing over a batch of graphs, with new counts of nodes and edges each step."""
    atoms, edges = tf.placeholder(tf.float32, [None, 32]), tf.placeholder(tf.int32, [2, None])
    owner, energy = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.float32, [32, 1])
    x = dense(atoms, 64, "in")
    for i in range(4):
        pairs = tf.concat([tf.gather(x, edges[0]), tf.gather(x, edges[1])], 1)
        messages = tf.nn.softplus(dense(pairs, 64, f"edge{i}"))
        x += tf.tanh(
            dense(tf.unsorted_segment_sum(messages, edges[1], tf.shape(x)[0]), 64, f"node{i}")
        )
    loss = tf.losses.huber_loss(energy, dense(tf.unsorted_segment_mean(x, owner, 32), 1, "out"))

    def feed():
        count = rng.randint(400, 800)
        return {
            atoms: rng.randn(count, 32).astype("f"),
            edges: rng.randint(0, count, [2, rng.randint(800, 1600)]),
            owner: np.sort(rng.randint(0, 32, count)),
            energy: rng.randn(32, 1),
        }

    return adam(loss), loss, feed


def detector_head(rng):
    """Anchors matched to boxes, hard negatives mined, and proposals suppressed and cropped."""
    features, truth = (
        tf.placeholder(tf.float32, [1, 38, 38, 64]),
        tf.placeholder(tf.float32, [None, 4]),
    )

    def random_boxes(count):
        corner = 0.7 * rng.rand(count, 2)
        return np.hstack([corner, corner + 0.1 + 0.2 * rng.rand(count, 2)]).astype("f")

    def area(boxes):
        return tf.reduce_prod(tf.maximum(boxes[..., 2:] - boxes[..., :2], 0), -1)

    anchors = tf.constant(random_boxes(38 * 38 * 6))
    out = tf.reshape(dense(features, 30, "head"), [-1, 5])
    a, b = anchors[:, None], truth[None]
    common = area(tf.concat([tf.maximum(a, b)[..., :2], tf.minimum(a, b)[..., 2:]], 2))
    overlap = common / (area(a) + area(b) - common)
    positive = tf.reduce_max(overlap, 1) > 0.5
    wanted = tf.gather(truth, tf.argmax(overlap, 1)) - anchors
    loss = tf.losses.huber_loss(*(tf.boolean_mask(t, positive) for t in (wanted, out[:, 1:])))
    negatives = tf.nn.softplus(tf.boolean_mask(out[:, 0], ~positive))
    loss += tf.reduce_mean(tf.nn.top_k(negatives, 3 * tf.shape(tf.where(positive))[0] + 1).values)
    kept = tf.gather(
        anchors, tf.image.non_max_suppression(anchors, features[0, 0, 0, 0] * out[:, 0], 64, 0.7)
    )
    crops = tf.image.crop_and_resize(features, kept, tf.zeros(tf.shape(kept)[:1], tf.int32), [7, 7])
    loss += tf.reduce_mean(tf.square(dense(tf.reshape(crops, [-1, 7 * 7 * 64]), 21, "classes")))
    return (
        adam(loss),
        loss,
        lambda: {
            features: rng.randn(1, 38, 38, 64).astype("f"),
            truth: random_boxes(rng.randint(1, 12)),
        },
    )


def jpeg_input(rng):
    """Only the input pipeline: parse, decode, crop, resize, recolour and batch."""
    with tf.Graph().as_default(), tf.Session() as session:
        coarse = tf.constant(rng.randint(0, 256, [1, 24, 32, 3]), tf.float32)
        pixels = tf.cast(tf.image.resize_bilinear(coarse, [375, 500])[0], tf.uint8)
        jpeg = session.run(tf.image.encode_jpeg(pixels))
    example = tf.train.Example()
    example.features.feature["jpeg"].bytes_list.value.append(jpeg)
    example.features.feature["label"].int64_list.value.append(3)
    fields = {"jpeg": tf.FixedLenFeature([], tf.string), "label": tf.FixedLenFeature([], tf.int64)}

    def prepare(record):
        parsed = tf.parse_single_example(record, fields)
        image = tf.image.convert_image_dtype(tf.image.decode_jpeg(parsed["jpeg"], 3), tf.float32)
        image = tf.image.resize_images(tf.random_crop(image, [320, 400, 3]), [224, 224])
        image = tf.image.random_saturation(tf.image.random_flip_left_right(image), 0.5, 1.5)
        return tf.image.per_image_standardization(image), parsed["label"]

    records = tf.data.Dataset.from_tensors(example.SerializeToString()).repeat()
    images, labels = tf.data.make_one_shot_iterator(records.map(prepare, 4).batch(32)).get_next()
    return tf.reduce_max(images), tf.reduce_sum(labels), dict


if __name__ == "__main__":
    main(
        [
            wide_and_deep,
            attention_decoder,
            tagger,
            mobilenet,
            volumes,
            gaussian_process,
            word2vec,
            generate,
            photographs,
            molecules,
            detector_head,
            jpeg_input,
        ]
    )
