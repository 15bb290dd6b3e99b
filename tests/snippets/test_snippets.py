"""Each snippet builds and computes on Evergraph what it did on TensorFlow."""

import functools
import json
import lzma

import numpy as np
import pytest

from snippets.recording import FAMILIES, observed, recorded_path, snippets


@functools.cache
def recorded(family):
    return json.loads(lzma.decompress(recorded_path(family).read_bytes()))


def knows_as_much(mine, theirs):
    """Programs read static shapes, so each size that TensorFlow knew must be known."""
    if theirs is None or mine is None:
        return theirs is None
    return len(mine) == len(theirs) and all(b in (a, None) for a, b in zip(mine, theirs))


@pytest.mark.parametrize(("family", "name"), [(f, n) for f in FAMILIES for n in snippets(f)])
def test_matches_tensorflow(family, name):
    found, expected = observed(snippets(family)[name]), recorded(family)[name]
    for key in ("variables", "types", "collections"):
        assert found[key] == expected[key], f"The {key} differ."
    for n, (mine, theirs) in enumerate(zip(found["static shapes"], expected["static shapes"])):
        assert knows_as_much(mine, theirs), f"Output {n} is known to be {mine}, not {theirs}."
    assert found["values"].keys() == expected["values"].keys()
    for what, theirs in expected["values"].items():
        mine = found["values"][what]
        assert np.shape(mine) == np.shape(theirs), f"The shape of {what} differs."
        if np.asarray(theirs).dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs, 2e-3, 2e-4, err_msg=f"In {what}.")
        else:
            np.testing.assert_array_equal(mine, theirs, f"In {what}.")
