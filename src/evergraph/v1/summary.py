"""`tf.summary`."""

from evergraph.formats.protos import (
    Event,
    SessionLog,
    Summary,
    SummaryDescription,
    TaggedRunMetadata,
)
from evergraph.train.summary import (
    audio,
    get_summary_description,
    histogram,
    image,
    merge,
    merge_all,
    scalar,
    tensor_summary,
    text,
)
from evergraph.train.summary_writer import FileWriter, FileWriterCache
