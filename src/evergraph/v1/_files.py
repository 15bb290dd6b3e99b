"""Protocol buffers and stored graphs."""

from evergraph.formats.protos import (
    Event,
    HistogramProto,
    LogMessage,
    SessionLog,
    Summary,
    SummaryMetadata,
)
