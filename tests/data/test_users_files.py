"""Vocabularies and CSV files as people save them."""

import gzip

import pytest

import evergraph.v1 as tf

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


def drained(session, dataset):
    """Each element as a list, or its error's message."""
    element, found = dataset.make_one_shot_iterator().get_next(), []
    while True:
        try:
            found.append(session.run(element))
        except tf.errors.OutOfRangeError:
            return found
        except tf.errors.OpError as error:
            found.append(error.message)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_vocabulary_reads_alike_however_it_was_saved(tmp_path, session, encoding, end):
    path = tmp_path / "words.txt"
    path.write_bytes(f"the{end}上{end}café{end}".encode(encoding))  # 上 holds the byte of "\n".
    column = tf.feature_column.categorical_column_with_vocabulary_file("word", str(path))
    table = tf.contrib.lookup.index_table_from_file(str(path))
    session.run(tf.tables_initializer())
    assert column.vocabulary_size == 3
    assert session.run(table.lookup(tf.constant(["café", "the", "上", "x"]))).tolist() == [
        2,
        0,
        1,
        -1,
    ]


@pytest.mark.parametrize(
    "data, message",
    [("the\ncat\n".encode("utf-16-le"), "as UTF-8"), ("the\n".encode("utf-16")[:-1], "utf-16")],
)
def test_a_vocabulary_that_cannot_be_read_says_why(tmp_path, session, data, message):
    (tmp_path / "words.txt").write_bytes(data)
    tf.contrib.lookup.index_table_from_file(str(tmp_path / "words.txt"))
    with pytest.raises(tf.errors.OpError, match=message):
        session.run(tf.tables_initializer())


@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_table_reads_alike_in_any_marked_encoding(tmp_path, session, encoding, compression):
    data, path = '"name",n\r\n"é,\r\n",1\r\n'.encode(encoding), str(tmp_path / "t.csv")
    (tmp_path / "t.csv").write_bytes(gzip.compress(data) if compression else data)
    rows = tf.data.experimental.make_csv_dataset(
        path, 1, num_epochs=1, compression_type=compression
    )
    assert drained(session, rows) == [{"name": ["é,\r\n".encode()], "n": [1]}]
    assert drained(session, tf.data.TextLineDataset(path, compression))[0] == b'"name",n'


# What TensorFlow 1.15 gave; a number stands for an error about that line.
@pytest.mark.parametrize(
    "text, expected",
    [
        (b'5" disk,1\nnut,2\n7" disk,3\npin,4', [1, (b"nut", b"2"), 3, (b"pin", b"4")]),
        (b'a,b"\n"c\n",d\n', [1, (b"c\n", b"d")]),
        (b'a"a,"b\nb"\nc,d\n', [1, (b"c", b"d")]),
        (b'a,b\n"x"y,1\nc,d\n"e",f\ng,h\n', [(b"a", b"b"), 2, (b"g", b"h")]),
        (b'a,b\n"open,1\nc,d\n', [(b"a", b"b"), 2]),
        (b'"a""",""\r"""",x', [(b'a"', b"-"), (b'"', b"x")]),
    ],
)
def test_a_stray_quote_spoils_no_more_than_it_did(tmp_path, session, text, expected):
    path = tmp_path / "t.csv"
    path.write_bytes(text)
    found = drained(session, tf.data.experimental.CsvDataset(str(path), [["-"], ["-"]]))
    for row, wanted in zip(found, expected, strict=True):
        assert f"(line {wanted} of {path})" in row if isinstance(wanted, int) else row == wanted
