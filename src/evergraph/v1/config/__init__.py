"""tf.config."""

from evergraph.compat.settings import (
    VirtualDeviceConfiguration as LogicalDeviceConfiguration,
    experimental_list_devices,
    functions_run_eagerly,
    get_soft_device_placement,
    get_virtual_device_configuration as get_logical_device_configuration,
    run_functions_eagerly,
    run_functions_eagerly as experimental_run_functions_eagerly,
    set_soft_device_placement,
    set_virtual_device_configuration as set_logical_device_configuration,
)
from evergraph.runtime.hardware import (
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
    set_visible_devices,
)
