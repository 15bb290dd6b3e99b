"""Coverage-guided fuzzing of Evergraph's file parsers. Needs `pip install atheris`.

    python tools/fuzz_formats.py TARGET [libFuzzer flags, such as -max_total_time=600]

A parser must return, or raise the error that it documents, within 10 seconds and 2 GB. An input
that breaks this is written to the current folder; give that file after TARGET to replay it.
"""

import contextlib
import io
import os
import sys
import tempfile
from pathlib import Path

import atheris
import numpy as np

from evergraph.formats import coding

# With every checksum zero, a changed file still passes them and reaches the parser behind.
coding.mask = lambda checksum: 0

with atheris.instrument_imports(include=["evergraph"]):
    from evergraph.base import dtypes, errors
    from evergraph.cli import inspect
    from evergraph.formats import (
        bundle_writer,
        checkpoint_state,
        checkpoint_v1,
        checkpoints,
        contents,
        identify,
        limits,
        proto_files,
        protos,
        records,
        slices,
        table,
        tensors,
    )
    from evergraph.formats.checkpoint_base import ToSave

# A Const may lawfully be far larger than its file, and than the fuzzer's memory.
limits.REPEATED_CONSTANT_BYTES = 1 << 24

ITEMS = [
    ToSave("a", np.float32([[1, 2]]), dtypes.float32),
    ToSave("c", np.complex64([1j]), dtypes.complex64),
    ToSave("h", np.float32([3]), dtypes.bfloat16),
    ToSave("s", tensors.string_array(["ab", ""]), dtypes.string),
    ToSave("w", np.int64([[1, 2]]), dtypes.int64, "2 2 0,1:-"),
    ToSave("w", np.int64([[3, 4]]), dtypes.int64, "2 2 1,1:-"),
]
TENSORS = [tensors.to_proto(item.value, item.dtype) for item in ITEMS]
GRAPH = protos.GraphDef(
    node=[
        {"name": "x", "op": "Placeholder", "attr": {"dtype": {"type": 1}, "shape": {"shape": {}}}},
        {"name": "a/w", "op": "Const", "attr": {"value": {"tensor": TENSORS[0]}}},
        {"name": "y", "op": "Mul", "input": ["x", "a/w:0"], "device": "/cpu:0"},
    ]
)
FILE = Path("m")


def v2_seeds():
    bundle_writer.write_bundle("m", ITEMS)
    data = Path("m.data-00000-of-00001").read_bytes()
    return [bytes([len(data)]) + data + Path("m.index").read_bytes()]


def v1_seeds():
    checkpoint_v1.write_v1("m", ITEMS)
    return [FILE.read_bytes()]


def record_seeds():
    example = protos.Example(features={"feature": {"f": {"float_list": {"value": [1]}}}})
    summary = protos.Event(summary={"value": [{"tag": "t", "simple_value": 1}]})
    for kind in "", "GZIP", "ZLIB":
        for messages in [example], [protos.Event(file_version="brain.Event:2"), summary]:
            with records.TFRecordWriter(FILE, kind) as writer:
                for message in messages:
                    writer.write(message.SerializeToString())
            yield FILE.read_bytes()


def any_seeds():
    meta = protos.MetaGraphDef(graph_def=GRAPH, signature_def={"s": {"inputs": {"x": {}}}})
    for message in GRAPH, meta, protos.SavedModel(meta_graphs=[meta]):
        yield from (message.SerializeToString(), proto_files.to_text(message).encode())
    yield from (*record_seeds(), *v1_seeds())


def read_every_tensor():
    with checkpoints.open_checkpoint("m") as reader:
        reader.debug_string()
        for name in [*reader.tensors, "absent"]:
            with contextlib.suppress(errors.OpError):
                reader.get_tensor(name)
                reader.check(name, contents=True)
                reader.read(name, "2 2 -:1,1")


def fuzz_table(data):
    for key, _ in (opened := table.Table(io.BytesIO(data))).items():
        opened.get(key)


def fuzz_v2(data):
    end = 1 + sum(data[:1])
    Path("m.data-00000-of-00001").write_bytes(data[1:end])
    Path("m.index").write_bytes(data[end:])
    read_every_tensor()


def fuzz_v1(data):
    FILE.write_bytes(data)
    read_every_tensor()


def fuzz_records(data):
    FILE.write_bytes(data)
    for kind in "", "GZIP", "ZLIB":
        with contextlib.suppress(errors.DataLossError):
            sum(1 for _ in records.read_records(FILE, kind))


def fuzz_tensor(data):
    tensors.from_proto(proto_files.parse_message(data, protos.TensorProto))


def fuzz_inspect(data):
    FILE.write_bytes(data)
    list(inspect.render(contents.describe(identify.identify(FILE), verify=True)))


# The target, what makes its seeds, and the errors that it may raise.
TARGETS = {
    "table": (fuzz_table, v1_seeds, ValueError),
    "v2": (fuzz_v2, v2_seeds, errors.OpError),
    "v1": (fuzz_v1, v1_seeds, errors.OpError),
    "records": (fuzz_records, record_seeds, ()),
    "tensor": (
        fuzz_tensor,
        lambda: [proto.SerializeToString() for proto in TENSORS],
        (ValueError, TypeError),
    ),
    "slice": (
        lambda data: slices.parse_spec(data.decode(errors="replace"))[1].key(b"w"),
        lambda: [b"10 4 0,5:-"],
        errors.InvalidArgumentError,
    ),
    "state": (
        checkpoint_state.parse_state,
        lambda: [rb'model_checkpoint_path: "C:\a\\\346" last_preserved_timestamp: 1.5'],
        ValueError,
    ),
    "inspect": (fuzz_inspect, any_seeds, errors.OpError),
}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    target, seeds, allowed = TARGETS[sys.argv[1]]
    given = [each if each.startswith("-") else os.path.abspath(each) for each in sys.argv[2:]]
    flags = ["-timeout=10", "-rss_limit_mb=2048", f"-artifact_prefix={os.getcwd()}/"]
    os.chdir(tempfile.mkdtemp(prefix="fuzz-"))
    os.mkdir("corpus")
    for number, seed in enumerate(seeds()):
        Path(f"corpus/{number}").write_bytes(seed)
    if all(each.startswith("-") for each in given):
        given.append("corpus")

    def one_input(data):
        with contextlib.suppress(allowed):
            target(data)

    atheris.Setup([sys.argv[0], *flags, *given], one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
