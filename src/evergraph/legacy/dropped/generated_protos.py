"""`_pb2.py` files from before protoc 3.19, which today's protobuf refuses to import.

Such a file holds its whole description as bytes, from which the same classes are built.
"""

import ast
import re
from typing import Any

from evergraph.legacy import rewriting

_beside_tensorflow: set[str] = set()


def is_outdated(filename: str) -> bool:
    if not filename.endswith("_pb2.py"):
        return False
    with open(filename, "rb") as file:
        return bool(re.search(rb"^DESCRIPTOR = \w+\.FileDescriptor\(", file.read(), re.MULTILINE))


def modernize(tree: ast.Module) -> None:
    for index, statement in enumerate(tree.body):
        match statement:
            case ast.Assign([ast.Name("DESCRIPTOR")], ast.Call(keywords=keywords)):
                for serialized in (each.value for each in keywords if each.arg == "serialized_pb"):
                    namespace = ast.Call(ast.Name("globals", ast.Load()), [], [])
                    build = rewriting.call(
                        "generated_protos.build", statement, serialized, namespace
                    )
                    # Service stubs, if there are any, follow in a `try`.
                    stubs = [each for each in tree.body[index:] if isinstance(each, ast.Try)]
                    tree.body[index:] = [rewriting.placed(ast.Expr(build), statement), *stubs]
                    return


def build(serialized: bytes | str, namespace: dict[str, Any]) -> None:
    from google.protobuf import descriptor_pb2, descriptor_pool
    from google.protobuf.internal import builder

    data = serialized.encode("latin-1") if isinstance(serialized, str) else serialized
    file = descriptor_pb2.FileDescriptorProto.FromString(data)
    if any(
        each.startswith("tensorflow/") or each in _beside_tensorflow for each in file.dependency
    ):
        _beside_tensorflow.add(file.name)
        described = _with_tensorflows_messages(file)
    else:
        described = descriptor_pool.Default().AddSerializedFile(data)
    namespace["DESCRIPTOR"] = described
    builder.BuildMessageAndEnumDescriptors(described, namespace)
    builder.BuildTopDescriptorsAndMessages(described, namespace["__name__"], namespace)


def _with_tensorflows_messages(file: Any) -> Any:
    """Adds a file, such as TensorFlow Serving's, to the pool that holds `TensorProto`."""
    from google.protobuf import descriptor_pool

    from evergraph.formats import protos

    def copy(described: Any) -> None:
        for each in described.dependencies:
            copy(each)
        protos.POOL.AddSerializedFile(described.serialized_pb)

    others = [each for each in file.dependency if not each.startswith("tensorflow/")]
    for name in set(others) - _beside_tensorflow:
        copy(descriptor_pool.Default().FindFileByName(name))
    file.dependency[:] = [*others, *protos.FILES]
    return protos.POOL.AddSerializedFile(file.SerializeToString())
