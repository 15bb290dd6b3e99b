import os

import numpy as np
import pytest

from evergraph.base import dtypes
from evergraph.formats import protos
from evergraph.formats.bundle_writer import write_bundle
from evergraph.formats.checkpoint_base import ToSave
from evergraph.formats.checkpoint_state import (
    get_checkpoint_state,
    latest_checkpoint,
    update_checkpoint_state,
)
from evergraph.formats.proto_files import read_message, write_message


def save(prefix):
    write_bundle(str(prefix), [ToSave("v", np.zeros(1), dtypes.float64)])
    return str(prefix)


@pytest.mark.parametrize(
    "written",
    [
        "model-5",
        "/home/someone/else/model-5",
        "../elsewhere/model-5",
        "gs://bucket/run/model-5",
        r"C:\\Users\\new\\model-5",
        r"C:\Users\new\model-5",
        r"D:\train\2017\model-5",
        r"D:\\\346\250\241\\model-5",
        r".\\logs/model-5",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_moved_folder_is_found_from_any_state_file(tmp_path, written, encoding):
    prefix = save(tmp_path / "model-5")
    text = f'model_checkpoint_path: "{written}"\r\nall_model_checkpoint_paths: "{written}"\r\n'
    (tmp_path / "checkpoint").write_bytes(text.encode(encoding))
    assert latest_checkpoint(tmp_path) == prefix
    assert get_checkpoint_state(tmp_path).all_model_checkpoint_paths == [prefix]


def test_state_paths_are_written_as_tensorflow_writes_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    update_checkpoint_state("d", save("d/模型"), ["other", "/abs"])
    listed = ["../other", "/abs", r"\346\250\241\345\236\213"]
    assert (tmp_path / "d/checkpoint").read_text().splitlines() == [
        f'model_checkpoint_path: "{listed[-1]}"',
        *(f'all_model_checkpoint_paths: "{path}"' for path in listed),
    ]
    assert latest_checkpoint("d") == "d/模型"
    os.remove("d/模型.index")
    assert latest_checkpoint("d") is None and latest_checkpoint("absent") is None


def test_an_unreadable_state_file_is_reported(tmp_path, capsys):
    (tmp_path / "checkpoint").write_text("<html>404</html>")
    assert get_checkpoint_state(tmp_path) is None
    assert "HTML" in capsys.readouterr().err
    (tmp_path / "checkpoint").write_text("")
    with pytest.raises(ValueError, match="Invalid checkpoint state"):
        get_checkpoint_state(tmp_path)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("name", ["x", "n" * 40 + '{"'])
def test_messages_round_trip_in_either_form(tmp_path, as_text, name):
    graph = protos.GraphDef(node=[{"name": name, "op": "o" * 40}])
    write_message(tmp_path / "g", graph, as_text)
    assert read_message(tmp_path / "g", protos.GraphDef) == graph


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'node {\n  nome: "x"\n}', '2:3 .* no field named "nome"'),
        (b"node { attr { value { func {" + b" attr { value { func {" * 5000, "nest deeper"),
        (b"\x0a\x7f\x0a\x01x", "damaged, cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"", "is empty"),
    ],
    ids=range(5),
)
def test_a_bad_message_file_says_why(tmp_path, data, message):
    (tmp_path / "g").write_bytes(data)
    with pytest.raises(OSError, match=message):
        read_message(tmp_path / "g", protos.GraphDef)
