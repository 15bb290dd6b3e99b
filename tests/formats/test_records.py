import gzip
import struct
import zlib

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from evergraph.base import errors
from evergraph.formats import coding, protos
from evergraph.formats.events import EventFile, summary_iterator
from evergraph.formats.records import TFRecordOptions, TFRecordWriter, frame, read_records

TWO = frame(b"hello") + frame(b"abc")


def read(tmp_path, data, kind=None):
    (tmp_path / "r").write_bytes(data)
    return list(read_records(tmp_path / "r", kind))


def test_the_checksum_is_masked_crc32c():
    assert coding.crc(b"123456789") == 0xE3069283
    assert coding.masked_crc(b"123456789") == 0xC78AB0E5


@settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.lists(st.binary(max_size=300)), st.sampled_from([None, "GZIP", "ZLIB", 1, 2]))
def test_round_trip(tmp_path, records, kind):
    with TFRecordWriter(tmp_path / "r", kind) as writer:
        for record in records:
            writer.write(record)
    assert list(read_records(tmp_path / "r", TFRecordOptions(kind))) == records


@pytest.mark.parametrize(("kind", "unpack"), [("GZIP", gzip.decompress), ("ZLIB", zlib.decompress)])
def test_compression_wraps_the_whole_file(tmp_path, kind, unpack):
    large = bytes(20 << 20)
    writer = TFRecordWriter(tmp_path / "r", TFRecordOptions(kind, compression_level=1))
    writer.write(large)
    del writer
    assert unpack((tmp_path / "r").read_bytes()) == frame(large)
    assert list(read_records(tmp_path / "r", kind)) == [large]


def test_joined_gzip_files_read_as_one(tmp_path):
    assert read(tmp_path, gzip.compress(TWO) * 2, "GZIP") == [b"hello", b"abc"] * 2


def lying_header(length):
    return struct.pack("<QI", length, coding.masked_crc(struct.pack("<Q", length)))


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (TWO[:-1], None, "truncated record at 21 in .*r"),
        (TWO[:13] + b"x" + TWO[14:], None, "corrupted record at 12"),
        (gzip.compress(TWO), None, "corrupted record at 0.*compression_type='GZIP'"),
        (gzip.compress(TWO), "ZLIB", "incorrect header check.*compression_type='GZIP'"),
        (TWO, "GZIP", "inflate.. failed.*not compressed"),
        (b"<!DOCTYPE html><html>", None, "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", None, "git lfs pull"),
        (lying_header(1 << 60), None, "too large"),
        (lying_header(1 << 30) + b"abc", None, "truncated record at 0"),
    ],
    ids=range(9),
)
def test_damage_is_named(tmp_path, data, kind, message):
    with pytest.raises(errors.DataLossError, match=message):
        read(tmp_path, data, kind)


def test_a_cut_header_ends_the_file_as_in_tensorflow_but_is_reported(tmp_path, capsys):
    assert read(tmp_path, TWO[:25]) == [b"hello"]
    assert "cut short" in capsys.readouterr().err


def test_file_errors_have_tensorflows_classes(tmp_path):
    with pytest.raises(errors.NotFoundError, match="No such file"):
        list(read_records(tmp_path / "absent"))
    with pytest.raises(errors.FailedPreconditionError, match="Is a directory"):
        list(read_records(tmp_path))
    with pytest.raises(errors.UnimplementedError, match="scheme 'gs'"):
        TFRecordWriter("gs://bucket/file")
    with pytest.raises(ValueError, match="Not a valid compression_type"):
        TFRecordOptions("BZIP")
    with TFRecordWriter(tmp_path / "r") as writer:
        pass
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        writer.write(b"late")


def test_event_writers_in_one_folder_lose_nothing(tmp_path):
    writers = [EventFile(str(tmp_path / "log")) for _ in range(2)]
    for step in range(1, 5):
        writers[step % 2].write(protos.Event(step=step))
    events = [event for path in (tmp_path / "log").iterdir() for event in summary_iterator(path)]
    assert events[0].file_version == "brain.Event:2"
    assert sorted(event.step for event in events if event.step) == [1, 2, 3, 4]


def test_a_deleted_event_file_is_made_again(tmp_path):
    writer = EventFile(str(tmp_path))
    next(tmp_path.iterdir()).unlink()
    writer.write(protos.Event(step=7))
    assert [event.step for event in summary_iterator(writer.path)] == [0, 7]
