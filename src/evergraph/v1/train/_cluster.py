"""Servers, and training on several workers."""

from evergraph.cluster.server import Server
from evergraph.train.sync_replicas import SyncReplicasOptimizer
