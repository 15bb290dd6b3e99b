"""slim.utils."""

from evergraph.contrib.layers.utils import (
    NamedOutputs,
    append_tensor_alias,
    channel_dimension,
    collect_named_outputs,
    convert_collection_to_dict,
    gather_tensors_aliases,
    get_tensor_aliases,
    get_variable_collections,
    last_dimension,
    n_positive_integers,
    static_cond,
    two_element_tuple,
)
from evergraph.ops import smart_cond, smart_constant_value as constant_value
