"""0.12's summary ops."""

from evergraph.summaries.builders import (
    audio_summary,
    histogram_summary,
    image_summary,
    merge_all_summaries,
    merge_summary,
    scalar_summary,
)
