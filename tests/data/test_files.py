import gzip
import sqlite3
from pathlib import Path

import pytest
from pipelines import elements, example

import evergraph.v1 as tf

Dataset, more = tf.data.Dataset, tf.data.experimental
Invalid = tf.errors.InvalidArgumentError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_records(name, records):
    strings = Dataset.from_tensor_slices(records)
    tf.Session().run(more.TFRecordWriter(name).write(strings))


def test_lines():
    Path("a.txt").write_bytes(b"a\nb\r\n\nc")
    Path("b.txt").write_bytes(b"d\ne\n")
    Path("c.gz").write_bytes(gzip.compress(b"x\ny\n"))
    lines = tf.data.TextLineDataset
    assert elements(lines(["a.txt", "no.txt"])) == [b"a", b"b", b"", b"c", tf.errors.NotFoundError]
    assert elements(lines("c.gz", "GZIP").batch(2)) == [[b"x", b"y"]]
    mixed = lines(Dataset.list_files("*.txt", shuffle=False), num_parallel_reads=2)
    assert elements(mixed) == [b"a", b"d", b"b", b"e", b"", b"c"]
    with pytest.raises(Invalid, match="No files matched pattern"):
        elements(Dataset.list_files("*.none"))


def test_a_damaged_record_file_ends_with_an_error():
    write_records("good", [b"a", b"b"])
    Path("bad").write_bytes(Path("good").read_bytes()[:-3])
    found = elements(tf.data.TFRecordDataset(["bad", "good"]))
    assert found == [b"a", tf.errors.DataLossError, b"a", b"b"]


def test_fixed_length_records():
    Path("f").write_bytes(b"HHaabbF")
    assert elements(tf.data.FixedLengthRecordDataset("f", 2, 2, 1)) == [b"aa", b"bb"]
    assert elements(tf.data.FixedLengthRecordDataset("f", 2)) == [Invalid]


def test_csv():
    Path("c").write_text('i,f,s\n1,2.5,"a,b"\n,3,"x""\ny"\nq,1,z\n4,5\n5,,z\n6,7,')
    rows = more.CsvDataset("c", [[9], tf.float32, ["-"]], header=True)
    assert elements(rows) == [(1, 2.5, b"a,b"), (9, 3, b'x"\ny'), *[Invalid] * 3, (6, 7, b"-")]


def test_csv_columns_are_inferred():
    Path("c").write_text("a,b,c,d\n1,2.5,x,3000000000\n2,3,y,\n")
    batches = more.make_csv_dataset("c", 2, label_name="a", num_epochs=1, shuffle=False)
    assert batches.output_types == ({"b": tf.float32, "c": tf.string, "d": tf.int64}, tf.int32)
    assert elements(batches) == [({"b": [2.5, 3], "c": [b"x", b"y"], "d": [3 * 10**9, 0]}, [1, 2])]


def test_batched_features():
    write_records("r", [example(x=[n, n], y=[n / 2]) for n in range(3)])
    features = {"x": tf.FixedLenFeature([2], tf.int64), "y": tf.FixedLenFeature([], tf.float32)}
    batches = more.make_batched_features_dataset(
        "r", 2, features, label_key="y", num_epochs=1, shuffle=False
    )
    assert elements(batches) == [({"x": [[0, 0], [1, 1]]}, [0, 0.5]), ({"x": [[2, 2]]}, [1])]


def test_sql():
    connection = sqlite3.connect("db")
    connection.executescript("create table t(a, b); insert into t values (1, 'x');")
    connection.close()
    assert elements(more.SqlDataset("sqlite", "db", "select * from t", (tf.int32, tf.string))) == [
        (1, b"x")
    ]


def test_a_cache_file_is_used_only_once_it_is_whole():
    def rows(count):
        return Dataset.range(count).map(lambda n: (n, tf.SparseTensor([[n]], ["s"], [9])))

    assert len(elements(rows(5).cache("kept").take(2))) == 2
    whole = elements(rows(3).cache("kept"))
    assert len(whole) == 3
    assert elements(rows(5).cache("kept")) == whole
