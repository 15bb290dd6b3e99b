"""tf.contrib.nccl."""

from evergraph.contrib.nccl import all_max, all_min, all_prod, all_sum, broadcast, reduce_sum
