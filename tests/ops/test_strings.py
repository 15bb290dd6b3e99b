"""Expected values were recorded from TensorFlow 1.15."""

import pytest
from checks import run
from pipelines import plain

import evergraph.v1 as tf
from evergraph.ops.strings import editing

GRID = [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (
            lambda: tf.string_split(["a,b", ",c"], ",", skip_empty=False),
            ([[0, 0], [0, 1], [1, 0], [1, 1]], [b"a", b"b", b"", b"c"], [2, 2]),
        ),
        (lambda: tf.string_split(["ab", ""], ""), ([[0, 0], [0, 1]], [b"a", b"b"], [2, 2])),
        (lambda: tf.strings.split(["a,b,c"], ",", 1), ([[0, 0], [0, 1]], [b"a", b"b,c"], [1, 2])),
        (lambda: tf.strings.to_number(["1e2", "-inf"]), [100, -float("inf")]),
        (lambda: tf.strings.length(["é"], unit="UTF8_CHAR"), [1]),
        (lambda: tf.strings.substr("hello", [1, -2], [2, 5]), [b"el", b"lo"]),
        (lambda: tf.strings.regex_full_match(["a1", "b"], r"[a-z]\d"), [True, False]),
        (lambda: tf.strings.regex_replace("a.b", r"(\w)\.(\w)", r"\2\1"), b"ba"),
        (lambda: tf.strings.format("{}!", tf.range(9)), b"[0 1 2 ... 6 7 8]!"),
        (lambda: tf.strings.reduce_join(GRID, separator="-"), b"a-b-c-d"),
        (lambda: tf.strings.unicode_decode("é!", "UTF-8"), [233, 33]),
        (lambda: tf.as_string([1.5, 1e-7], 2, scientific=True), [b"1.50e+00", b"1.00e-07"]),
        (lambda: tf.strings.to_number([["-7", " 2 "]], tf.int32), [[-7, 2]]),
        (lambda: tf.split(tf.reshape(GRID, [1, -1]), 2, 1), [[[b"a", b"b"]], [[b"c", b"d"]]]),
        (lambda: tf.encode_base64("a?>"), b"YT8-"),
        (lambda: tf.constant(GRID)[::-1, 0], [b"c", b"a"]),
        (lambda: tf.stack([tf.constant(GRID)[1, 1]]), [b"d"]),
        (lambda: tf.stack(tf.unstack(GRID), 1), [[b"a", b"c"], [b"b", b"d"]]),
    ],
)
def test_values(build, expected):
    assert plain(run(build())) == expected


@pytest.mark.parametrize("text", ["0x10", "1_0", "2147483648", "9" * 19, "9" * 30, "1.0"])
def test_a_bad_number_is_named(text):
    with pytest.raises(tf.errors.InvalidArgumentError, match=text):
        run(tf.strings.to_number(["1", text], tf.int32))


@pytest.mark.parametrize(
    "build",
    [
        lambda: tf.reduce_join(["a"], 0, keep_dims=False, keepdims=True),
        lambda: tf.string_split(["a b"], " ", delimiter=","),
        lambda: tf.string_to_number("1", input="2"),
        lambda: tf.string_to_hash_bucket("1", 5, input="2"),
    ],
)
def test_an_argument_is_refused_under_both_of_its_names(build):
    with pytest.raises(ValueError, match="Cannot specify both"):
        build()


@pytest.mark.parametrize(
    "pattern", ["[^a-z0-9]+", r"\s+", r"\W", "<br />|b", r"[,!.?\]-]", r"a\.+|\d", r"[\w']", "a+b"]
)
@pytest.mark.parametrize("everywhere", [True, False])
def test_a_simple_pattern_replaces_as_any_other_does(pattern, everywhere, session):
    assert editing._SIMPLE.fullmatch(pattern.encode())
    texts = ["", "aab a..1<br />\t\n-]", "tab\v and é, it's", "B!"]
    simple, grouped = (
        tf.regex_replace(texts, each, "_", everywhere) for each in (pattern, f"(?:{pattern})")
    )
    assert session.run(simple).tolist() == session.run(grouped).tolist()


@pytest.mark.parametrize("pattern", [r"([.,!])", r"(\w)(\w+)|(-)", r"a(a)b|(B)!"])
@pytest.mark.parametrize("rewrite", [r" \1 ", r"\0\\1\10", r"\n"])
def test_simple_groups_are_replaced_and_matched_as_any_others_are(pattern, rewrite, session):
    assert editing._in_pythons_engine(pattern.encode())
    texts = ["", "aab", "!", "aab a..1 -]", "tab\v and é, it's", "B!"]
    simple, other = (
        session.run([tf.regex_replace(texts, x, rewrite), tf.strings.regex_full_match(texts, x)])
        for x in (pattern, f"(?:{pattern})")
    )
    assert [each.tolist() for each in simple] == [each.tolist() for each in other]
