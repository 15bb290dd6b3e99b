import importlib
import pickle

import pytest

from evergraph.base import moved


@pytest.mark.parametrize("old", moved._MOVED)
def test_an_old_module_name_gives_the_module_itself(old):
    module = importlib.import_module(f"evergraph.{old}")
    assert module is importlib.import_module(f"evergraph.{moved._MOVED[old]}")


def test_a_pickle_finds_its_class_inside_a_moved_package():
    from evergraph.keras.callbacks import History

    assert pickle.loads(b"cevergraph.nn.keras.callbacks\nHistory\n.") is History
