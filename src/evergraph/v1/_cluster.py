"""Accumulators, and the "grpc://" targets that importing the cluster layer registers."""

from evergraph import cluster as _cluster_layer
from evergraph.ops.accumulators import (
    ConditionalAccumulator,
    ConditionalAccumulatorBase,
    SparseConditionalAccumulator,
)
