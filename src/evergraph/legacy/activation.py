"""Turns Evergraph on in this process, and in the Python processes that it starts."""

import os

from evergraph.base import releases
from evergraph.legacy import children, tensorflow_imports


def activate(release: str | None = None, folder: str | None = None) -> None:
    """`folder` is where the program lives; by default the working directory."""
    if release is not None:
        releases.pin(release)
        os.environ[releases.ENVIRONMENT_VARIABLE] = release
    folder = folder or os.getcwd()
    tensorflow_imports.install(folder)
    children.pass_on(folder)
