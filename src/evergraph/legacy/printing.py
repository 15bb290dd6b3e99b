"""NumPy 1's printing: plain scalars, and one set of options for all threads."""

import importlib.util
from typing import Any

import numpy as np

IS_NUMPY_1 = np.__version__.startswith("1.")


def set_options(*args: Any, **options: Any) -> None:
    np.set_printoptions(*args, **options)
    # Since 2.1 the options are a context variable, and a new thread starts from its default.
    if importlib.util.find_spec("numpy._core.printoptions"):
        held = importlib.import_module("numpy._core.printoptions")
        held.default_format_options_dict.update(held.format_options.get())


def print_scalars_plainly() -> None:
    """A list of losses read `[0.5]`; NumPy 2 would make it `[np.float32(0.5)]`."""
    if not IS_NUMPY_1 and not np.get_printoptions()["legacy"]:
        set_options(legacy="1.25")
