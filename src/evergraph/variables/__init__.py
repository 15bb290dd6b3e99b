"""Variables, variable scopes and initializers."""

from evergraph.variables.getters import (
    create_partitioned_variables,
    get_local_variable,
    get_variable,
    no_regularizer,
)
from evergraph.variables.initializers import (
    Initializer,
    constant_initializer,
    glorot_normal_initializer,
    glorot_uniform_initializer,
    identity_initializer,
    ones_initializer,
    orthogonal_initializer,
    random_normal_initializer,
    random_uniform_initializer,
    truncated_normal_initializer,
    uniform_unit_scaling_initializer,
    variance_scaling_initializer,
    zeros_initializer,
)
from evergraph.variables.lists import (
    assert_variables_initialized,
    global_variables,
    global_variables_initializer,
    local_variables,
    local_variables_initializer,
    model_variables,
    moving_average_variables,
    report_uninitialized_variables,
    tables_initializer,
    trainable_variables,
    variables_initializer,
)
from evergraph.variables.options import (
    AUTO_REUSE,
    VariableAggregation,
    VariableSynchronization,
    disable_resource_variables,
    enable_resource_variables,
    resource_variables_enabled,
    variable_creator_scope,
)
from evergraph.variables.partitioned import (
    PartitionedVariable,
    fixed_size_partitioner,
    min_max_variable_partitioner,
    variable_axis_size_partitioner,
)
from evergraph.variables.scopes import (
    VariableScope,
    get_variable_scope,
    variable_op_scope,
    variable_scope,
)
from evergraph.variables.slices import SaveSliceInfo
from evergraph.variables.templates import Template, make_template
from evergraph.variables.variable import Variable
