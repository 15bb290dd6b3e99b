"""Keeps slow work on a source file in the user's cache folder, never beside the file."""

import contextlib
import functools
import glob
import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from evergraph.base import settings

Result = TypeVar("Result")

_WORTH_KEEPING_S = 0.002


@functools.cache
def _translator_version() -> bytes:
    pattern = os.path.join(glob.escape(os.path.dirname(__file__)), "**", "*.py")
    stamps = [os.stat(path).st_mtime_ns for path in sorted(glob.glob(pattern, recursive=True))]
    return repr(stamps).encode()


def remembered(kind: str, filename: str, inputs: bytes, compute: Callable[[], Result]) -> Result:
    """`compute()`, or what it gave before for the same `inputs`. A file has one entry of a kind."""
    name = repr((kind, filename, __file__, sys.version, sys.flags.optimize))
    path = settings.cache_folder("source") / hashlib.sha256(name.encode()).hexdigest()[:32]
    key = _translator_version() + inputs
    with contextlib.suppress(OSError), open(path, "rb") as file:
        digest, stored = file.read(32), file.read()
        if digest == hashlib.sha256(key + stored).digest():
            return pickle.loads(stored)
    started = time.process_time()
    result = compute()
    if time.process_time() - started > _WORTH_KEEPING_S:
        stored, draft = pickle.dumps(result), f"{path}.{os.urandom(4).hex()}"
        with contextlib.suppress(OSError):
            os.makedirs(path.parent, mode=0o700, exist_ok=True)
            with open(draft, "wb") as entry:
                entry.write(hashlib.sha256(key + stored).digest() + stored)
            os.replace(draft, path)
    return result
