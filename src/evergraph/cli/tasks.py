"""Runs several processes as one job: their output is labelled, and none outlives the job."""

import contextlib
import ctypes
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

_GRACE_S = 5.0
_POLL_S = 0.05
_LONGEST_LINE = 1 << 16
_PR_SET_PDEATHSIG = 1


@dataclass
class Task:
    name: str
    command: list[str]
    environment: dict[str, str]
    is_server: bool  # It never finishes by itself.


class _Labeller:
    """Copies one stream of a task, a whole line at a time."""

    def __init__(self, label: bytes, sink: BinaryIO) -> None:
        self._label, self._sink, self._unfinished = label, sink, b""

    def take(self, data: bytes) -> None:
        """Empty data means that the stream has ended."""
        lines = (self._unfinished + data).splitlines(keepends=True)
        waits = data and not data.endswith(b"\n") and len(lines[-1]) < _LONGEST_LINE
        self._unfinished = lines.pop() if waits else b""
        texts = (line.rstrip(b"\r\n") for line in lines)
        self._sink.write(b"".join(self._label + text + b"\n" for text in texts))
        self._sink.flush()


class _Job:
    def __init__(self) -> None:
        self.running: list[tuple[Task, subprocess.Popen[bytes]]] = []
        self._streams = selectors.DefaultSelector()

    def start(self, task: Task) -> None:
        process = subprocess.Popen(
            task.command,
            env=task.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # So that its own children can be stopped with it.
            preexec_fn=_die_with_parent if sys.platform == "linux" else None,
        )
        self.running.append((task, process))
        for stream, sink in ((process.stdout, sys.stdout), (process.stderr, sys.stderr)):
            assert stream
            labeller = _Labeller(f"[{task.name}] ".encode(), sink.buffer)
            self._streams.register(stream, selectors.EVENT_READ, labeller)

    def copy_output_until(self, is_done: Callable[[], Any], timeout: float = float("inf")) -> None:
        deadline = time.monotonic() + timeout
        while not is_done() and time.monotonic() < deadline:
            for key, _ in self._streams.select(_POLL_S):
                data = os.read(key.fd, _LONGEST_LINE)
                if not data:
                    self._streams.unregister(key.fileobj)
                key.data.take(data)

    def failure(self) -> tuple[Task, int] | None:
        return next(((t, p.returncode) for t, p in self.running if p.poll()), None)

    def is_finished(self) -> bool:
        return all(process.poll() is not None or task.is_server for task, process in self.running)

    def stop(self, first_signal: int) -> None:
        try:
            self._signal(first_signal)
            self.copy_output_until(
                lambda: all(process.poll() is not None for _, process in self.running), _GRACE_S
            )
        finally:
            self._signal(signal.SIGKILL)
            for _, process in self.running:
                process.wait()
        self.copy_output_until(lambda: not self._streams.get_map(), timeout=1.0)

    def _signal(self, number: int) -> None:
        for _, process in self.running:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def supervise(tasks: list[Task]) -> int:
    """Runs until all but the servers have finished, or any has failed. Returns the exit status."""
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # For nohup.
            signal.signal(number, lambda number, _: received.append(number))
    job = _Job()
    try:
        try:
            for task in tasks:
                job.start(task)
            job.copy_output_until(lambda: received or job.failure() or job.is_finished())
            failure = job.failure()
        finally:
            job.stop(signal.SIGINT if signal.SIGINT in received else signal.SIGTERM)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    if received:
        return 128 + received[0]
    if failure is None:
        return 0
    task, status = failure
    how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
    print(f"evergraph: {task.name} {how}, so the cluster was stopped", file=sys.stderr)
    return status if status > 0 else 128 - status
