"""tf.contrib.copy_graph."""

from evergraph.contrib.copy_graph import copy_op_to_graph, copy_variable_to_graph, get_copied_op
