"""0.12's name for what became SyncReplicasOptimizer."""

from evergraph.train.sync_replicas import SyncReplicasOptimizerV2
