import functools
import gzip
import http.server
import struct
import threading

import numpy as np
import pytest

import evergraph.v1 as tf
from evergraph.v1.contrib.learn.datasets import base
from evergraph.v1.examples.tutorials.mnist import input_data, mnist


@pytest.fixture
def folder(tmp_path):
    for part, count in (("train", 10), ("t10k", 4)):
        images = struct.pack(">4i", 2051, count, 2, 2) + bytes(range(4 * count))
        labels = struct.pack(">2i", 2049, count) + bytes(range(count))
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    return tmp_path


@pytest.fixture
def address(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize(
    ("graph_seed", "seed", "recorded"),
    [
        (None, 3, [[7, 9, 8], [6, 4, 3], [5, 5, 4], [9, 8, 6], [3, 7, 7], [4, 8, 6]]),
        (7, None, [[5, 8, 3], [9, 6, 4], [7, 6, 4], [9, 3, 8], [5, 7, 4], [9, 5, 3]]),
    ],
)
def test_batches_come_in_tensorflows_order(folder, graph_seed, seed, recorded):
    tf.set_random_seed(graph_seed)
    train = input_data.read_data_sets(folder, validation_size=3, seed=seed).train
    assert [train.next_batch(3)[1].tolist() for _ in recorded] == recorded
    assert train.epochs_completed == 2


def test_splits_shapes_and_types(folder):
    data = input_data.read_data_sets(folder, one_hot=True, validation_size=3)
    assert [part.num_examples for part in data] == [7, 3, 4]
    assert data.test.images[3, 0] == np.float32(0.0470588281750679)
    np.testing.assert_array_equal(data.validation.labels, np.eye(10)[:3])
    raw = input_data.read_data_sets(folder, dtype=tf.uint8, reshape=False, validation_size=0)
    np.testing.assert_array_equal(raw.test.images, np.arange(16).reshape(4, 2, 2, 1))
    with pytest.raises(ValueError, match="between 0 and 10"):
        input_data.read_data_sets(folder)


def test_a_cut_file_is_named(folder):
    path = folder / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(OSError, match="t10k-images.* not a whole gzip file"):
        input_data.read_data_sets(folder)


def test_downloads_what_is_absent_and_leaves_no_part_behind(folder, address):
    data = input_data.read_data_sets(folder / "new", validation_size=1, source_url=address)
    assert data.train.labels.tolist() == list(range(1, 10))
    with pytest.raises(OSError, match="404.*save it as .*absent"):
        base.maybe_download("absent", folder / "empty", address + "absent")
    assert not list((folder / "empty").iterdir())


def test_csv_tables(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("2,2,x\n1,2.5,0\n3,4,1\n")
    table = base.load_csv_with_header(path, int, np.float32)
    assert (table.data.tolist(), table.target.tolist()) == ([[1, 2.5], [3, 4]], [0, 1])
    path.write_text("a,2.5,0\nb,4,1\n")
    table = base.load_csv_without_header(path, str, float, target_column=0)
    assert (table.data.tolist(), table.target.tolist()) == ([[2.5, 0], [4, 1]], ["a", "b"])
    with pytest.raises(ValueError, match="numbers of rows and features"):
        base.load_csv_with_header(path, int, float)


def test_the_tutorials_model_learns():
    labels = np.arange(4)
    logits = mnist.inference(np.eye(4, 784, dtype=np.float32) * 20, 16, 16)
    step = mnist.training(mnist.loss(logits, labels), 0.2)
    assert tf.trainable_variables()[-1].name == "softmax_linear/biases:0"
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(150):
            session.run(step)
        assert session.run(mnist.evaluation(logits, labels)) == 4
