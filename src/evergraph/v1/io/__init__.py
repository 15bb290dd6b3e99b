"""`tf.io`."""

from evergraph.formats.records import (
    TFRecordCompressionType,
    TFRecordOptions,
    TFRecordWriter,
    tf_record_iterator,
)
from evergraph.train.graph_io import write_graph
