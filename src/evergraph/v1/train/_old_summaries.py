"""0.12's summary writers."""

from evergraph.summaries.writer import (
    FileWriter as SummaryWriter,
    FileWriterCache as SummaryWriterCache,
)
