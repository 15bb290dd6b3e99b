"""`tf.io`."""

from evergraph.formats.records import (
    TFRecordCompressionType,
    TFRecordOptions,
    TFRecordWriter,
    tf_record_iterator,
)
from evergraph.ops import (
    PaddingFIFOQueue,
    PriorityQueue,
    QueueBase,
    RandomShuffleQueue,
    decode_compressed,
    decode_raw,
    matching_files,
    read_file,
    write_file,
)
from evergraph.train.graph_io import write_graph
from evergraph.train.producers import match_filenames_once
