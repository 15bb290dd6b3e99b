"""0.12's summary writers."""

from evergraph.train.summary_writer import (
    FileWriter as SummaryWriter,
    FileWriterCache as SummaryWriterCache,
)
