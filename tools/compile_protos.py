"""Compiles src/evergraph/formats/schema/*.proto into the descriptor set that Evergraph loads.

Run it after changing a .proto file: `python tools/compile_protos.py [OUTPUT]`.
"""

import sys
from importlib import resources
from pathlib import Path

from grpc_tools import protoc

SCHEMA = Path(__file__).resolve().parents[1] / "src/evergraph/formats/schema"


def main(output: str = str(SCHEMA / "descriptors.binpb")) -> int:
    well_known = resources.files("grpc_tools") / "_proto"
    sources = sorted(path.name for path in SCHEMA.glob("*.proto"))
    flags = [f"-I{SCHEMA}", f"-I{well_known}", f"--descriptor_set_out={output}"]
    return protoc.main(["protoc", *flags, *sources])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
