"""Finds the user's own lines on the call stack, for error messages."""

import contextlib
import linecache
import os
import sys
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_NOT_THE_USERS = (_PACKAGE, contextlib.__file__, "<frozen ")
# What called this file is the `evergraph` command, not the program.
_PROGRAM_RUNNER = os.path.join(_PACKAGE, "legacy", "main_program.py")
_FRAMES_KEPT = 3


class Line(NamedTuple):
    filename: str
    lineno: int
    function: str

    @property
    def source(self) -> str:
        return linecache.getline(self.filename, self.lineno).strip()

    def __str__(self) -> str:
        place = f'  File "{self.filename}", line {self.lineno}, in {self.function}'
        return f"{place}\n    {self.source}" if self.source else place


class CallSite(tuple[Line, ...]):
    """The user's innermost frames, outermost first. It prints as a piece of a traceback."""

    __slots__ = ()

    def __str__(self) -> str:
        return "\n".join(map(str, self)) or "  (no line of the program)"


def is_internal(filename: str) -> bool:
    return filename.startswith(_NOT_THE_USERS)


def called_by_program() -> bool:
    """Whether the function that asks was called by the user's code, not by Evergraph's."""
    return not is_internal(sys._getframe(2).f_code.co_filename)


def capture() -> CallSite:
    """Where the user's program is now."""
    lines: list[Line] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and len(lines) < _FRAMES_KEPT:
        code = frame.f_code
        if not code.co_filename.startswith(_NOT_THE_USERS):
            lines.append(Line(code.co_filename, frame.f_lineno, code.co_name))
        elif code.co_filename == _PROGRAM_RUNNER:
            break
        frame = frame.f_back
    return CallSite(lines[::-1])
