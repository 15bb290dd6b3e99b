"""Each op's translation, as PyTorch source, as ONNX and in to_torch, at two sizes."""

import numpy as np
import pytest
from exports import RANDOM, check_exports, floats, named, normal

import evergraph.v1 as tf
from evergraph import ops


def test_elementwise_ops(tmp_path):
    x, y = floats(None, 4), floats(4)
    unit, positive, n, m = (
        tf.tanh(x) * 0.9,
        tf.abs(x) + 1,
        tf.to_int32(x * 9),
        tf.to_int32(y * 2) * 2 + 1,
    )
    unary = [tf.abs, tf.asinh, tf.atan, tf.ceil, tf.cos, tf.cosh, tf.erf, tf.erfc, tf.exp, tf.expm1]
    unary += [tf.floor, tf.is_finite, tf.is_inf, tf.is_nan, tf.round, tf.rint, tf.sigmoid, tf.sign]
    unary += [tf.sin, tf.sinh, tf.negative, tf.square, tf.nn.relu, tf.nn.relu6, tf.nn.elu]
    unary += [tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.nn.leaky_relu, tf.nn.softmax]
    unary += [tf.nn.log_softmax, tf.stop_gradient, tf.zeros_like, tf.ones_like, tf.nn.l2_loss]
    binary = [tf.add, tf.subtract, tf.multiply, tf.div, tf.floordiv, tf.floormod, tf.truncatemod]
    binary += [tf.maximum, tf.minimum, tf.squared_difference, tf.less, tf.less_equal, tf.greater]
    binary += [tf.greater_equal, tf.equal, tf.not_equal]
    outputs = named(
        [f(x * 3) for f in unary],
        [f(unit) for f in (tf.acos, tf.asin, tf.atanh, tf.tan)],
        [f(positive) for f in (tf.acosh, tf.log, tf.log1p, tf.reciprocal, tf.rsqrt, tf.sqrt)],
        [f(*pair) for f in binary for pair in ((x, y), (x, -0.7), (-3.0, x), (n, m), (n, -3))],
        [tf.pow(positive, y), tf.pow(2.0, x), (-x) ** 3, tf.atan2(x, y), tf.truncatediv(n, m)],
        [f(tf.round(x), tf.abs(tf.round(y))) for f in (tf.div_no_nan, tf.math.multiply_no_nan)],
        [tf.math.xdivy(tf.round(x), positive), tf.math.xlogy(tf.round(x), positive)],
        [
            (x > 0) & (y > 0),
            (x > 0) | ~(y > 0),
            tf.logical_xor(x > 0, y > 0),
            tf.add_n([x, x, unit]),
        ],
        [tf.bitwise.bitwise_and(n, m), tf.bitwise.bitwise_xor(n, 5), tf.bitwise.invert(n)],
        [tf.where(x > 0, x, unit), tf.where(x[:, 0] > 0, x, unit), tf.where_v2(y > 0, x, 2.0)],
        [
            tf.where(x > 0, x > 1, x < -1),
            tf.clip_by_value(x, -0.5, 0.5),
            tf.clip_by_value(n, -2, 3),
        ],
        [tf.cast(x * 9, dtype) for dtype in (tf.int64, tf.float64, tf.bool)],
        [
            tf.fake_quant_with_min_max_args(x, -1.1, 2),
            tf.fake_quant_with_min_max_vars(x, -1.0, 1.3, 4),
        ],
        tf.nn.softmax_cross_entropy_with_logits_v2(labels=tf.nn.softmax(unit), logits=x),
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=n[:, 0] % 4, logits=x),
        ops.bucketize(x, [-1.0, 0.0, 0.5]),
    )
    check_exports(tmp_path, [x, y], outputs, (normal(2, 4), normal(4)), (normal(5, 4), normal(4)))


