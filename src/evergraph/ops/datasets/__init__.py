"""The ops of input pipelines. `data/` builds them."""

from evergraph.ops.datasets import (
    batching,
    caching,
    files,
    grouping,
    imported,
    interleaving,
    iterators,
    mapping,
    ordering,
    shuffling,
    starting,
)
