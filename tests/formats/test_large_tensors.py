"""The paths that only large checkpoints take, with their thresholds lowered."""

import errno
import os

import numpy as np
import pytest

import evergraph.v1 as tf
from evergraph.formats import streaming
from evergraph.saving import restore_checks


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(streaming, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(restore_checks, "LARGE_BYTES", 0)


def failing(code):
    def write(*args):
        raise OSError(code, os.strerror(code))

    return write


@pytest.mark.parametrize("size", [0, 5, 4096, 50_000])
@pytest.mark.parametrize("direct_write", [os.pwrite, failing(errno.EINVAL), lambda *args: 0])
def test_a_streamed_file_holds_every_byte(tmp_path, monkeypatch, size, direct_write):
    monkeypatch.setattr(os, "pwrite", direct_write)
    data = np.random.RandomState(0).bytes(size)
    with streaming.StreamedFile(str(tmp_path / "file")) as file:
        for piece in (data[:3], data[3:9000], data[9000:]):
            file.write(piece)
    assert (tmp_path / "file").read_bytes() == data


def test_a_full_disk_in_a_writing_thread_keeps_the_old_checkpoint(tmp_path, monkeypatch):
    v, session = tf.Variable(tf.ones([2048])), tf.Session()
    session.run(v.initializer)
    saver = tf.train.Saver()
    prefix = saver.save(session, str(tmp_path / "model"))
    session.run(v.assign(v * 2))
    monkeypatch.setattr(streaming.StreamedFile, "_write_block", failing(errno.ENOSPC))
    with pytest.raises(tf.errors.ResourceExhaustedError):
        saver.save(session, prefix)
    assert tf.train.load_variable(prefix, "Variable").tolist() == [1] * 2048


@pytest.mark.parametrize("parts", [None, 3])
def test_a_large_tensor_is_restored_in_place_or_not_at_all(tmp_path, parts):
    values = np.arange(12, dtype=np.float32).reshape(6, 2)
    session = tf.Session()
    session.run(tf.Variable(values, name="saved").initializer)
    prefix = tf.train.Saver().save(session, str(tmp_path / "model"))
    v = tf.get_variable("v", [6, 2], partitioner=parts and tf.fixed_size_partitioner(parts))
    saver = tf.train.Saver({"saved": v}, restore_sequentially=True)
    doubling = [each.assign(each * 2) for each in (v if parts else [v])]
    for _ in range(2):
        saver.restore(session, prefix)
        session.run(doubling)
    data = tmp_path / "model.data-00000-of-00001"
    data.write_bytes(data.read_bytes()[:-1] + b"\0")
    with pytest.raises(tf.errors.DataLossError):
        saver.restore(session, prefix)
    assert session.run(tf.convert_to_tensor(v)).tolist() == (values * 2).tolist()


def test_tensors_that_share_a_read_with_strings_are_restored_too(tmp_path):
    variables = [tf.Variable([1.5]), tf.Variable([True]), tf.Variable("word")]
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    prefix = tf.train.Saver().save(session, str(tmp_path / "model"))
    for count in (2, 3):
        fresh = tf.Session()
        tf.train.Saver(variables[:count]).restore(fresh, prefix)
        assert fresh.run(variables[:count]) == [1.5, True, b"word"][:count]


@pytest.mark.parametrize("working_reads", [0, 3, 1000])
def test_direct_reads_give_way_to_ordinary_ones(tmp_path, monkeypatch, working_reads):
    values, session = np.arange(9001, dtype=np.int32), tf.Session()
    variables = [tf.Variable(True, name="a"), tf.Variable(values, name="b")]
    session.run(tf.variables_initializer(variables))
    prefix = tf.train.Saver().save(session, str(tmp_path / "model"))
    reads = iter([os.preadv] * working_reads)
    monkeypatch.setattr(streaming, "_is_cached", lambda *args: False)
    monkeypatch.setattr(
        os, "preadv", lambda *args: next(reads, failing(errno.EINVAL))(*args), False
    )
    assert tf.train.load_variable(prefix, "b").tolist() == values.tolist()
    tf.train.Saver().restore(session, prefix)
    assert session.run(variables[1]).tolist() == values.tolist()
