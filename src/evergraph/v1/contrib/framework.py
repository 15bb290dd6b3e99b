"""tf.contrib.framework."""

from evergraph.base.deprecation import deprecated, deprecated_arg_values, deprecated_args
from evergraph.contrib.framework.arg_scopes import (
    add_arg_scope,
    arg_scope,
    arg_scoped_arguments,
    current_arg_scope,
    has_arg_scope,
)
from evergraph.contrib.framework.checkpoints import (
    init_from_checkpoint,
    list_variables,
    load_checkpoint,
    load_variable,
)
from evergraph.contrib.framework.initializers import (
    ConvolutionDeltaOrthogonal as convolutional_delta_orthogonal,
    ConvolutionOrthogonal1D as convolutional_orthogonal_1d,
    ConvolutionOrthogonal2D as convolutional_orthogonal_2d,
    ConvolutionOrthogonal3D as convolutional_orthogonal_3d,
    zero_initializer,
)
from evergraph.contrib.framework.records import RecordInput
from evergraph.contrib.framework.tensors import (
    assert_scalar_int,
    get_graph_from_inputs,
    get_placeholders,
    py_func,
    reduce_sum_n,
    remove_squeezable_dimensions,
    with_same_shape,
    with_shape,
)
from evergraph.contrib.framework.variables import (
    VariableDeviceChooser,
    add_model_variable,
    assign_from_checkpoint,
    assign_from_checkpoint_fn,
    assign_from_values,
    assign_from_values_fn,
    filter_variables,
    get_local_variables,
    get_model_variables,
    get_trainable_variables,
    get_unique_variable,
    get_variable_full_name,
    get_variables,
    get_variables_by_name,
    get_variables_by_suffix,
    get_variables_to_restore,
    global_variable,
    local_variable,
    model_variable,
    variable,
)
from evergraph.data.specs import TensorSpec
from evergraph.graph import convert_to_tensor_or_sparse_tensor, get_name_scope, is_tensor
from evergraph.ops import (
    argsort,
    assert_same_float_dtype,
    assert_scalar,
    smart_case,
    smart_cond,
    smart_constant_value,
    sort,
)
from evergraph.train.global_step import (
    assert_global_step,
    assert_or_get_global_step,
    create_global_step,
    get_global_step,
    get_or_create_global_step,
)
from evergraph.v1 import nest
from evergraph.variables.slices import (
    prepend_name_scope,
    strip_name_scope,
)
