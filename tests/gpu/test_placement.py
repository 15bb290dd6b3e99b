"""Ops and values find their devices, and give what the CPU gives."""

import threading

import numpy as np
import pytest
import torch
from checks import assert_close

import evergraph.v1 as tf
from evergraph.base import nest, settings
from evergraph.runtime import copies

ONLY_CPU = tf.ConfigProto(device_count={"GPU": 0})
rng = np.random.RandomState(0)


@pytest.fixture(autouse=True, params=["never", "always"])
def mode(request, monkeypatch):
    monkeypatch.setenv(settings.COMPILE.name, request.param)
    return request.param


def started(config=None):
    session = tf.Session(config=config)
    session.run(tf.global_variables_initializer())
    return session


def check_like_cpu(fetches, feed=None, runs=1):
    results = []
    for config in (None, ONLY_CPU):
        with started(config) as session:
            values = [session.run(fetches, feed) for _ in range(runs)]
            results.append(nest.flatten([values, session.run(tf.global_variables())]))
    for actual, expected in zip(*results, strict=True):
        if expected is not None:
            assert_close(actual, expected, 1e-4, 1e-5)


def fed(array):
    tensor = tf.placeholder(array.dtype, array.shape)
    return tensor, {tensor: array}


def test_what_a_device_lacks_runs_on_the_host():
    whole, feed = fed(rng.randint(9, size=(1, 4, 4, 1)).astype("int32"))
    square = whole[0, :, :, 0]
    real = tf.cast(square, tf.float32)
    fetches = [
        tf.matmul(square, square),
        tf.nn.max_pool(whole, [1, 2, 2, 1], [1, 2, 2, 1], "VALID"),
        tf.raw_ops.Bucketize(input=real, boundaries=[2.0, 5.0]),
        tf.histogram_fixed_width(real, [0.0, 9.0], 3),
        tf.self_adjoint_eigvals(real + tf.transpose(real)),
        tf.cast(real, tf.float64) / 3,
    ]
    check_like_cpu(fetches, feed, runs=2)


def test_batch_norm_trains():
    x, feed = fed(rng.randn(4, 3, 3, 2).astype("float32"))
    loss = tf.reduce_sum(tf.layers.batch_normalization(x, training=True) ** 3)
    train = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    check_like_cpu([loss, train, tf.get_collection(tf.GraphKeys.UPDATE_OPS)], feed, runs=2)


def test_a_recurrent_network_trains_on_short_sequences():
    tf.set_random_seed(1)
    x, lengths = tf.placeholder(tf.float32, [3, None, 2]), tf.placeholder(tf.int32, [None])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(3), x, lengths, dtype=tf.float32)
    loss = tf.reduce_sum(tf.square(outputs))
    train = tf.train.AdamOptimizer(0.01).minimize(loss)
    check_like_cpu([loss, train], {x: rng.randn(3, 4, 2), lengths: [1, 2, 1]}, runs=2)


def test_a_tensor_array_takes_elements_from_several_devices():
    x, feed = fed(np.float32([1, 2]))
    array = tf.TensorArray(tf.float32, 4, element_shape=[2])
    for index, device in enumerate(["/cpu:0", "/gpu:0", "/gpu:1"]):
        with tf.device(device):
            array = array.write(index, x * (index + 1.0))
    with tf.device("/cpu:0"):
        total = tf.reduce_sum(array.stack() ** 2)
    check_like_cpu([array.concat(), tf.gradients(total + tf.reduce_sum(array.read(1)), x)], feed)


def test_datasets_stay_on_the_host(counted):
    with tf.device("/gpu:0"):
        data = tf.data.Dataset.range(8).map(lambda n: tf.cond(n < 2, lambda: 1.0, lambda: 2.0) * 3)
        batch = data.batch(4).make_one_shot_iterator().get_next()
    with tf.Session() as session:
        assert not counted(lambda: session.run(batch))
        assert session.run(tf.reduce_sum(batch)) == 24


def test_a_prefetching_dataset_sends_its_elements_ahead(monkeypatch):
    data = tf.data.Dataset.from_tensor_slices(np.arange(40, dtype="float32")).batch(2)
    data = data.apply(tf.data.experimental.prefetch_to_device("/gpu:0"))
    total = tf.reduce_sum(data.make_one_shot_iterator().get_next() * 2)
    senders, moved = [], copies.moved

    def noting(value, device):
        senders.extend([threading.current_thread().name] * (value.device != device))
        return moved(value, device)

    monkeypatch.setattr(copies, "moved", noting)
    with tf.Session() as session:
        assert [session.run(total) for _ in range(20)] == [8 * n + 2 for n in range(20)]
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(total)
    assert senders == ["MainThread"] + ["tf.data"] * 19


def test_a_dataset_sees_a_variable_on_the_gpu_change():
    scale = tf.Variable(2.0, use_resource=True)
    iterator = tf.data.Dataset.from_tensors(3.0).repeat().map(lambda x: x * scale)
    iterator = iterator.make_initializable_iterator()
    element = iterator.get_next()
    with started() as session:
        session.run(iterator.initializer)
        assert session.run(element) == 6
        session.run(scale.assign(5.0))
        assert session.run(element) == 15


