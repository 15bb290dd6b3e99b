"""Prints uncaught exceptions without Evergraph's own frames, unless EVERGRAPH_TRACEBACK=full."""

import functools
import re
import sys
import threading
import traceback
from types import TracebackType

from evergraph.base import callsite, messages, settings
from evergraph.legacy import loader, ownership

_STARTERS = ("evergraph.cli.main", "evergraph.legacy.main_script")
_AS_IN_PYTHON2 = re.compile(
    r"bytes|'(map|filter|zip|range|dict_\w+)'|'float' object cannot be|indices must be integers"
    r"|attribute '(decode|next)'"
)


@functools.cache
def install() -> None:
    if settings.TRACEBACK.get() == "full":
        return
    print_exception, print_thread_exception = sys.excepthook, threading.excepthook

    def excepthook(
        kind: type[BaseException], error: BaseException, _: TracebackType | None
    ) -> None:
        trim(error)
        print_exception(kind, error, error.__traceback__)
        _suggest_python2(error)

    def thread_excepthook(raised: threading.ExceptHookArgs) -> None:
        if (error := raised.exc_value) is not None:
            trim(error)
            raised = threading.ExceptHookArgs(
                (raised.exc_type, error, error.__traceback__, raised.thread)
            )
        print_thread_exception(raised)
        _suggest_python2(error)

    sys.excepthook, threading.excepthook = excepthook, thread_excepthook


def _suggest_python2(error: BaseException | None) -> None:
    if isinstance(error, TypeError | AttributeError) and _AS_IN_PYTHON2.search(str(error)):
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if frames and loader.is_guessed_python3(frames[-1].f_code.co_filename):
            messages.notice("if this program was written for Python 2, run it with --python 2")


def trim(error: BaseException) -> None:
    """Drops our frames from an exception and from those that led to it."""
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        each = pending.pop()
        if each is not None and id(each) not in seen:
            seen.add(id(each))
            each.__traceback__ = _without_our_frames(each.__traceback__)
            pending += [each.__cause__, each.__context__]


def _without_our_frames(entry: TracebackType | None) -> TracebackType | None:
    """Libraries that we called count as ours; those that the user called do not."""
    kept: list[TracebackType] = []
    ours = False
    while entry is not None:
        frame = entry.tb_frame
        filename = frame.f_code.co_filename
        if callsite.is_internal(filename):
            ours = ours or not filename.startswith("<frozen ")
            if frame.f_globals.get("__name__") in _STARTERS:
                kept.clear()  # All that came before only started the program.
        elif not ours or (ownership.is_users(filename) and not _is_generated(filename)):
            ours = False
            kept.append(entry)
        entry = entry.tb_next
    trimmed = None
    for entry in reversed(kept):
        trimmed = TracebackType(trimmed, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return trimmed


def _is_generated(filename: str) -> bool:
    return filename.startswith("<") and filename != "<string>"
