"""What `evergraph run NAME` runs when NAME is not a Python file: a shell script, or any command."""

import codecs
import contextlib
import hashlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import zipfile
from typing import NoReturn

from evergraph.base import messages, settings
from evergraph.legacy import environments, main_program
from evergraph.projects import environment

_SHELL_SUFFIXES = (".sh", ".bash")
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")


def locate(name: str) -> str:
    """The file of that name; or else the command, which may share its name with a package."""
    if os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py")):
        return name
    _put_our_pythons_first()
    return shutil.which(name) or name


def command_for(path: str) -> list[str] | None:
    """How the file is run, or None if this process should run it as Python."""
    if not os.path.isfile(path) or path.endswith((".py", ".ipynb")) or zipfile.is_zipfile(path):
        return None
    data = main_program.contents(path)
    text = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    first = os.fsdecode(text.partition(b"\n")[0])
    interpreter = first[2:].split() if first.startswith("#!") else []
    if b"\0" in data or path.lower().endswith((".bat", ".cmd")):
        return [os.path.abspath(path)]
    if "python" in first and interpreter or not (interpreter or path.endswith(_SHELL_SUFFIXES)):
        return None
    if not interpreter or not os.path.exists(interpreter[0]):
        interpreter = (
            [os.path.basename(interpreter[0]), *interpreter[1:]] if interpreter else ["bash"]
        )
    # No shell reads a script that was saved on Windows.
    if text != data and any(os.path.basename(word) in _SHELLS for word in interpreter):
        return [*interpreter, "-c", os.fsdecode(text), path]
    return [*interpreter, path]


def become(command: list[str]) -> NoReturn:
    """Replaces this process, as far as the system can."""
    sys.stdout.flush()
    try:
        if os.name != "posix":
            sys.exit(subprocess.call(command))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited.
        os.execvp(command[0], command)
    except OSError as error:
        main_program.fail(f"can't run {shlex.quote(command[0])}: {error.strerror}")


def move_to_project(path: str, arguments: list[str]) -> None:
    """Starts `evergraph ARGUMENTS` again in the environment that was set up for `path`, if any."""
    found = environment.around(path)
    if found and not found.is_running():
        messages.notice(f"using the project's environment, {found.path}")
        become([str(found.scripts / "evergraph"), *arguments])


def run(command: list[str]) -> NoReturn:
    _put_our_pythons_first()
    become(command)


def _put_our_pythons_first() -> None:
    identity = hashlib.sha256(os.fsencode(sys.executable)).hexdigest()[:16]
    pythons = settings.cache_folder("commands") / identity
    with contextlib.suppress(OSError):  # The environment's own `python` comes next.
        environments.write_pythons(pythons)
    folders = [str(pythons), sysconfig.get_path("scripts"), *os.get_exec_path()]
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys(folders))
