"""The settings of `tf.config` and its like. They can be read back, and change no result."""

from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph.runtime.hardware import get_memory_growth, list_logical_devices


def _setting(initial: Any) -> tuple[Callable[[], Any], Callable[..., None]]:
    held = [initial]

    def change(*by_position: Any, **by_name: Any) -> None:
        (held[0],) = (*by_position, *by_name.values())

    return lambda: held[0], change


get_soft_device_placement, set_soft_device_placement = _setting(True)
get_log_device_placement, set_log_device_placement = _setting(False)
get_inter_op_parallelism_threads, set_inter_op_parallelism_threads = _setting(0)
get_intra_op_parallelism_threads, set_intra_op_parallelism_threads = _setting(0)
get_jit, set_jit = _setting(False)
get_experimental_options, set_experimental_options = _setting({})
get_device_policy, set_device_policy = _setting("silent")
get_synchronous_execution, set_synchronous_execution = _setting(True)
functions_run_eagerly, run_functions_eagerly = _setting(False)
tensor_float_32_execution_enabled, enable_tensor_float_32_execution = _setting(False)
_, output_all_intermediates = _setting(None)


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """AutoGraph has nothing to report."""


def enable_op_determinism() -> None:
    """A seeded program repeats anyway."""


def experimental_list_devices() -> list[str]:
    return [each.name for each in list_logical_devices()]


class VirtualDeviceConfiguration(NamedTuple):
    memory_limit: Any = None


_configurations: dict[Any, Any] = {}


def set_virtual_device_configuration(device: Any, virtual_devices: Any) -> None:
    """Placement is logical, so a program may use more devices than there are in any case."""
    get_memory_growth(device)  # It refuses an unknown device.
    _configurations[device] = virtual_devices


def get_virtual_device_configuration(device: Any) -> Any:
    return _configurations.get(device)
