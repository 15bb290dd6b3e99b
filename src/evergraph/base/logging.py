"""`tf.logging`: Python's logger named "tensorflow", which programs also configure by that name."""

import collections
import logging
import sys
from logging import DEBUG as DEBUG, ERROR as ERROR, FATAL as FATAL, INFO as INFO, WARN as WARN
from typing import Any

_logger = logging.getLogger("tensorflow")
_calls_from_line: collections.Counter[tuple[str, int]] = collections.Counter()


class _Handler(logging.Handler):
    """Writes `INFO:tensorflow:text` to stderr, unless a handler of the root logger will show it."""

    def emit(self, record: logging.LogRecord) -> None:
        shown_by_root = _logger.propagate and any(
            type(each) is logging.StreamHandler
            and each.stream in (sys.stderr, sys.stdout)
            and each.level <= record.levelno
            for each in logging.root.handlers
        )
        if not shown_by_root:
            try:
                sys.stderr.write(self.format(record) + "\n")
                sys.stderr.flush()
            except Exception:
                self.handleError(record)


_handler = _Handler()
_handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
_logger.addHandler(_handler)


def is_not_shown_already(record: logging.LogRecord) -> bool:
    """A filter for absl's handler, which would otherwise print each of our lines again."""
    return record.name != _logger.name or _handler not in _logger.handlers


def get_logger() -> logging.Logger:
    return _logger


def get_verbosity() -> int:
    return _logger.getEffectiveLevel()


def set_verbosity(v: Any = None, verbosity: Any = None) -> None:
    _logger.setLevel(verbosity if v is None else v)


def flush() -> None:
    for handler in _logger.handlers:
        handler.flush()


# Bound methods, so that a record carries the line of the caller.
debug = _logger.debug
info = _logger.info
warn = warning = _logger.warning
error = _logger.error
fatal = _logger.critical
log = vlog = _logger.log


def TaskLevelStatusMessage(msg: Any) -> None:
    _logger.error(msg, stacklevel=2)


def log_if(level: int, msg: Any, condition: Any, *args: Any) -> None:
    if condition:
        _logger.log(level, msg, *args, stacklevel=2)


def log_every_n(level: int, msg: Any, n: int, *args: Any) -> None:
    if _earlier_calls() % n == 0:
        _logger.log(level, msg, *args, stacklevel=2)


def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    if _earlier_calls() < n:
        _logger.log(level, msg, *args, stacklevel=2)


def _earlier_calls() -> int:
    caller = sys._getframe(2)
    line = caller.f_code.co_filename, caller.f_lineno
    _calls_from_line[line] += 1
    return _calls_from_line[line] - 1
