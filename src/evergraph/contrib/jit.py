"""Requests to compile part of a graph."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def experimental_jit_scope(
    compile_ops: Any = True, separate_compiled_gradients: bool = False
) -> Iterator[None]:
    """Changes no result. A session compiles whatever pays, inside this scope or not."""
    yield
