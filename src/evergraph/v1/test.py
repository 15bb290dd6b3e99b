"""tf.test"""

from unittest import mock

from evergraph.gradients import compute_gradient, compute_gradient_error
from evergraph.testing.benchmark import Benchmark, benchmark_config
from evergraph.testing.case import TestCase
from evergraph.testing.helpers import (
    assert_equal_graph_def,
    create_local_cluster,
    get_temp_dir,
    gpu_device_name,
    is_built_with_cuda,
    is_built_with_gpu_support,
    is_built_with_rocm,
    is_gpu_available,
    main,
)