def test_reductions_and_segments(tmp_path):
    x = floats(None, 3, 4)
    n, rows = tf.to_int32(x * 3), tf.shape(x)[0]
    ids, sorted_ids = tf.range(rows) * 2 % 5 - 1, tf.range(rows) // 2 * 2
    reducers = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod]
    axes = [(None, False), (1, False), ([0, -1], False), ([-1, 1], True), (None, True)]
    unsorted = [getattr(tf, f"unsorted_segment_{how}") for how in ("sum", "max", "min", "prod")]
    outputs = named(
        [f(each, *given) for f in reducers for given in axes for each in (x, n % 3)],
        [f(x > -1, *given) for f in (tf.reduce_all, tf.reduce_any) for given in axes],
        [
            tf.argmax(x, 1),
            tf.argmin(n, -1, output_type=tf.int32),
            tf.math.reduce_euclidean_norm(x, 1),
        ],
        [
            f(x, 1, *flags)
            for f in (tf.cumsum, tf.cumprod)
            for flags in ((False, True), (True, False))
        ],
        [tf.cumsum(n), tf.nn.top_k(x, 2), tf.nn.top_k(n, 3), tf.sort(x, 0), tf.argsort(x)],
        tf.nn.in_top_k(x[:, 0], n[:, 1, 0] % 4, 2),
        [f(x, ids, 4) for f in unsorted],
        [
            f(x, sorted_ids)
            for f in (tf.segment_sum, tf.segment_mean, tf.segment_max, tf.segment_prod)
        ],
        [f(x, ids % 2, sorted_ids) for f in (tf.sparse_segment_sum, tf.sparse_segment_sqrt_n)],
        [tf.unique_with_counts(tf.reshape(n, [-1])), tf.setdiff1d(tf.range(9), ids)],
        tf.searchsorted(tf.sort(x[:, 0]), x[:, 1]),
    )
    check_exports(tmp_path, [x], outputs, [normal(2, 3, 4)], [normal(5, 3, 4)])


@pytest.mark.parametrize("shape", [(None, None, 4), None])
def test_shapes_slices_and_joins(tmp_path, shape):
    x = tf.placeholder(tf.float32, shape)
    a, b = tf.shape(x)[0], tf.shape(x)[1]
    outputs = named(
        [tf.shape(x), tf.size(x), tf.rank(x), tf.shape(x)[1:], tf.reduce_prod(tf.shape(x)[:2])],
        [
            a * b // 2 - 1,
            tf.maximum(a, b),
            (a > 2) & ~(b < 3),
            tf.to_float(a) / 3,
            tf.reduce_sum(x),
        ],
        [
            tf.reshape(x, [b, -1]),
            tf.reshape(x, tf.concat([[1], tf.shape(x)], 0)),
            tf.transpose(x, [2, 0, 1]),
        ],
        [tf.expand_dims(x, -1), tf.squeeze(x[:1], [0]), tf.stack([x, x], 2), tf.unstack(x, 4, 2)],
        [tf.concat([x, x], -1), tf.split(x, 2, 2), tf.split(x, [1, -1], 1), tf.tile(x, [1, a, 2])],
        [
            x[1],
            x[:, -1],
            x[..., None, 1:3],
            x[::-1],
            x[:, -2:0:-1, ::-2],
            x[a - 1, : b - 1],
            x[:, 9:],
        ],
        [
            x[None, ..., ::-1],
            tf.slice(x, [0, 1, 1], [-1, b - 1, 2]),
            tf.slice(x, [1, 0, 0], [a - a - 1, 1, 4]),
        ],
        [
            tf.pad(x, [[0, 1], [a, 0], [1, 2]], constant_values=3),
            tf.pad(x, [[0, 0]] * 2 + [[1, 1]], constant_values=x[0, 0, 0]),
        ],
        [tf.pad(x, [[0, 1], [1, 2], [3, 0]], mode) for mode in ("REFLECT", "SYMMETRIC")],
        [tf.reverse(x, [0, 2]), tf.roll(x, [1, -2], [1, 2]), tf.broadcast_to(x[:1], [5, b, 4])],
        [
            tf.fill([a, 2], 1.5),
            tf.fill([b], x[0, 0, 0]),
            tf.range(1, b),
            tf.range(0.0, tf.to_float(b), 0.7),
        ],
        [tf.linspace(0.0, 2.0, b), tf.eye(b), tf.sequence_mask(tf.range(a) + 1), tf.zeros([a, 0])],
        [tf.matrix_band_part(x, *band) for band in ((-1, 0), (1, 1), (a, -1))],
        [tf.matrix_diag(x), tf.matrix_diag_part(x), tf.reverse_sequence(x, tf.range(a) + 1, 1)],
    )
    ways = "py torch" if shape is None else "py onnx torch"
    check_exports(tmp_path, [x], outputs, [normal(2, 3, 4)], [normal(3, 5, 4)], ways=ways)


