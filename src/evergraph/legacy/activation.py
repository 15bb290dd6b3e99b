"""Turns Evergraph on in this process, and in the Python processes that it starts."""

import os
import sys
from types import ModuleType

from evergraph.base import releases, settings
from evergraph.legacy import (
    after_import,
    cells,
    children,
    forking,
    loader,
    main_script,
    runners,
    tensorflow_imports,
    tracebacks,
)
from evergraph.legacy.dropped import frames


def activate(
    release: str | None = None, adapt: str | None = None, folder: str | None = None
) -> None:
    """`adapt` is as EVERGRAPH_ADAPT. `folder` holds the program; by default it is the current."""
    folder = folder or os.getcwd()
    if release is not None:
        releases.pin(release)
        settings.RELEASE.set(release)
    if adapt is not None:
        settings.ADAPT.set(adapt)
    _install_hooks(folder)
    children.pass_on(folder)


def as_python_starts(**defaults: str) -> None:
    """For a child, and for every Python of an enabled environment, which gives its settings."""
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    if children.MARKER in os.environ:
        activate(folder=os.environ[children.MARKER])
    else:
        _install_hooks(os.getcwd())
    tracebacks.install()
    main_script.install()


def _install_hooks(folder: str) -> None:
    tensorflow_imports.install(folder)
    loader.install(folder, settings.ADAPT.get())
    runners.install()
    forking.keep_fork_as_default()
    cells.install()
    after_import.call("pandas", _restore_pandas)
    _name_files_of_no_module()


def _name_files_of_no_module() -> None:
    """Or `inspect.stack`, which libraries call for each layer, searches all modules for them."""
    frozen = ("runpy", "importlib._bootstrap", "importlib._bootstrap_external")
    modules = {f"<frozen {name}>": name for name in frozen}
    if launcher := getattr(sys.modules["__main__"], "__file__", None):  # Soon to be replaced.
        modules[launcher] = "__main__"
    after_import.call("inspect", lambda inspect: inspect.modulesbyfile.update(modules))


def _restore_pandas(pandas: ModuleType) -> None:
    if loader.is_adapting():
        frames.objects.restore(pandas)
