import time

import pytest

from evergraph.base import settings
from evergraph.legacy import cache


@pytest.mark.parametrize(
    "read, name, text, message",
    [
        (settings.ADAPT.get, "ADAPT", "2", "is '2', but must be auto, python2, python3 or off"),
        (settings.CUDA_GRAPHS.is_on, "CUDA_GRAPHS", "yes", "must be 0 or 1, not 'yes'"),
        (settings.CLUSTER_TIMEOUT.value, "CLUSTER_TIMEOUT", "nan", "must be from 1 to"),
    ],
)
def test_a_bad_value_is_refused_by_name(monkeypatch, read, name, text, message):
    monkeypatch.setenv(f"EVERGRAPH_{name}", text)
    with pytest.raises(ValueError, match=f"EVERGRAPH_{name} {message}"):
        read()


def test_an_empty_variable_gives_the_default(monkeypatch):
    for name in ("ADAPT", "CLUSTER_GLOO", "CLUSTER_TIMEOUT"):
        monkeypatch.setenv(f"EVERGRAPH_{name}", "")
    assert settings.ADAPT.get() == "auto"
    assert settings.CLUSTER_GLOO.is_on()
    assert settings.CLUSTER_TIMEOUT.value() == 30


def test_one_setting_moves_every_cache(monkeypatch, tmp_path):
    def slow_translation():
        started = time.process_time()
        while time.process_time() - started < 0.03:
            pass

    monkeypatch.setenv("EVERGRAPH_CACHE", str(tmp_path))
    cache.remembered("kind", "main.py", b"", slow_translation)
    assert len(list((tmp_path / "source").iterdir())) == 1
    assert settings.cache_folder("kernels") == tmp_path / "kernels"
