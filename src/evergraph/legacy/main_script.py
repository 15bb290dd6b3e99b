"""Takes over `python SCRIPT`, whose file no import hook would see.

Python asks `sys.path_hooks` whether SCRIPT is something to import from, as a zip is. If so, it puts
SCRIPT on `sys.path` and runs the `__main__` that is found there.
"""

import os
import re
import sys
import sysconfig
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

from evergraph.legacy import ownership

_RUN = "__import__('evergraph.legacy.main_script', fromlist=['run']).run()"
_LAUNCHER = re.compile(rb"^\s*from \S+ import \S+$.*sys\.exit\([\w.]+\(\)\)\s*\Z", re.M | re.S)


class _Script:
    """The importer, and then the loader, of that `__main__`."""

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "__main__" else None  # type: ignore[arg-type]

    def get_code(self, name: str) -> CodeType:
        return compile(_RUN, __file__, "exec")


def _importer_for(path: str) -> _Script:
    is_asked_by_interpreter = sys._getframe().f_back is None
    if not (is_asked_by_interpreter and os.path.isfile(path) and _is_the_users(path)):
        raise ImportError(path)
    sys.path_hooks.remove(_importer_for)
    return _Script()


def _is_the_users(path: str) -> bool:
    """pip, pytest and the like start from a launcher, which has nothing to adapt."""
    if os.path.dirname(os.path.realpath(path)) == os.path.realpath(sysconfig.get_path("scripts")):
        with open(path, "rb") as file:
            return not _LAUNCHER.search(file.read(1000))
    return ownership.is_users(path) and not path.endswith(".pyc")


def install() -> None:
    if _importer_for not in sys.path_hooks:
        sys.path_hooks.append(_importer_for)


def run() -> None:
    from evergraph.legacy import main_program

    sys.path_importer_cache.pop(sys.path[0], None)
    if not main_program.puts_folder_on_path():
        del sys.path[0]
    main_program.run_script(sys.argv[0], sys.argv[1:])
