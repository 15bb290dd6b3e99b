"""The expected values are those that TensorFlow 1.15 gave."""

import io
import sys
import wave

import numpy as np
import pytest
from PIL import Image

import evergraph.v1 as tf


def values(summary):
    return tf.Summary.FromString(tf.Session().run(summary)).value


def events(folder):
    return [event for path in sorted(folder.iterdir()) for event in tf.train.summary_iterator(path)]


def test_tags_follow_scopes_and_families():
    tf.summary.scalar("/a b:c", 1)
    tf.summary.scalar("a_b_c", 2.5)
    with tf.name_scope("o"):
        tf.summary.scalar("x", 3, family="f")
        tf.summary.scalar("hidden", 4, collections=[])
    tf.scalar_summary(["old (raw)", "too"], [5, 6])
    found = [(value.tag, value.simple_value) for value in values(tf.summary.merge_all())]
    assert found == [("a_b_c", 1), ("a_b_c_1", 2.5), ("f/o/f/x", 3), ("old (raw)", 5), ("too", 6)]
    assert len(values(tf.summary.merge_all(scope="o"))) == 1
    assert tf.summary.merge_all("none") is None


def test_histogram_buckets():
    histogram = values(tf.summary.histogram("h", [0, 1, 1, -2.0]))[0].histo
    assert (histogram.min, histogram.max, histogram.num, histogram.sum_squares) == (-2, 1, 4, 6)
    assert list(zip(histogram.bucket_limit, histogram.bucket)) == [
        (-2.1628190051144287, 0),
        (-1.9661990955585713, 1),
        (0, 0),
        (1e-12, 1),
        (0.917246389039776, 0),
        (1.0089710279437536, 2),
        (sys.float_info.max, 0),
    ]
    empty = values(tf.summary.histogram("h", np.zeros(0)))[0].histo
    assert (empty.min, list(empty.bucket)) == (sys.float_info.max, [0])


@pytest.mark.parametrize(
    ("pixels", "shown"),
    [
        ([0, 1, 2, 3], [0, 85, 170, 255]),
        ([-1, 0, 1, 2], [64, 128, 191, 255]),
        ([np.nan, 1e-7, 0, 0], [255, 0, 0, 0]),
        ([np.inf, -0.3, 0.1, 0.2], [255, 1, 170, 212]),
    ],
)
def test_image_scaling(pixels, shown):
    (value,) = values(tf.summary.image("i", np.float32(pixels).reshape(1, 1, 4, 1)))
    assert value.tag == "i/image/0"
    assert np.ravel(Image.open(io.BytesIO(value.image.encoded_image_string))).tolist() == shown


def test_audio():
    (value,) = values(tf.summary.audio("a", [[0.5, -2, 0.3]] * 2, 8000, max_outputs=1))
    assert (value.tag, value.audio.length_frames) == ("a/audio", 3)
    with wave.open(io.BytesIO(value.audio.encoded_audio_string)) as sound:
        assert (sound.getframerate(), sound.readframes(3)) == (8000, b"\0@\0\x80f&")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tf.summary.scalar("x", [1.0]), r"not the same shape: \[\] != \[1\] \(tag 'x'\)"),
        (lambda: tf.summary.histogram("h", [np.nan]), "Nan in summary histogram for: h"),
        (lambda: tf.summary.histogram("h", [np.inf]), "Infinity in summary histogram"),
        (lambda: tf.summary.image("i", np.zeros((2, 1, 1, 2))), "last dim 1, 3, or 4"),
        (lambda: tf.summary.merge([tf.summary.scalar("m", 1)] * 2), "Duplicate tag m"),
        (lambda: tf.summary.merge([b"zz"]), "Could not parse"),
    ],
)
def test_errors_come_at_run_time(build, message):
    summary = build()
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        values(summary)


def test_file_writer(tmp_path, graph):
    note = tf.Session().run(tf.summary.text("note", tf.constant("hello")))
    with tf.summary.FileWriter(tmp_path, graph) as writer:
        writer.add_summary(note, np.int64(3))
        writer.add_summary(tf.Summary.FromString(note), 4.0)
        writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START))
        writer.add_run_metadata(tf.RunMetadata(), "step")
        with pytest.raises(ValueError, match="already used"):
            writer.add_run_metadata(tf.RunMetadata(), "step")
    with pytest.warns(UserWarning, match="closed"):
        writer.add_summary(note)
    found = events(tmp_path)
    assert [event.WhichOneof("what") for event in found] == [
        *("file_version", "graph_def", "meta_graph_def", "summary", "summary"),
        *("session_log", "tagged_run_metadata"),
    ]
    assert "note" in [node.name for node in tf.GraphDef.FromString(found[1].graph_def).node]
    notes = [(event.step, event.summary.value[0]) for event in found[3:5]]
    plugins = [(step, value.metadata.plugin_data.plugin_name) for step, value in notes]
    assert plugins == [(3, "text"), (4, "")] and notes[1][1].tensor.string_val == [b"hello"]
    writer.reopen()
    writer.add_summary(note, 5)
    assert events(tmp_path)[-1].step == 5


def test_the_cache_keeps_one_writer_a_folder(tmp_path):
    cache = tf.summary.FileWriterCache
    first = cache.get(tmp_path)
    assert cache.get(str(tmp_path)) is first
    cache.clear()
    assert cache.get(tmp_path) is not first
    cache.clear()


def test_projector_config(tmp_path):
    from evergraph.v1.contrib.tensorboard.plugins import projector

    config = projector.ProjectorConfig()
    config.embeddings.add().tensor_name = "words:0"
    projector.visualize_embeddings(tf.summary.FileWriter(tmp_path), config)
    assert 'tensor_name: "words:0"' in (tmp_path / "projector_config.pbtxt").read_text()


def test_the_low_level_events_writer(tmp_path):
    writer = tf.python.pywrap_tensorflow.EventsWriter(bytes(tmp_path / "log"))
    writer.WriteEvent(tf.Event(step=3))
    writer.Close()
    (path,) = tmp_path.glob("log.out.tfevents.*")
    assert [event.step for event in tf.train.summary_iterator(str(path))] == [0, 3]
