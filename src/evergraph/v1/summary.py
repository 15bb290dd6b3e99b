"""`tf.summary`."""

from evergraph.formats.protos import (
    Event,
    SessionLog,
    Summary,
    SummaryDescription,
    TaggedRunMetadata,
)
from evergraph.summaries.builders import (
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
from evergraph.summaries.writer import FileWriter, FileWriterCache