def test_gathers_and_scatters(tmp_path):
    x, at = floats(None, 5, 3), tf.placeholder(tf.int32, [None, 2])
    pairs, rows = at % 2, tf.shape(x)[0]
    parts = tf.dynamic_partition(x, at[:, 0] % 2, 2)
    places = tf.dynamic_partition(tf.range(rows), at[:, 0] % 2, 2)
    sparse = tf.SparseTensor(
        tf.to_int64(tf.stack([tf.range(rows), at[:, 1]], 1)), x[:, 0, 0], [6, 5]
    )
    outputs = named(
        [
            tf.gather(x, pairs),
            tf.gather(x, at, axis=1),
            tf.gather(x, 2, axis=-1),
            tf.gather(x, at, axis=-2),
        ],
        [
            tf.gather(x, at, batch_dims=1),
            tf.gather(x, at % 3, axis=2, batch_dims=1),
            tf.gather_nd(x, pairs),
        ],
        [
            tf.where(x > 0),
            tf.boolean_mask(x, x[:, :, 0] > 0),
            parts,
            tf.dynamic_stitch(places, parts),
        ],
        [
            tf.one_hot(at - 1, 3),
            tf.one_hot(at, 4, 2.0, -1.0, axis=1),
            tf.scatter_nd(pairs, x[:, 0], [2, 2, 3]),
        ],
        [tf.tensor_scatter_update(x, [[1, 2]], x[:1, 0]), tf.tensor_scatter_sub(x, pairs, x[:, 0])],
        [tf.sparse.to_dense(sparse, 7.0), tf.sparse.sparse_dense_matmul(sparse, x[0])],
        [
            tf.invert_permutation(tf.range(rows)[::-1]),
            tf.math.bincount(at),
            tf.cross(x, x[:, ::-1]),
        ],
        [
            tf.matmul(x, x, transpose_b=True),
            tf.matmul(x[0], x[1], True),
            tf.einsum("bij,bkj->bik", x, x),
        ],
    )
    feeds = ((normal(n, 5, 3), RANDOM.integers(0, 5, (n, 2))) for n in (2, 5))
    check_exports(tmp_path, [x, at], outputs, *feeds)


def test_sparse_embeddings_columns_and_ctc(tmp_path):
    x, ids, columns = (
        floats(None, None, 4),
        tf.placeholder(tf.int32, [None, None]),
        tf.feature_column,
    )
    table = tf.get_variable("table", [7, 2], partitioner=tf.fixed_size_partitioner(2))
    sparse, kinds = (
        tf.contrib.layers.dense_to_sparse(ids),
        columns.categorical_column_with_identity("k", 7),
    )
    features = {"k": ids - 1, "x": x[:, 0, :1]}
    buckets = columns.bucketized_column(columns.numeric_column("x"), [0, 1])
    lengths = tf.range(tf.shape(x)[0]) + 1
    paths = [
        tf.nn.ctc_greedy_decoder(tf.transpose(x, [1, 0, 2]), lengths, m) for m in (True, False)
    ]
    outputs = named(
        tf.nn.safe_embedding_lookup_sparse(table, sparse),
        tf.sparse.to_dense(tf.sparse.reshape(tf.sparse.transpose(sparse), [-1, 1])),
        tf.sparse.add(sparse, ids),
        columns.input_layer(features, [buckets, columns.indicator_column(kinds)]),
        columns.linear_model(features, [buckets, kinds]),
        [(tf.sparse.to_dense(path, -1), cost) for (path,), cost in paths],
    )
    feeds = (normal(2, 3, 4), [[0, 0], [3, 5]]), (normal(6, 7, 4), RANDOM.integers(0, 4, (6, 3)))
    check_exports(tmp_path, [x, ids], outputs, *feeds)


