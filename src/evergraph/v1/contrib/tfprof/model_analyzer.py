"""tf.contrib.tfprof.model_analyzer."""

from evergraph.profiler.options import (
    FLOAT_OPS as FLOAT_OPS_OPTIONS,
    PARAMETERS as TRAINABLE_VARS_PARAMS_STAT_OPTIONS,
    TIMING as PRINT_ALL_TIMING_MEMORY,
)
from evergraph.profiler.reports import print_model_analysis
