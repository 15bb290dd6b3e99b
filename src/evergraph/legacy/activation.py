"""Turns Evergraph on in this process, and in the Python processes that it starts."""

import os

from evergraph.base import releases
from evergraph.legacy import children, loader, notebooks, tensorflow_imports


def activate(
    release: str | None = None, adapt: str | None = None, folder: str | None = None
) -> None:
    """`adapt` is one of loader.MODES. `folder` holds the program; by default it is the current."""
    folder = folder or os.getcwd()
    mode = adapt or os.environ.get(loader.MODE) or "auto"
    if release is not None:
        releases.pin(release)
        os.environ[releases.ENVIRONMENT_VARIABLE] = release
    tensorflow_imports.install(folder)
    loader.install(folder, mode)
    notebooks.adapt_cells(mode != "off")
    if adapt is not None:
        os.environ[loader.MODE] = adapt
    children.pass_on(folder)