@pytest.mark.parametrize("shape", [(None, None, None, 4), (None, 9, 12, 4)])
def test_convolutions_and_pools(tmp_path, shape):
    x, layers = floats(*shape), tf.layers
    cases = [
        (k, s, padding)
        for k, s in ((1, 2), (3, 1), (3, 2), (2, 2), ((4, 3), (1, 3)))
        for padding in ("SAME", "VALID")
    ]
    first = tf.transpose(x, [0, 3, 1, 2])
    kernel = tf.get_variable("kernel", [3, 3, 4, 2])
    outputs = named(
        [f(x, 3, *case) for f in (layers.conv2d, layers.conv2d_transpose) for case in cases],
        [f(x, *case) for f in (layers.max_pooling2d, layers.average_pooling2d) for case in cases],
        [
            f(first, 3, 3, 2, "same", "channels_first")
            for f in (layers.conv2d, layers.conv2d_transpose)
        ],
        layers.max_pooling2d(first, 3, 2, "same", "channels_first"),
        [layers.conv2d(x, 2, 3, padding=each, dilation_rate=(2, 3)) for each in ("same", "valid")],
        [layers.separable_conv2d(x, 3, 3, s, "same", depth_multiplier=s) for s in (1, 2)],
        layers.separable_conv2d(x, 3, 3, padding="same", dilation_rate=2),
        [
            tf.nn.conv2d(x, kernel, 1, "SAME", dilations=2),
            tf.nn.atrous_conv2d(x, kernel * 2, 2, "SAME"),
        ],
        tf.nn.conv2d(x, kernel, 2, [[0, 0], [1, 2], [0, 3], [0, 0]]),
        [
            tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "SAME"),
            tf.nn.pool(x, [2, 2], "MAX", "VALID", [2, 2]),
        ],
        [
            layers.conv1d(x[:, 0], 3, 3, s, p, dilation_rate=d)
            for s, p, d in ((2, "same", 1), (1, "valid", 2), (1, "causal", 3))
        ],
        [layers.max_pooling1d(x[:, 0], 2, 2), layers.average_pooling1d(x[:, 0], 3, 1, "same")],
        [f(x[..., None], 2, 3, 2, "same") for f in (layers.conv3d, layers.conv3d_transpose)],
        [f(x[..., None], 3, 2, "same") for f in (layers.max_pooling3d, layers.average_pooling3d)],
        [
            tf.nn.max_pool_with_argmax(x, [1, 3, 3, 1], [1, 2, 2, 1], "SAME"),
            tf.nn.lrn(x, 1, 2.0, 0.3, 0.75),
        ],
        tf.extract_image_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
        [
            tf.depth_to_space(x, 2),
            tf.space_to_depth(x[:, :6, :6], 3),
            tf.pad(x, [[0, 0], [1, 2], [2, 1], [0, 0]], "REFLECT"),
        ],
    )
    other = (3, 10, 7, 4) if shape[1] is None else (3, 9, 12, 4)
    check_exports(tmp_path, [x], outputs, [normal(2, 9, 12, 4)], [normal(*other)])


