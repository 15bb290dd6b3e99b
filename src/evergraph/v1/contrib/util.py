"""tf.contrib.util."""

from evergraph.saving.meta_graph import stripped_op_list_for_graph
from evergraph.v1 import get_static_value as constant_value, make_ndarray, make_tensor_proto
