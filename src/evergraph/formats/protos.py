"""TensorFlow's protobuf messages, enums and enum values: `protos.GraphDef`, `protos.DT_FLOAT`.

They are defined in schema/*.proto, and live in a private descriptor pool, so they do not clash
with TensorBoard's or TensorFlow's own. No generated code ties them to one protobuf version.
"""

import copyreg
from pathlib import Path
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.message import Message

POOL = descriptor_pool.DescriptorPool()

_members: dict[str, Any] = {}


def _message_class(descriptor: Descriptor) -> type[Message]:
    cls = message_factory.GetMessageClass(descriptor)
    # Pickle finds a class by its module and name, which a class from a private pool lacks.
    copyreg.pickle(cls, lambda message: (_unpickle, (descriptor.full_name, _bytes(message))))
    for nested in descriptor.nested_types:
        setattr(cls, nested.name, _message_class(nested))
    return cls


def _bytes(message: Message) -> bytes:
    return message.SerializeToString()


def _unpickle(full_name: str, serialized: bytes) -> Message:
    cls = message_factory.GetMessageClass(POOL.FindMessageTypeByName(full_name))
    return cls.FromString(serialized)


def _load() -> None:
    POOL.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
    _members["Any"] = _message_class(POOL.FindMessageTypeByName("google.protobuf.Any"))
    serialized = (Path(__file__).parent / "schema" / "descriptors.binpb").read_bytes()
    for file_proto in descriptor_pb2.FileDescriptorSet.FromString(serialized).file:
        POOL.AddSerializedFile(file_proto.SerializeToString())
        file = POOL.FindFileByName(file_proto.name)
        for name, message in file.message_types_by_name.items():
            _members[name] = _message_class(message)
        for name, enum in file.enum_types_by_name.items():
            _members[name] = EnumTypeWrapper(enum)
            _members.update({value.name: value.number for value in enum.values})


def __getattr__(name: str) -> Any:
    try:
        return _members[name]
    except KeyError:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}") from None


def __dir__() -> list[str]:
    return sorted(_members)


_load()