def test_ops_on_a_convolution_s_result_keep_its_layout(tmp_path):
    x = floats(None, None, None, 3)
    y, vector = tf.layers.conv2d(x, 4, 1), tf.constant(normal(4))
    outputs = named(
        [
            y * vector,
            y + x[..., :1],
            y - x[0, :, :, :1],
            tf.concat([x, y], 3),
            tf.concat([y, y], 1),
        ],
        [tf.split(y, 2, -1), tf.split(y, [1, 3], 3), y[:, 1:, ::-1], y[..., :2], y[0], y[..., 1]],
        [
            tf.reduce_mean(y, [1, 2]),
            tf.reduce_max(y, 1),
            tf.reduce_sum(y, -1, True),
            tf.argmax(y, 3),
        ],
        [tf.nn.softmax(y), tf.squeeze(y[:, :1], [1]), tf.expand_dims(y, 2), tf.expand_dims(y, 0)],
        [tf.tile(y, [1, 2, 1, 3]), tf.pad(y, [[0, 0], [1, 0], [0, 2], [3, 0]]), tf.reverse(y, [2])],
        [
            tf.transpose(y, [0, 2, 1, 3]),
            tf.reshape(y, [-1, 4]),
            tf.shape(y),
            tf.slice(y, [0, 1, 0, 2], [1, 2, -1, 1]),
        ],
    )
    check_exports(tmp_path, [x], outputs, [normal(2, 4, 5, 3)], [normal(1, 6, 3, 3)])


def test_norms(tmp_path):
    x, layers = floats(None, None, 5, 4), tf.contrib.layers
    outputs = named(
        [
            tf.layers.batch_normalization(x, training=t, fused=f, scale=t)
            for t in (False, True)
            for f in (False, True)
        ],
        [tf.layers.batch_normalization(each) for each in (x[:, 0], x[:, 0, 0], x[..., None])],
        tf.layers.batch_normalization(tf.transpose(x, [0, 3, 1, 2]), 1),
        tf.nn.fused_batch_norm(x, tf.ones(4), tf.zeros(4)),
        tf.layers.batch_normalization(x[:, :1, :1], training=True),
        [layers.layer_norm(x, begin_norm_axis=axis) for axis in (1, -1)],
        [
            layers.instance_norm(x),
            tf.keras.layers.LayerNormalization()(x),
            tf.nn.l2_normalize(x, -1),
        ],
    )
    source = check_exports(tmp_path, [x], outputs, [normal(2, 3, 5, 4)], [normal(3, 2, 5, 4)])
    for kind in "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "LayerNorm", "InstanceNorm2d":
        assert f"nn.{kind}(" in source


def test_resizes(tmp_path):
    x, image = floats(None, None, None, 2), tf.image
    grids = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    sizes = [(7, 3), (1, 13), tf.shape(x)[1:3] * 2, tf.shape(x)[1:3] * 3]
    methods = [image.resize_bilinear, image.resize_nearest_neighbor, image.resize_bicubic]
    outputs = named(
        [f(x, size, **grid) for f in methods for size in sizes for grid in grids],
        [image.resize_area(x, size, **grid) for size in sizes for grid in grids[:2]],
        [f(tf.cast(tf.abs(x) * 20, tf.uint8), (7, 3)) for f in methods[:2]],
        [image.adjust_contrast(x, 1.5), image.per_image_standardization(x)],
    )
    check_exports(tmp_path, [x], outputs, [normal(2, 4, 5, 2)], [normal(1, 9, 6, 2)])


def test_boxes(tmp_path):
    x, boxes, scores = floats(2, None, None, 3), floats(None, 4), floats(None)
    owners, image = tf.range(tf.shape(boxes)[0]) % 2, tf.image
    both = tf.stack([scores, -scores], 1)
    outputs = named(
        [
            image.crop_and_resize(x, boxes, owners, size, how, 0.5)
            for size, how in (((3, 1), "bilinear"), ((2, 4), "nearest"))
        ],
        [
            image.non_max_suppression(boxes, scores, 5, 0.2),
            image.non_max_suppression(boxes, scores, 9, 0.1, 0.0),
        ],
        image.non_max_suppression_padded(boxes, scores, 8, 0.1, pad_to_max_output_size=True),
        image.combined_non_max_suppression(
            tf.stack([boxes, boxes * 0.5])[:, :, None], tf.stack([both, both * 2]), 3, 7, 0.2
        ),
    )
    feeds = [
        (normal(2, n + 2, 6, 3), RANDOM.uniform(-0.1, 1.1, (n, 4)), normal(n)) for n in (3, 12)
    ]
    check_exports(tmp_path, [x, boxes, scores], outputs, *feeds)


