"""Each expression builds and computes on Evergraph what it did on TensorFlow."""

import functools
import json

import pytest

import evergraph.v1 as tf
from digests.recording import digest, expressions, families, recorded_path


@functools.cache
def recorded(family):
    return json.loads(recorded_path(family).read_text())


def near(value):
    return value if isinstance(value, str) else pytest.approx(value, 2e-3, 1e-3)


def knows_as_much(mine, theirs):
    """Programs read static shapes, so each size that TensorFlow knew must be known."""
    if theirs is None or mine is None:
        return theirs is None
    return len(mine) == len(theirs) and all(b in (a, None) for a, b in zip(mine, theirs))


@pytest.mark.parametrize(
    ("family", "expression"), [(f, each) for f in families() for each in expressions(f)]
)
def test_matches_tensorflow(family, expression):
    found, expected = digest(tf, expression), recorded(family)[expression]
    for key in ("variables", "shapes", "sizes"):
        assert found.get(key) == expected.get(key), key
    for key in ("starts", "values", "gradients", "after"):
        assert found.get(key, []) == list(map(near, expected.get(key, []))), key
    for index, theirs in enumerate(expected.get("known", [])):
        assert knows_as_much(found["known"][index], theirs), (found["known"], expected["known"])
