"""The switches between TensorFlow 1 and 2. Evergraph always behaves as 1, building graphs."""

import contextlib
from typing import Any, NoReturn

from evergraph.base import errors


def executing_eagerly() -> bool:
    return False


def control_flow_v2_enabled() -> bool:
    return False


def v2_enabled() -> bool:
    return False


def in_graph_mode() -> bool:
    return True


def disable_v2_behavior() -> None:
    """Asks for what is already so."""


disable_control_flow_v2 = disable_v2_behavior
# Control flow has one form here, which gives the results of both.
enable_control_flow_v2 = disable_v2_behavior
disable_eager_execution = disable_v2_behavior
disable_tensor_equality = disable_v2_behavior
disable_v2_tensorshape = disable_v2_behavior


def graph_mode() -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def enable_eager_execution(
    config: Any = None, device_policy: Any = None, execution_mode: Any = None
) -> NoReturn:
    raise NotImplementedError(
        "Evergraph does not implement eager execution, which TensorFlow had from 1.7 on: it runs "
        "programs that build a graph and call Session.run."
    )


def enable_v2_behavior() -> NoReturn:
    raise NotImplementedError(
        "Evergraph does not implement TensorFlow 2's behaviour: it runs programs that build a "
        "graph and call Session.run."
    )


def load_op_library(library_filename: str) -> NoReturn:
    """Raises what TensorFlow does for a missing library, so that a program's fallback is taken."""
    raise errors.NotFoundError.of(
        f"{library_filename}: Evergraph cannot load compiled TensorFlow ops. Write the op with "
        "ordinary ones, or with tf.py_func."
    )