def test_a_value_goes_to_a_device_once_a_run(counted):
    x, feed = fed(rng.randn(4, 4).astype("float32"))
    with tf.device("/cpu:0"):
        w = tf.Variable(np.eye(4, dtype="float32"))
    turns = tf.placeholder(tf.int32, [])
    _, y = tf.while_loop(lambda i, y: i < turns, lambda i, y: (i + 1, tf.tanh(y @ w + x)), (0, x))
    loss, change = tf.reduce_sum(y @ w * x), w.assign(w * 0.5)
    with started() as session:
        before = session.run(loss, feed | {turns: 5})
        assert counted(lambda: session.run(loss, feed | {turns: 5}))["upload"] == 1
        session.run(change)
        assert counted(lambda: session.run(loss, feed | {turns: 5}))["upload"] == 2
        assert session.run(loss, feed | {turns: 5}) != before


@pytest.mark.parametrize("bad", [-1, 12])
@pytest.mark.parametrize(
    "build",
    [
        lambda table, ids: tf.gather(table, ids),
        lambda table, ids: tf.gather(table, ids, axis=1),
        lambda table, ids: tf.gather(table, ids[:, None], batch_dims=1),
        lambda table, ids: tf.gather_nd(table, ids[:, None]),
        lambda table, ids: tf.scatter_nd(ids[:, None], table, [12, 12]),
        lambda table, ids: tf.tensor_scatter_add(table, ids[:, None], table),
        lambda table, ids: tf.scatter_add(table, ids, table + 1).op,
        lambda table, ids: tf.scatter_update(table, ids, table + 1).op,
        lambda table, ids: tf.scatter_nd_add(table, ids[:, None], table + 1),
        lambda table, ids: tf.unsorted_segment_sum(table, tf.abs(ids) * 2, 12),
        lambda table, ids: tf.unsorted_segment_max(table, tf.abs(ids) * 2, 12),
        lambda table, ids: tf.sparse_segment_sum(table, ids, tf.zeros_like(ids)),
        lambda table, ids: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=ids, logits=table),
        lambda table, ids: tf.raw_ops.SparseSegmentMeanGrad(
            grad=table, indices=ids, segment_ids=tf.zeros_like(ids), output_dim0=12
        ),
        lambda table, ids: tf.raw_ops.MaxPoolGradWithArgmax(
            input=(row := table[None, :1, :, None]),
            grad=row,
            argmax=tf.cast(ids, tf.int64)[None, None, :, None],
            ksize=[1] * 4,
            strides=[1] * 4,
            padding="VALID",
        ),
        lambda table, ids: tf.reverse_sequence(table, ids * 2, 1),
        lambda table, ids: tf.dynamic_partition(table, ids, 12),
        lambda table, ids: tf.invert_permutation(ids),
        lambda table, ids: tf.image.crop_and_resize(
            table[:, :, None, None], tf.ones([12, 4]), ids, [1, 1]
        ),
        lambda table, ids: tf.sparse.sparse_dense_matmul(
            tf.SparseTensor(tf.cast(tf.stack([ids, ids], 1), tf.int64), table[0], [12, 12]), table
        ),
        lambda table, ids: tf.train.AdagradOptimizer(1.0).apply_gradients(
            [(tf.IndexedSlices(table + 1, ids), table)]
        ),
    ],
)
def test_a_bad_index_is_an_error_that_the_device_never_sees(build, bad, counted):
    table, ids = tf.Variable(np.ones((12, 12), "float32")), tf.placeholder(tf.int32, [12])
    result = build(table, ids)

    def run():
        with pytest.raises((tf.errors.InvalidArgumentError, tf.errors.OutOfRangeError)):
            session.run(result, {ids: [*range(11), bad]})

    with started() as session:
        assert not [kind for kind in counted(run) if "assert" in kind]
        assert (session.run(table) == 1).all()


def test_running_out_of_memory_names_the_line(simulator, monkeypatch):
    monkeypatch.setattr(simulator, "LARGEST_BYTES", 10_000)
    x, feed = fed(np.ones((100, 2), "float32"))
    too_large = tf.matmul(x, x, transpose_b=True)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="too_large = tf.matmul"):
        tf.Session().run(tf.reduce_sum(too_large), feed)


def test_float32_is_not_tf32_unless_asked_for(monkeypatch):
    for precision in ("tf32", "float32"):
        monkeypatch.setenv(settings.PRECISION.name, precision)
        tf.Session()
        flags = {torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32}
        assert flags == {precision == "tf32"}


def test_the_cpu_can_be_chosen(monkeypatch, counted):
    monkeypatch.setenv(settings.DEVICE.name, "cpu")
    with tf.device("/gpu:0"):
        y = tf.exp(1.0)
    assert not counted(lambda: tf.Session().run(y))
    assert not tf.test.is_gpu_available()


def test_only_cuda_is_used_unasked(monkeypatch, gpus):
    monkeypatch.delenv(settings.DEVICE.name, raising=False)
    assert tf.test.is_gpu_available() == (gpus[0].type == "cuda")


def test_threads_share_a_device():
    total = tf.Variable(tf.zeros([200, 200]))
    ones = tf.ones([200, 200])
    step, failures = tf.reduce_max(total.assign_add(ones @ ones)), []

    def work():
        try:
            for _ in range(15):
                session.run(step)
        except BaseException as error:
            failures.append(error)

    with started() as session:
        threads = [threading.Thread(target=work) for _ in range(3)]
        for each in (threading.Thread.start, threading.Thread.join):
            list(map(each, threads))
        assert not failures
        assert (session.run(total) == 45 * 200).all()
