import io

import numpy as np
import pytest
from PIL import Image

import evergraph.v1 as tf

slim = tf.contrib.slim
handlers = slim.tfexample_decoder
PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
INTS, FLOATS = tf.VarLenFeature(tf.int64), tf.VarLenFeature(tf.float32)
TEXT = tf.FixedLenFeature((), tf.string)


def example(**features):
    made = tf.train.Example()
    for key, values in features.items():
        kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
        getattr(made.features.feature[key], kind).value.extend(values)
    return made.SerializeToString()


def decoded(handler, features, **values):
    (item,) = handlers.TFExampleDecoder(features, {"item": handler}).decode(example(**values))
    with tf.Session() as session:
        return session.run(item)


def encoded(kind):
    file = io.BytesIO()
    Image.fromarray(PIXELS).save(file, kind)
    return file.getvalue()


def test_images():
    features = {"a": TEXT, "b": TEXT}
    plain, shaped = handlers.Image("a", "b"), handlers.Image("a", "b", shape=[2, 3, 3])
    misnamed = decoded(plain, features, a=[encoded("png")], b=[b"jpg"])
    np.testing.assert_array_equal(misnamed, PIXELS)
    raw = decoded(shaped, features, a=[PIXELS.tobytes()], b=[b"RAW"])
    np.testing.assert_array_equal(raw, PIXELS)
    accurate = handlers.Image("a", "b", channels=1, dct_method="INTEGER_ACCURATE")
    assert decoded(accurate, features, a=[encoded("jpeg")], b=[b"jpg"]).shape == (2, 3, 1)
    features["a"] = tf.FixedLenFeature([2], tf.string)
    both = decoded(
        handlers.Image("a", "b", repeated=True), features, a=[encoded("png")] * 2, b=[b""]
    )
    np.testing.assert_array_equal(both, [PIXELS, PIXELS])


def test_tensors_boxes_and_backups():
    features = {"a": INTS, "b": INTS}
    shaped = decoded(handlers.Tensor("a", "b"), features, a=[1, 2, 3, 4], b=[2, 2])
    assert shaped.tolist() == [[1, 2], [3, 4]]
    either = handlers.BackupHandler(handlers.Tensor("a"), handlers.Tensor("b"))
    assert decoded(either, features, b=[5]).tolist() == [5]
    assert decoded(either, features, a=[4], b=[5]).tolist() == [4]
    box = handlers.BoundingBox(["a", "b", "b", "a"])
    assert decoded(box, features, a=[1, 2], b=[3, 4]).tolist() == [[1, 3, 3, 1], [2, 4, 4, 2]]
    doubled = handlers.ItemHandlerCallback("a", lambda parsed: parsed["a"].values * 2)
    assert decoded(doubled, features, a=[4]).tolist() == [8]


def test_sparse_rows():
    row = handlers.SparseTensor(shape=[4], densify=True, default_value=-1)
    features = {"indices": INTS, "values": FLOATS}
    assert decoded(row, features, indices=[1, 3], values=[0.5, 2.0]).tolist() == [-1, 0.5, -1, 2]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_provider_gives_each_record_once_an_epoch(tmp_path, shuffle):
    for shard in range(3):
        with tf.python_io.TFRecordWriter(str(tmp_path / f"part-{shard}")) as writer:
            for n in range(4):
                writer.write(example(n=[4 * shard + n]))
    decoder = handlers.TFExampleDecoder({"n": INTS}, {"n": handlers.Tensor("n", shape=[])})
    dataset = slim.dataset.Dataset(str(tmp_path / "part-*"), tf.TFRecordReader, decoder, 12, {})
    provider = slim.dataset_data_provider.DatasetDataProvider(dataset, 2, None, shuffle, 1)
    with pytest.raises(ValueError, match="Item .m. is invalid"):
        provider.get(["m"])
    seen = []
    with tf.train.MonitoredSession() as session:
        while True:
            seen.append(session.run(provider.get(["n", "record_key"])))
    assert sorted(n for n, _ in seen) == list(range(12))
    assert all(f"part-{n // 4}:".encode() in key for n, key in seen)


def test_no_files(tmp_path):
    with pytest.raises(ValueError, match="No data files found"):
        slim.parallel_reader.get_data_files(str(tmp_path / "*.record"))