def test_random_ops_draw_from_the_right_distributions(tmp_path):
    x = floats(None)
    shape = tf.shape(x)
    draws = [tf.random_uniform(shape, 1, 3), tf.random_normal(shape), tf.truncated_normal(shape)]
    draws += [tf.random_uniform(shape, 2, 5, tf.int32), tf.multinomial([[0.0, 1.0]], shape[0])[0]]
    outputs = named([tf.nn.moments(tf.to_float(each), [0]) for each in draws])
    check_exports(tmp_path, [x], outputs, [np.zeros(200_000)], tol=0.03)


def test_colours_warps_and_morphology(tmp_path):
    x, angles = floats(None, None, None, 3), floats(None)
    image, warps, ones = tf.round(tf.sigmoid(x) * 4) / 4, tf.contrib.image, [1] * 4
    y = tf.nn.max_pool(x, [1, 3, 2, 1], [1, 2, 2, 1], "SAME")
    outputs = named(
        [tf.image.rgb_to_hsv(image), tf.image.hsv_to_rgb(image)],
        [tf.image.adjust_hue(image, -0.3), tf.image.adjust_saturation(image, 1.4)],
        [warps.rotate(x, angles, how) for how in ("NEAREST", "BILINEAR")],
        warps.transform(
            tf.cast(image * 200, tf.uint8), [1, 0, 1, 0, 1, 2, 0.03, 0], "NEAREST", [3, 4]
        ),
        tf.nn.dilation2d(x, normal(3, 2, 3), [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
        tf.nn.erosion2d(x, normal(2, 2, 3), ones, ones, "VALID"),
        tf.gradients(y, x, y * 2),
        [tf.unravel_index(at, tf.shape(x)) for at in (tf.size(x) // 2, tf.range(tf.size(x)))],
    )
    feeds = (normal(1, 5, 6, 3), [0.4]), (normal(2, 8, 5, 3), [-1.0, 2.0])
    check_exports(tmp_path, [x, angles], outputs, *feeds)


def test_sparse_arithmetic_and_crosses(tmp_path):
    x, sparse = floats(None, 4), tf.sparse
    a, b = (tf.contrib.layers.dense_to_sparse(tf.nn.relu(each)) for each in (x, x[::-1] - 0.2))
    ids = tf.SparseTensor(a.indices, tf.to_int64(a.values * 1e9) - 10**9, a.dense_shape)
    results = [a * x[:, :1], a / x[0], a * 2.0, sparse.add(a, b * -1.0, 0.3), sparse.softmax(a)]
    results += [sparse.cross_hashed([ids, tf.to_int64(x[:, :2] * 9), ids], n) for n in (0, 1000)]
    outputs = named(
        [(each.indices, each.values, each.dense_shape) for each in results],
        [sparse.reduce_sum(a, 1), sparse.reduce_max(a * -1.0, 0, True), sparse.reduce_sum(a)],
    )
    outputs["low_bits"] = results[-2].values % 1000
    feeds = [normal(5, 4)], [[[1, 2, -1, 3], [-1] * 4, [1.1, -1, 2, 2]]], [[[-1] * 4]]
    check_exports(tmp_path, [x], outputs, *feeds)


def test_sets(tmp_path):
    a, b = (tf.placeholder(tf.int32, [None, 2, None]) for _ in "ab")
    thin_a, thin_b = (tf.contrib.layers.dense_to_sparse(each) for each in (a, b))
    results = [
        result
        for pair in [(a, b), (a, thin_b), (thin_a, thin_b)]
        for result in (
            tf.sets.intersection(*pair),
            tf.sets.union(*pair),
            tf.sets.difference(*pair),
            tf.sets.difference(*pair, aminusb=False),
        )
    ]
    outputs = named([(x.indices, x.values, x.dense_shape) for x in results])
    sizes = [(1, 3, 2), (3, 5, 4), (2, 0, 1), (1, 0, 0)]
    feeds = ([RANDOM.integers(-2, 3, (batch, 2, n)) for n in rest] for batch, *rest in sizes)
    check_exports(tmp_path, [a, b], outputs, *feeds)
