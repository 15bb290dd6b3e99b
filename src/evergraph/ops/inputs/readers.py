"""Readers: ops that take file names from a queue and give one record after another."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from evergraph.base import errors
from evergraph.formats import protos
from evergraph.formats.records import TFRecordOptions
from evergraph.graph import Effect, OpDef, Operation, Tensor, attr
from evergraph.ops.context import Context
from evergraph.ops.inputs import record_sources
from evergraph.ops.inputs.files import WINDOW_BITS
from evergraph.ops.inputs.queue_ops import SHARING, Queue
from evergraph.ops.inputs.record_sources import Reader

__all__ = [
    "FixedLengthRecordReader", "IdentityReader", "ReaderBase", "TFRecordReader", "TextLineReader",
    "WholeFileReader",
]  # fmt: skip

_COMPRESSION = attr.one_of("", *WINDOW_BITS)("")


def _maker(kind: str, cut: Callable[..., Any] | None, **settings: Any) -> OpDef:
    """An op that opens a reader. `cut` is given a path, and the settings by keyword."""
    definition = OpDef(f"{kind}ReaderV2() -> resource", effect=Effect.STATE, **settings, **SHARING)
    definition.shape(lambda: [])

    def make(op: Operation) -> Reader:
        given = {name: op.attrs[name] for name in settings}
        for name, value in given.items():
            least = int(name == "record_bytes")
            if isinstance(value, int) and value < least:
                raise errors.InvalidArgumentError.of(f"{name} must be >= {least} not {value}")
        return Reader(cut and functools.partial(cut, **given), whole=not settings)

    definition.kernel(lambda *, op, context: context.resource(op, lambda: make(op)))
    return definition


IDENTITY_READER = _maker("Identity", None)
WHOLE_FILE_READER = _maker("WholeFile", record_sources.whole_file)
TEXT_LINE_READER = _maker("TextLine", record_sources.text_lines, skip_header_lines=attr.INT(0))
TF_RECORD_READER = _maker("TFRecord", record_sources.tf_records, compression_type=_COMPRESSION)
FIXED_LENGTH_RECORD_READER = _maker(
    "FixedLengthRecord",
    record_sources.fixed_length_records,
    header_bytes=attr.INT(0),
    record_bytes=attr.INT,
    footer_bytes=attr.INT(0),
    hop_bytes=attr.INT(0),
    encoding=_COMPRESSION,
)


def _user(kind: str, rest: str, shape: Any = (), effect: Effect = Effect.STATE) -> OpDef:
    definition = OpDef(f"Reader{kind}V2(reader_handle: resource{rest}", effect=effect, on_host=True)
    count = len(definition.outputs)
    definition.shape(lambda *inputs: shape if count == 1 else [shape] * count)
    definition.no_gradient()
    return definition


READ = _user("Read", ", queue_handle: resource) -> key: string, value: string", (), Effect.WAITS)
READ_UP_TO = _user(
    "ReadUpTo",
    ", queue_handle: resource, #num_records: int64) -> keys: string, values: string",
    [None],
    Effect.WAITS,
)
RECORDS_PRODUCED = _user("NumRecordsProduced", ") -> int64")
UNITS_COMPLETED = _user("NumWorkUnitsCompleted", ") -> int64")
SERIALIZE_STATE = _user("SerializeState", ") -> string")
RESTORE_STATE = _user("RestoreState", ", state: string)")
RESET = _user("Reset", ")")

READ.kernel(lambda reader, queue, *, context: reader.read(context, queue, 1)[0])
RECORDS_PRODUCED.kernel(lambda reader: reader.produced)
UNITS_COMPLETED.kernel(lambda reader: reader.completed)
RESET.kernel(lambda reader, *, context: reader.reset(context))


@READ_UP_TO.kernel
def _(reader: Reader, queue: Queue, count: Any, *, context: Context) -> Any:
    if not isinstance(count, int) or count < 0:
        raise errors.InvalidArgumentError.of(f"num_records must be one number >= 0, not {count}")
    return list(zip(*reader.read(context, queue, count))) or [[], []]


def _check_has_state(reader: Reader) -> None:
    if not reader.whole:
        raise errors.UnimplementedError.of(
            "Reader SerializeState and RestoreState: only WholeFileReader and IdentityReader have "
            "them"
        )


@SERIALIZE_STATE.kernel
def _(reader: Reader) -> bytes:
    _check_has_state(reader)
    return protos.ReaderBaseState(
        work_started=reader.completed,
        work_finished=reader.completed,
        num_records_produced=reader.produced,
    ).SerializeToString()


@RESTORE_STATE.kernel
def _(reader: Reader, state: np.ndarray, *, context: Context) -> None:
    _check_has_state(reader)
    try:
        found = protos.ReaderBaseState.FromString(state.item())
    except DecodeError:
        raise errors.InvalidArgumentError.of(f"Could not parse state: {state.item()!r}") from None
    reader.reset(context, found.num_records_produced, found.work_finished)


class Record(NamedTuple):
    key: Tensor
    value: Tensor


class Records(NamedTuple):
    keys: Tensor
    values: Tensor


class ReaderBase:
    def __init__(self, reader_ref: Tensor, supports_serialize: bool = False) -> None:
        self._reader_ref = reader_ref
        self._supports_serialize = supports_serialize

    reader_ref = property(lambda self: self._reader_ref)
    supports_serialize = property(lambda self: self._supports_serialize)

    def _build(self, definition: OpDef, name: str | None, *inputs: Any) -> Any:
        with self._reader_ref.graph.colocate_with(self._reader_ref):
            return definition(self._reader_ref, *inputs, name=name)

    def read(self, queue: Any, name: str | None = None) -> Record:
        return Record(*self._build(READ, name, _handle_of(queue)))

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Records:
        return Records(*self._build(READ_UP_TO, name, _handle_of(queue), num_records))

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return self._build(RECORDS_PRODUCED, name)

    def num_work_units_completed(self, name: str | None = None) -> Tensor:
        return self._build(UNITS_COMPLETED, name)

    def serialize_state(self, name: str | None = None) -> Tensor:
        return self._build(SERIALIZE_STATE, name)

    def restore_state(self, state: Any, name: str | None = None) -> Operation:
        return self._build(RESTORE_STATE, name, state)

    def reset(self, name: str | None = None) -> Operation:
        return self._build(RESET, name)


def _handle_of(queue: Any) -> Tensor:
    if isinstance(queue, Tensor):
        return queue
    if not hasattr(queue, "queue_ref"):
        raise AttributeError(
            f"'{type(queue).__name__}' object has no attribute 'queue_ref'. A reader takes a queue "
            "of file names: make one with tf.train.string_input_producer."
        )
    return queue.queue_ref


class IdentityReader(ReaderBase):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(IDENTITY_READER(name=name), supports_serialize=True)


class WholeFileReader(ReaderBase):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(WHOLE_FILE_READER(name=name), supports_serialize=True)


class TextLineReader(ReaderBase):
    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(TEXT_LINE_READER(skip_header_lines=skip_header_lines, name=name))


class TFRecordReader(ReaderBase):
    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(TF_RECORD_READER(compression_type=compression, name=name))


class FixedLengthRecordReader(ReaderBase):
    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        handle = FIXED_LENGTH_RECORD_READER(
            record_bytes=record_bytes,
            header_bytes=header_bytes,
            footer_bytes=footer_bytes,
            hop_bytes=hop_bytes,
            encoding=encoding,
            name=name,
        )
        super().__init__(handle)
