"""Keras programs give what they gave on TensorFlow 1.15."""

import json
from pathlib import Path

import keras_programs
import pytest

import evergraph.v1 as tf

RECORDED = json.loads((Path(__file__).parent / "recorded" / "keras.json").read_text())


@pytest.fixture
def graph():
    """Keras clears the default graph, which it cannot do inside another."""
    yield
    tf.reset_default_graph()


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: x for key, each in items for at, x in leaves(each, f"{path}/{key}").items()}


@pytest.mark.parametrize("name", keras_programs.PROGRAMS)
def test_program(name):
    found = leaves(keras_programs.result(tf, name))
    assert found == {
        at: value if isinstance(value, str) else pytest.approx(value, rel=2e-4, abs=2e-5)
        for at, value in leaves(RECORDED[name]).items()
    }
