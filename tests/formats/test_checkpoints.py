import errno
import io
import itertools
import os
import shutil
import struct

import cramjam
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from hypothesis.extra import numpy as arrays

from evergraph.base import dtypes, errors
from evergraph.formats import coding, files, protos, tensors
from evergraph.formats.bundle_writer import merge_bundles, write_bundle
from evergraph.formats.checkpoint_base import ToSave
from evergraph.formats.checkpoint_v1 import write_v1
from evergraph.formats.checkpoints import checkpoint_exists, open_checkpoint, remove_checkpoint
from evergraph.formats.recognise import TABLE_MAGIC
from evergraph.formats.slices import Slice
from evergraph.formats.table import Table, write_table

quick = settings(
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
both_versions = pytest.mark.parametrize("write", [write_bundle, write_v1])


def item(name, value, spec=""):
    value = np.asarray(value)
    return ToSave(name, value, dtypes.as_dtype(value.dtype), spec)


@st.composite
def typed_arrays(draw):
    dtype = draw(st.sampled_from([each for each in dtypes.ALL if each.is_numpy_compatible]))
    shape = draw(arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
    if dtype is dtypes.string:
        count = int(np.prod(shape))
        strings = draw(st.lists(st.binary(max_size=200), min_size=count, max_size=count))
        return tensors.string_array(strings).reshape(shape), dtype
    array = draw(arrays.arrays(dtype.as_numpy_dtype, shape))
    return tensors.from_stored(tensors.to_stored(array, dtype), dtype), dtype


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(found, expected)


@quick
@given(typed_arrays())
def test_tensor_protos_round_trip(typed):
    assert_same(tensors.from_proto(tensors.to_proto(*typed)), typed[0])


def test_a_protos_last_value_repeats_and_its_shape_is_bounded():
    proto = protos.TensorProto(dtype=1, tensor_shape=tensors.shape_to_proto([4]), float_val=[1, 2])
    assert tensors.from_proto(proto).tolist() == [1, 2, 2, 2]
    proto.tensor_shape.dim[0].size = 1 << 36
    with pytest.raises(ValueError, match="limit"):
        tensors.from_proto(proto)


def test_bfloat16_rounds_to_nearest_even():
    values = np.float32([1 + 2**-8, 1 + 3 * 2**-8, 1.01])
    assert tensors.to_stored(values, dtypes.bfloat16).tolist() == [0x3F80, 0x3F82, 0x3F81]


@quick
@given(st.dictionaries(st.binary(max_size=6), st.binary(max_size=20), max_size=60), st.booleans())
def test_tables_round_trip(entries, many_blocks):
    entries = {key: value * (9000 if many_blocks else 1) for key, value in entries.items()}
    file = io.BytesIO()
    write_table(file, sorted(entries.items()))
    table = Table(file)
    assert list(table.items()) == sorted(entries.items())
    assert all(table.get(key) == value for key, value in entries.items())
    assert table.get(b"never there") is None


def table_with_block(block, kind):
    def framed(data, kind=b"\0"):
        return data + kind + struct.pack("<I", coding.masked_crc(data + kind))

    restarts = struct.pack("<2I", 0, 1)
    handle = coding.varint(0) + coding.varint(len(block))
    index = bytes([0, 1, len(handle)]) + b"z" + handle + restarts
    footer = (coding.varint(len(block) + 5) + coding.varint(len(index))) * 2
    return Table(
        io.BytesIO(framed(block, kind) + framed(index) + footer.ljust(40, b"\0") + TABLE_MAGIC)
    )


def test_snappy_blocks_are_read_unless_their_size_lies():
    block = bytes([0, 1, 60]) + b"k" + b"v" * 60 + struct.pack("<2I", 0, 1)
    packed = bytes(cramjam.snappy.compress_raw(block))
    assert table_with_block(packed, b"\1").get(b"k") == b"v" * 60
    with pytest.raises(ValueError, match="impossible size"):
        table_with_block(coding.varint(1 << 30) + packed[1:], b"\1").get(b"k")


def test_slice_keys_are_tensorflows():
    key = Slice(((0, -1), (100, 10000))).key(b"a\0\xff")
    assert key.hex(" ") == "00 61 00 ff ff 00 00 01 01 02 80 7f c0 64 e0 27 10"
    assert Slice(()).key(b"a") == b"\0a\0\1\0"


@both_versions
@quick
@given(st.dictionaries(st.text("ab/é", min_size=1), typed_arrays(), max_size=4))
def test_checkpoints_round_trip(tmp_path, write, named):
    prefix = str(tmp_path / "model")
    write(prefix, [ToSave(name, *typed) for name, typed in named.items()])
    reader = open_checkpoint(prefix)
    assert reader.get_variable_to_dtype_map() == {name: t[1] for name, t in named.items()}
    for name, (array, _) in named.items():
        assert_same(reader.read(name), array)


def test_large_tensors_in_any_layout(tmp_path):
    array = np.arange(700_000, dtype=np.float32).reshape(700, 1000)
    views = {
        "t": array.T,
        "step": array[::2, ::3],
        "spread": np.broadcast_to(array[0], (300, 1000)),
    }
    write_bundle(str(tmp_path / "m"), [item(name, view) for name, view in views.items()])
    for name, view in views.items():
        assert_same(open_checkpoint(tmp_path / "m").read(name), view)
        assert open_checkpoint(tmp_path / "m").check(name, contents=True) == view.shape


cuts = st.sets(st.integers(1, 5)).map(
    lambda inner: list(itertools.pairwise(sorted({0, 6} | inner)))
)


@both_versions
@quick
@given(cuts, cuts, cuts, cuts)
def test_slices_are_read_across_other_cuts(tmp_path, write, rows, columns, new_rows, new_columns):
    def parts(rows, columns):
        for (a, b), (c, d) in itertools.product(rows, columns):
            yield whole[a:b, c:d], f"6 6 {a},{b - a}:" + ("-" if d - c == 6 else f"{c},{d - c}")

    whole = np.arange(36).reshape(6, 6)
    write(str(tmp_path / "m"), [item("w", *part) for part in parts(rows, columns)])
    reader = open_checkpoint(tmp_path / "m")
    assert reader.get_variable_to_shape_map() == {"w": [6, 6]}
    for value, spec in [(whole, ""), *parts(new_rows, new_columns)]:
        assert_same(reader.read("w", spec), value)


@pytest.mark.parametrize(("second", "why"), [("5 3,2", "gap"), ("5 1,2", "overlap")])
def test_slices_must_tile_the_tensor(tmp_path, second, why):
    write_bundle(str(tmp_path / "m"), [item("w", [1, 2], "5 0,2"), item("w", [3, 4], second)])
    with pytest.raises(errors.InvalidArgumentError, match=why):
        open_checkpoint(tmp_path / "m").read("w")


def test_merging_pools_slices_and_removes_the_parts(tmp_path):
    parts = [str(tmp_path / "temp" / name) for name in "ab"]
    write_bundle(parts[0], [item("w", [1, 2], "3 0,2"), item("x", 1.5)])
    write_bundle(parts[1], [item("w", [3], "3 2,1")])
    merge_bundles(parts, str(tmp_path / "m"))
    names = ["m.data-00000-of-00002", "m.data-00001-of-00002", "m.index"]
    assert sorted(os.listdir(tmp_path)) == names
    reader = open_checkpoint(tmp_path / "m")
    assert reader.get_tensor("w").tolist() == [1, 2, 3] and reader.get_tensor("x") == 1.5
    remove_checkpoint(tmp_path / "m")
    assert os.listdir(tmp_path) == [] and not checkpoint_exists(tmp_path / "m")


def save_generation(folder, generation, shards):
    prefix = str(folder / "m")
    items = [item(f"v{shard}", [generation] * generation) for shard in range(2)]
    if shards == 1:
        write_bundle(prefix, items)
    else:
        for each in items:
            write_bundle(str(folder / "temp" / each.name), [each])
        merge_bundles([str(folder / "temp" / each.name) for each in items], prefix)


def generation_in(folder):
    with open_checkpoint(folder / "m") as reader:
        (generation,) = {*reader.read("v0"), *reader.read("v1")}
    return generation


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize(("old_shards", "new_shards"), [(1, 1), (2, 2), (1, 2), (2, 1)])
def test_overwriting_is_whole_at_every_step(
    tmp_path, monkeypatch, old_shards, new_shards, has_links
):
    save_generation(tmp_path, 1, old_shards)
    seen = []

    def watched(function):
        def call(*arguments):
            function(*arguments)
            seen.append(generation_in(tmp_path))

        return call

    def no_link(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "link", watched(os.link) if has_links else no_link)
    for name in "replace", "remove":
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    save_generation(tmp_path, 2, new_shards)
    assert seen == sorted(seen) and set(seen) == {1, 2}
    assert len(os.listdir(tmp_path)) == new_shards + 1


@pytest.mark.parametrize("failing_sync", range(7))
def test_a_full_disk_leaves_a_whole_checkpoint_and_no_litter(tmp_path, monkeypatch, failing_sync):
    save_generation(tmp_path, 1, 1)
    calls = itertools.count()

    def fsync(descriptor):
        if next(calls) >= failing_sync:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(errors.ResourceExhaustedError, match="No space left"):
        save_generation(tmp_path, 2, 1)
    assert generation_in(tmp_path) in (1, 2)
    assert len(os.listdir(tmp_path)) == 2


def test_what_a_dead_process_staged_is_swept(tmp_path):
    live = files.staged_name(str(tmp_path / "m"))
    dead = os.path.join(tmp_path, os.path.basename(live).replace(f"-{os.getpid()}-", "-999999999-"))
    for path in live, dead:
        open(path, "w").close()
    save_generation(tmp_path, 1, 1)
    assert os.path.exists(live) and not os.path.exists(dead)


def test_an_open_reader_outlives_the_next_save(tmp_path):
    save_generation(tmp_path, 1, 1)
    reader = open_checkpoint(tmp_path / "m")
    save_generation(tmp_path, 2, 1)
    assert reader.read("v0").tolist() == [1]


@pytest.fixture
def saved(tmp_path):
    words = tensors.string_array([b"one", b""])
    items = [item("conv/weights", np.float32([1, 2])), item("bias", 3), item("words", words)]
    write_bundle(str(tmp_path / "m"), items)
    return tmp_path


@pytest.mark.parametrize("name", ["m.index", "m.data-00000-of-00001"])
def test_no_damage_gives_a_wrong_value(saved, name):
    def contents():
        reader = open_checkpoint(saved / "m")
        return {key: reader.read(key).tolist() for key in reader.tensors}

    expected, sound = contents(), (saved / name).read_bytes()
    for at in range(len(sound)):
        for damaged in sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]:
            (saved / name).write_bytes(damaged)
            try:
                assert contents() == expected
            except (errors.DataLossError, errors.OutOfRangeError) as error:
                assert str(saved / name) in error.message


@pytest.mark.parametrize(
    ("field", "value", "error"),
    [
        ("size", 1 << 39, errors.DataLossError),
        ("offset", 1 << 62, errors.OutOfRangeError),
        ("offset", -1, errors.DataLossError),
        ("shard_id", 5, errors.DataLossError),
        ("dtype", 77, errors.DataLossError),
    ],
)
def test_an_entry_that_lies_is_refused(saved, field, value, error):
    with open(saved / "m.index", "rb") as file:
        entries = dict(Table(file).items())
    entry = protos.BundleEntryProto.FromString(entries[b"bias"])
    setattr(entry, field, value)
    with open(saved / "m.index", "wb") as file:
        write_table(file, (entries | {b"bias": entry.SerializeToString()}).items())
    with pytest.raises(error):
        open_checkpoint(saved / "m").read("bias")


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ("m.index", errors.NotFoundError, "give the prefix, '.*/m'"),
        ("m.meta", errors.DataLossError, "give the prefix, '.*/m'"),
        ("m.data-00000-of-00001", errors.DataLossError, "give the prefix, '.*/m'"),
        ("", errors.DataLossError, "It is a folder.*are: m"),
        ("n", errors.NotFoundError, "Failed to find any matching files.*are: m"),
        ("no/m", errors.InvalidArgumentError, "There is no folder"),
    ],
)
def test_a_wrong_path_is_recognised(saved, given, error, message):
    shutil.copy(__file__, saved / "m.meta")
    with pytest.raises(error, match=message):
        open_checkpoint(saved / given)


@pytest.mark.parametrize("name", ["m.index", "m.data-00000-of-00001"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("\n<html>", "HTML"),
        ("", "empty"),
    ],
)
def test_a_failed_download_is_recognised(saved, name, text, message):
    (saved / name).write_text(text)
    with pytest.raises(errors.OpError, match=message):
        open_checkpoint(saved / "m").read("conv/weights")


def test_a_missing_name_lists_the_nearest_first(saved):
    with pytest.raises(errors.NotFoundError, match=r"nearest first:\n  conv/weights \[2\]"):
        open_checkpoint(saved / "m").get_tensor("model/conv/kernel")


def test_a_pipe_is_refused_rather_than_waited_for(tmp_path):
    os.mkfifo(tmp_path / "m.index")
    with pytest.raises(errors.FailedPreconditionError, match="Not a regular file"):
        open_checkpoint(tmp_path / "m")
