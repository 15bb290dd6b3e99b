"""The ops by which an imported graph writes its own event file, as tf.contrib.summary's did."""

import time
from typing import Any

from evergraph.base import errors
from evergraph.formats import protos
from evergraph.formats.events import EventFile
from evergraph.graph import Effect, OpDef, Operation
from evergraph.ops.context import Context
from evergraph.ops.inputs.queue_ops import SHARING


class Writer:
    def __init__(self, op: Operation) -> None:
        self.op = op
        self.file: EventFile | None = None

    def write(self, **fields: Any) -> None:
        if self.file is None:
            raise errors.NotFoundError.of(
                f"The summary writer {self.op.name} has no file yet. Run the graph's "
                "CreateSummaryFileWriter op first."
            )
        self.file.write(protos.Event(wall_time=time.time(), **fields))

    def release(self) -> None:
        if self.file is not None:
            self.file.close()
        self.file = None


def _writer_op(op_type: str, *inputs: str) -> OpDef:
    return OpDef(
        f"{op_type}({', '.join(['writer: resource', *inputs])})", effect=Effect.STATE, on_host=True
    )


_WRITER = OpDef("SummaryWriter() -> writer: resource", effect=Effect.STATE, **SHARING)
_WRITER.shape(lambda: [])
_WRITER.kernel(lambda *, op, context: context.resource(op, lambda: Writer(op)))
_CREATE = _writer_op(
    "CreateSummaryFileWriter",
    "#logdir: string, max_queue: int32, flush_millis: int32, #filename_suffix: string",
)
WRITE = _writer_op("WriteRawProtoSummary", "#step: int64, #tensor: string")
_WRITE_GRAPH = _writer_op("WriteGraphSummary", "#step: int64, #tensor: string")
# Each event is in the file as soon as it is written.
_writer_op("FlushSummaryWriter").kernel(lambda writer: None)
_writer_op("CloseSummaryWriter").kernel(Writer.release)


@_CREATE.kernel
def _(
    writer: Writer, folder: bytes, queue: Any, wait: Any, suffix: bytes, *, context: Context
) -> None:
    writer.file = writer.file or EventFile(context.checked_path(folder), suffix.decode())


@WRITE.kernel
def _(writer: Writer, step: int, summaries: Any) -> None:
    joined = summaries if isinstance(summaries, bytes) else b"".join(summaries)
    writer.write(step=step, summary=protos.Summary.FromString(joined))


_WRITE_GRAPH.kernel(lambda writer, step, graph: writer.write(step=step, graph_def=graph))
