"""`_pb2.py` files from before protoc 3.19, which today's protobuf refuses to import.

Such a file holds its whole description as bytes, from which the same classes are built.
"""

import ast
from typing import Any

from evergraph.legacy import rewriting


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
    from google.protobuf import descriptor_pool
    from google.protobuf.internal import builder

    data = serialized.encode("latin-1") if isinstance(serialized, str) else serialized
    namespace["DESCRIPTOR"] = described = descriptor_pool.Default().AddSerializedFile(data)
    builder.BuildMessageAndEnumDescriptors(described, namespace)
    builder.BuildTopDescriptorsAndMessages(described, namespace["__name__"], namespace)
