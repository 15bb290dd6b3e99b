"""Each probe does on Evergraph what it did on each release of TensorFlow."""

import functools
import json

import pytest

import evergraph.v1 as tf
from evergraph.base import releases
from sequences.probes import PROBES
from sequences.probing import digest
from sequences.record import recorded_path


@functools.cache
def recorded(release):
    return json.loads(recorded_path(release).read_text())


def distinct_cases():
    """Leaves out a release that named its variables as the next one did."""
    for name, (span, _) in PROBES.items():
        for release, following in zip(span, (*span[1:], None)):
            names = recorded(release)[name]["variables"]
            if not following or names != recorded(following)[name]["variables"]:
                yield name, release


def near(value):
    return value if isinstance(value, str) else pytest.approx(value, rel=2e-3, abs=2e-4)


def sizes(text):
    return text.strip("(,)").split(",")


@pytest.mark.parametrize(("name", "release"), list(distinct_cases()))
def test_matches_tensorflow(name, release):
    releases.pin(release)
    found, expected = digest(tf, PROBES[name][1]), recorded(release)[name]
    assert found["variables"] == expected["variables"]
    assert found["shapes"] == expected["shapes"]
    for key in ("values", "gradients"):
        assert found[key] == [near(each) for each in expected[key]], key
    # Programs read static shapes, so each size that TensorFlow knew must be known.
    for mine, theirs in zip(found["known"], expected["known"]):
        if theirs != "<unknown>":
            assert len(sizes(mine)) == len(sizes(theirs)) and mine != "<unknown>", (mine, theirs)
            assert all(b in (a, "?") for a, b in zip(sizes(mine), sizes(theirs))), (mine, theirs)
