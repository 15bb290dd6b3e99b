"""tf.initializers"""

from evergraph.variables import (
    constant_initializer as constant,
    global_variables_initializer as global_variables,
    glorot_normal_initializer as glorot_normal,
    glorot_uniform_initializer as glorot_uniform,
    identity_initializer as identity,
    local_variables_initializer as local_variables,
    ones_initializer as ones,
    orthogonal_initializer as orthogonal,
    random_normal_initializer as random_normal,
    random_uniform_initializer as random_uniform,
    tables_initializer,
    truncated_normal_initializer as truncated_normal,
    uniform_unit_scaling_initializer as uniform_unit_scaling,
    variables_initializer as variables,
    variance_scaling_initializer as variance_scaling,
    zeros_initializer as zeros,
)
from evergraph.variables.initializers import he_normal, he_uniform, lecun_normal, lecun_uniform
