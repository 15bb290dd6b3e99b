"""The `.venv` that `evergraph setup` makes: its own packages, and behind them Evergraph's."""

import json
import os
import sys
import sysconfig
from pathlib import Path
from typing import Any

NAME = ".venv"
_RECORD = "evergraph-setup.json"


class Environment:
    def __init__(self, project: Path) -> None:
        self.path = project / NAME
        places = {"base": str(self.path), "platbase": str(self.path)}
        scheme = "nt" if os.name == "nt" else "posix_prefix"
        self.site = Path(sysconfig.get_path("purelib", scheme, places))
        self.scripts = Path(sysconfig.get_path("scripts", scheme, places))
        self.python = self.scripts / ("python.exe" if os.name == "nt" else "python")

    def record(self) -> dict[str, Any] | None:
        """What `setup` noted, if it made this environment."""
        try:
            found = json.loads((self.path / _RECORD).read_bytes())
        except (OSError, ValueError):
            return None
        return found if isinstance(found, dict) else None

    def is_running(self) -> bool:
        return os.path.realpath(sys.prefix) == os.path.realpath(self.path)

    def note(self, installed: list[str]) -> None:
        maker = (self.record() or {}).get("maker") if self.is_running() else sys.prefix
        record = {"maker": maker, "identity": self._identity(), "installed": installed}
        (self.path / _RECORD).write_text(json.dumps(record | {"python": sys.version}))

    def _identity(self) -> list[Any]:
        """No copy of the folder has it, so an archive cannot pass its own `python` off as ours."""
        return [os.path.realpath(self.path), self.path.stat().st_ino]

    def is_from_here(self) -> bool:
        record = self.record() or {}
        is_ours = record.get("maker") == sys.prefix and record.get("identity") == self._identity()
        return is_ours and (os.name != "posix" or self.path.stat().st_uid == os.getuid())


def around(path: str) -> Environment | None:
    """The environment that this Evergraph set up for the project which holds `path`."""
    start = Path(os.path.abspath(path))
    candidates = map(
        Environment, (each for each in (start, *start.parents) if os.path.isdir(each / NAME))
    )
    return next((each for each in candidates if each.is_running() or each.is_from_here()), None)
