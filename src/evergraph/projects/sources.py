"""What a project's source shows that it needs, beyond what it declares."""

import contextlib
import fnmatch
import os
import re
import subprocess
import sys
from pathlib import Path

from evergraph.legacy import audit, notebooks, survey
from evergraph.legacy.dropped import table
from evergraph.legacy.survey import Evidence
from evergraph.projects import known


class Sources:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = list(audit.python_files(str(folder)))
        self.survey = survey.of_program(self._files, [str(folder)])
        self.notebooks = [each for each in self._files if each.endswith(".ipynb")]
        names = [os.path.basename(each) for each in self._files]
        self.has_tests = bool(
            fnmatch.filter(names, "test_*.py") + fnmatch.filter(names, "*_test.py")
        )

    def imports(self) -> dict[str, str]:
        """The packages that it imports, each with a place that does."""
        own = audit.module_names(self._files, str(self._folder))
        served = {
            *sys.stdlib_module_names,
            *table.ALL_MODULES,
            "keras",
            "pkg_resources",
            "tensorflow",
        }
        found: dict[str, str] = {}
        for filename, facts in self.survey.files.items():
            for use in facts.imports if filename != str(self._folder / "setup.py") else ():
                top = re.split(r"[.:]", use.path)[0]
                if top and not use.guarded and top not in served and top not in found:
                    is_own = (
                        self._is_within_reach(top, filename) if top in known.IMPORTS else top in own
                    )
                    if not is_own:
                        found[top] = f"{os.path.relpath(filename, self._folder)}:{use.line}"
        return found

    def _is_within_reach(self, name: str, importer: str) -> bool:
        """A folder of examples named `gym` does not make gym the project's own."""
        folders = [each for each in Path(importer).parents if each.is_relative_to(self._folder)]
        modules = [
            each / tail for each in folders for tail in (f"{name}.py", f"{name}/__init__.py")
        ]
        return any(each.is_file() and each != Path(importer) for each in modules)

    def python2(self, declared: int | None) -> Evidence | str | None:
        """Why even its files that show nothing, such as tests, are Python 2.

        A project that was ported often keeps a stray old script, so any sign of Python 3 is enough
        to leave each program to be judged as it runs.
        """
        if declared:
            is_python2 = declared == 2 and not self.survey.evidence("python3_syntax")
            return "it asks for that" if is_python2 else None
        modules = {
            name: each for name, each in self.survey.files.items() if name not in self.notebooks
        }
        if any(
            each.prints_like_python3 and not each.python2_syntax
            for each in self.survey.files.values()
        ):
            return None
        return self.survey.python2() and survey.Survey(modules).python2()

    def kernels(self) -> set[str]:
        names = set()
        for each in self.notebooks:
            with contextlib.suppress(OSError, ValueError):
                names.add(notebooks.read(Path(each).read_bytes()).kernel)
        return {name for name in names if re.fullmatch(r"\w[\w.-]*", name, re.ASCII)}

    def written(self) -> str | None:
        """The date of the last commit to its code."""
        command = [
            "git",
            "log",
            "-1",
            "--no-show-signature",
            "--format=%as",
            "--",
            "*.py",
            "*.ipynb",
        ]
        with contextlib.suppress(OSError):
            done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True)
            return done.stdout.strip() or None
        return None
