"""tf.graph_util"""

from evergraph.graphdef import import_graph_def
from evergraph.graphdef.editing import (
    convert_variables_to_constants,
    extract_sub_graph,
    must_run_on_cpu,
    remove_training_nodes,
    tensor_shape_from_node_def_name,
)
