import json
import subprocess
import sys

import numpy as np
import pytest
from google.protobuf import text_format
from safetensors.numpy import load_file

from evergraph.base import dtypes
from evergraph.cli.main import main
from evergraph.formats import protos, tensors
from evergraph.formats.bundle_writer import write_bundle
from evergraph.formats.checkpoint_base import ToSave
from evergraph.formats.checkpoint_state import update_checkpoint_state
from evergraph.formats.events import EventFile
from evergraph.formats.proto_files import write_message
from evergraph.formats.records import TFRecordWriter

KERNEL = np.arange(6, dtype=np.float32).reshape(2, 3)
GRAPH = text_format.Parse(
    """
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
    node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "y" op: "MatMul" input: "x" input: "w:0" device: "/gpu:1" }
    """,
    protos.GraphDef(),
)
GRAPH.node[1].attr["value"].tensor.CopyFrom(tensors.to_proto(KERNEL))


def save(prefix):
    items = [
        ToSave("net/dense/kernel", KERNEL, dtypes.float32),
        ToSave("net/dense/bias", np.zeros(3), dtypes.float64),
        ToSave("step", np.array(7), dtypes.int64),
        ToSave("words", tensors.string_array(["a", "bc"]), dtypes.string),
    ]
    write_bundle(str(prefix), items)
    return prefix


@pytest.fixture
def inspect(capsys):
    def run(path):
        assert main(["inspect", str(path)]) == 0
        text = capsys.readouterr().out
        assert main(["inspect", "--json", str(path)]) == 0
        return text, json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("name", ["", "m", "m.index", "m.data-00000-of-00001", "checkpoint"])
def test_a_checkpoint_by_any_of_its_names(tmp_path, inspect, name):
    update_checkpoint_state(tmp_path, save(tmp_path / "m"))
    text, data = inspect(tmp_path / name)
    assert text.splitlines()[4:] == [
        "  net/dense/                   48 B",
        "  ├─ bias     float64  [3]     24 B",
        "  └─ kernel   float32  [2, 3]  24 B",
        "  step        int64    []      8 B",
        "  words       string   [2]",
    ]
    assert data["tensors"][1]["shape"] == [2, 3]


@pytest.mark.parametrize("as_text", [False, True])
def test_graphs_in_each_wrapping(tmp_path, inspect, as_text):
    signature = {"outputs": {"scores": {"name": "y:0", "dtype": 1}}}
    meta = protos.MetaGraphDef(graph_def=GRAPH, signature_def={"serve": signature})
    model = protos.SavedModel(saved_model_schema_version=1, meta_graphs=[meta])
    for kind, message in ("graph", GRAPH), ("meta_graph", meta), ("saved_model", model):
        write_message(tmp_path / "saved_model.pb", message, as_text)
        text, data = inspect(tmp_path)
        assert data["format"] == kind
        graph = data.get("meta_graphs", [data])[0]
        assert graph["outputs"] == [{"name": "y", "op": "MatMul"}]
        assert graph["devices"] == {"/gpu:1": 1}
        assert "x  float32  [?, 2]" in text
    assert "output  scores  y:0" in text


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_records(tmp_path, inspect, compression):
    with TFRecordWriter(tmp_path / "r", compression) as writer:
        for ids in [4], [5, 6, 7]:
            example = protos.Example(features={"feature": {"ids": {"int64_list": {"value": ids}}}})
            writer.write(example.SerializeToString())
        writer.write(b"\xff not an example")
    text, data = inspect(tmp_path / "r")
    assert (data["records"], data["examples"], data["compression"]) == (3, 2, compression)
    assert "ids  int64  [1 to 3]  in 2  4" in text


def test_events(tmp_path, inspect):
    file = EventFile(str(tmp_path))
    for step, loss in (1, 0.5), (9, np.nan):
        file.write(protos.Event(step=step, summary={"value": [{"tag": "l", "simple_value": loss}]}))
    assert "l  scalar  2 values  steps 1 to 9  last nan" in inspect(tmp_path)[0]


def test_verify_finds_damage(tmp_path, capsys):
    prefix = str(save(tmp_path / "m"))
    assert main(["inspect", "--verify", prefix]) == 0
    with open(f"{prefix}.data-00000-of-00001", "r+b") as file:
        file.write(b"\1")
    assert main(["inspect", "--verify", prefix]) == 1
    assert "Checksum does not match" in capsys.readouterr().err


def test_another_file_is_named_for_what_it_is(tmp_path, capsys):
    (tmp_path / "model.pb").write_text("<html>Not found</html>")
    assert main(["inspect", str(tmp_path / "model.pb")]) == 1
    assert "HTML" in capsys.readouterr().err


def test_neither_command_imports_torch(tmp_path):
    code = """if True:
        import sys
        from evergraph.cli.main import main
        failed = main(["inspect", "m"]) or main(["export", "m", "w.safetensors"])
        sys.exit(failed or "torch" in sys.modules)
    """
    save(tmp_path / "m")
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_export_of_a_checkpoint(tmp_path, capsys):
    prefix = str(save(tmp_path / "m"))
    assert main(["export", prefix, str(tmp_path / "w.safetensors"), "--exclude", "bias"]) == 0
    assert "left out words" in capsys.readouterr().err
    found = {name: array.tolist() for name, array in load_file(tmp_path / "w.safetensors").items()}
    assert found == {"net/dense/kernel": KERNEL.tolist(), "step": 7}
    assert main(["export", prefix, str(tmp_path / "w.npz"), "--include", "kernel|words"]) == 0
    found = {name: array.tolist() for name, array in np.load(tmp_path / "w.npz").items()}
    assert found == {"net/dense/kernel": KERNEL.tolist(), "words": [b"a", b"bc"]}


def test_export_of_a_frozen_graph(tmp_path):
    write_message(tmp_path / "g.pb", GRAPH)
    assert main(["export", str(tmp_path / "g.pb"), str(tmp_path / "w.npz")]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "w.npz")["w"], KERNEL)


@pytest.mark.parametrize("name", ["w.npz", "w.safetensors"])
def test_a_failed_export_keeps_the_old_file(tmp_path, name):
    prefix = save(tmp_path / "m")
    (tmp_path / "m.data-00000-of-00001").write_bytes(b"short")
    (tmp_path / name).write_text("old")
    assert main(["export", str(prefix), str(tmp_path / name)]) == 1
    assert (tmp_path / name).read_text() == "old" and len(list(tmp_path.iterdir())) == 3
