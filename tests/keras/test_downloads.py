import hashlib
import io
import os
import pickle
import tarfile

import numpy as np
import pytest

import evergraph.v1 as tf


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "home"))
    (tmp_path / "home/datasets").mkdir(parents=True)
    return tmp_path / "home/datasets"


@pytest.mark.parametrize("algorithm", ["md5", "sha256"])
def test_a_download_is_kept_only_if_it_has_its_hash(tmp_path, cache, algorithm):
    (source := tmp_path / "source").write_bytes(b"changed")
    expected = hashlib.new(algorithm, b"original").hexdigest()
    with pytest.raises(ValueError, match=f"{algorithm} hash .* not {expected}"):
        tf.keras.utils.get_file("data", source.as_uri(), file_hash=expected)
    assert not os.listdir(cache)
    source.write_bytes(b"original")
    tf.keras.utils.get_file("data", source.as_uri(), file_hash=expected)
    assert (cache / "data").read_bytes() == b"original"


def archive(path, *extra):
    with tarfile.open(path, "w:gz") as tar:
        for name, kind, target in [("set/a", tarfile.REGTYPE, ""), *extra]:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            tar.addfile(member, io.BytesIO())
    return path.as_uri()


@pytest.mark.parametrize("has_filter", [True, False])
@pytest.mark.parametrize(
    "member",
    [
        ("../out", tarfile.REGTYPE, ""),
        ("set/up", tarfile.SYMTYPE, "../.."),
        ("set/same", tarfile.LNKTYPE, "../../source"),
        ("set/pipe", tarfile.FIFOTYPE, ""),
    ],
)
def test_an_archive_stays_in_its_folder(tmp_path, cache, monkeypatch, member, has_filter):
    if not has_filter:
        monkeypatch.delattr(tarfile, "data_filter", raising=False)
    with pytest.raises(ValueError, match="not a file in"):
        tf.keras.utils.get_file("set", archive(tmp_path / "source", member), untar=True)
    assert os.listdir(cache) == ["set.tar.gz"] and os.listdir(cache.parent) == ["datasets"]
    os.remove(cache / "set.tar.gz")
    sound = archive(tmp_path / "source", ("set/b", tarfile.SYMTYPE, "a"))
    assert sorted(os.listdir(tf.keras.utils.get_file("set", sound, untar=True))) == ["a", "b"]


class Prints:
    def __reduce__(self):
        return print, ("ran",)


def test_an_array_of_lists_loads_but_cannot_run_code(cache):
    texts, labels = np.array([[4, 5], [np.int64(6)]], object), np.array([0, 1])
    np.savez(cache / "reuters.npz", x=texts, y=labels)
    (x, y), _ = tf.keras.datasets.reuters.load_data(num_words=99, test_split=0)
    assert dict(zip(y.tolist(), x)) == {0: [1, 7, 8], 1: [1, 9]}
    np.savez(cache / "reuters.npz", x=np.array([Prints()]), y=labels)
    with pytest.raises(pickle.UnpicklingError, match="builtins.print"):
        tf.keras.datasets.reuters.load_data()


@pytest.mark.parametrize("protocol", [2, 5])
def test_cifar_loads_but_cannot_run_code(cache, protocol):
    (folder := cache / "cifar-100-python").mkdir()
    batch = {b"data": np.full((2, 3072), 200, np.uint8), b"fine_labels": [3, 4]}
    for part in ("train", "test"):
        (folder / part).write_bytes(pickle.dumps(batch, protocol))
    (x, y), _ = tf.keras.datasets.cifar100.load_data()
    assert x.shape == (2, 32, 32, 3) and (x == 200).all() and y.tolist() == [[3], [4]]
    (folder / "test").write_bytes(pickle.dumps(Prints(), protocol))
    with pytest.raises(pickle.UnpicklingError, match="print"):
        tf.keras.datasets.cifar100.load_data()
