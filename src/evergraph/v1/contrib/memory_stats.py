"""tf.contrib.memory_stats."""

from evergraph.ops.memory_stats import BytesInUse, BytesLimit, MaxBytesInUse
