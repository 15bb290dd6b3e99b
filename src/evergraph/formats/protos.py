"""TensorFlow's protobuf messages, enums and enum values: `protos.GraphDef`, `protos.DT_FLOAT`.

They are defined in schema/*.proto, and live in a private descriptor pool, so they do not clash
with TensorBoard's or TensorFlow's own. No generated code ties them to one protobuf version.
"""

import copyreg
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.descriptor import Descriptor
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.message import Message

POOL = descriptor_pool.DescriptorPool()
FILES: list[str] = []

_members: dict[str, Any] = {}


def _message_class(descriptor: Descriptor) -> type[Message]:
    cls = message_factory.GetMessageClass(descriptor)
    # Pickle finds a class by its module and name, which a class from a private pool lacks.
    copyreg.pickle(cls, lambda message: (_unpickle, (descriptor.full_name, _bytes(message))))
    # The native printer drops the point of a whole float, and leaves maps in no fixed order.
    cls.__str__ = cls.__repr__ = _text  # type: ignore[method-assign, assignment]
    for nested in descriptor.nested_types:
        setattr(cls, nested.name, _message_class(nested))
    return cls


def _counting_bools(cls: Any, field: str) -> None:
    """Lets the constructor take bools for a field of integers, as protobuf did before release 7."""
    construct = cls.__init__

    def number(value: Any) -> Any:
        return int(value) if isinstance(value, bool | np.bool_) else value

    def __init__(self: Message, **fields: Any) -> None:
        given = fields.get(field)
        if isinstance(given, np.ndarray):
            fields[field] = (given.astype(int) if given.dtype == bool else given).tolist()
        elif isinstance(given, Mapping):
            fields[field] = {key: number(value) for key, value in given.items()}
        elif isinstance(given, Iterable):
            fields[field] = items = list(given)
            if not {bool, np.bool_}.isdisjoint(map(type, items)):
                items[:] = map(number, items)
        construct(self, **fields)

    cls.__init__ = __init__


def _text(message: Message) -> str:
    return text_format.MessageToString(message, as_utf8=False)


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
        FILES.append(file_proto.name)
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
_counting_bools(_members["Int64List"], "value")
_counting_bools(_members["ConfigProto"], "device_count")
