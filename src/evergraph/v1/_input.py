"""Queues, readers and parsing."""

from evergraph.data.specs import SparseTensorSpec, TensorSpec
from evergraph.ops import (
    FIFOQueue,
    FixedLengthRecordReader,
    IdentityReader,
    PaddingFIFOQueue,
    PriorityQueue,
    QueueBase,
    RandomShuffleQueue,
    ReaderBase,
    TextLineReader,
    TFRecordReader,
    WholeFileReader,
    decode_compressed,
    decode_raw,
    matching_files,
    read_file,
    write_file,
)
