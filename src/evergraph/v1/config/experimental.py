"""tf.config.experimental."""

from evergraph.compat.settings import (
    VirtualDeviceConfiguration,
    enable_op_determinism,
    enable_tensor_float_32_execution,
    get_device_policy,
    get_synchronous_execution,
    get_virtual_device_configuration,
    set_device_policy,
    set_synchronous_execution,
    set_virtual_device_configuration,
    tensor_float_32_execution_enabled,
)
from evergraph.runtime.hardware import (
    get_memory_growth,
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
    set_memory_growth,
    set_visible_devices,
)
