"""Progbar: the progress line that `fit` prints, in Keras's format."""

import sys
import time
from collections.abc import Iterable
from typing import Any

import numpy as np


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    if seconds > 3600:
        return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    return f"{minutes}:{rest:02}" if seconds > 60 else f"{int(seconds)}s"


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.0f}{unit}"


class Progbar:
    """Shows the running mean of each value, or the latest if it is in `stateful_metrics`."""

    def __init__(
        self, target: int | None, width: int = 30, verbose: int = 1, interval: float = 0.05,
        stateful_metrics: Any = None, unit_name: str = "step",
    ) -> None:  # fmt: skip
        self.target, self.width, self.verbose, self.interval = target, width, verbose, interval
        self.stateful_metrics, self.unit_name = set(stateful_metrics or ()), unit_name
        self._sums: dict[str, tuple[Any, int]] = {}
        self._seen_so_far = self._line_length = 0
        self._start, self._shown_at = time.monotonic(), -np.inf

    def add(self, n: int, values: Iterable[tuple[str, Any]] | None = None) -> None:
        self.update(self._seen_so_far + n, values)

    def update(self, current: int, values: Iterable[tuple[str, Any]] | None = None) -> None:
        gained, self._seen_so_far = current - self._seen_so_far, current
        for name, value in values or ():
            total, count = self._sums.get(name, (0.0, 0))
            is_latest = name in self.stateful_metrics or not count + gained
            self._sums[name] = (value, 1) if is_latest else (total + value * gained, count + gained)
        now, is_done = time.monotonic(), self.target is not None and current >= self.target
        if self.verbose == 1 and (is_done or now - self._shown_at >= self.interval):
            line = self._bar(current) + self._timing(current, is_done) + self._means()
            padded, self._line_length, self._shown_at = (
                line.ljust(self._line_length),
                len(line),
                now,
            )
            print(f"\r{padded}", end="\n" * is_done, file=sys.stdout, flush=True)
        elif self.verbose == 2 and is_done:
            print(f"{current}/{self.target} - {now - self._start:.0f}s{self._means()}", flush=True)

    def _bar(self, current: int) -> str:
        if not self.target:
            return f"{current:7}/Unknown"
        filled = min(self.width * current // self.target, self.width)
        done = "=" * filled if current >= self.target or not filled else ">".rjust(filled, "=")
        return f"{current:{len(str(self.target))}}/{self.target} [{done:.<{self.width}}]"

    def _timing(self, current: int, is_done: bool) -> str:
        elapsed = time.monotonic() - self._start
        each = elapsed / current if current else 0
        if self.target is not None and not is_done:
            return f" - ETA: {_clock(each * (self.target - current))}"
        return f" - {elapsed:.0f}s {_duration(each)}/{self.unit_name}"

    def _means(self) -> str:
        means = {name: np.mean(total / count) for name, (total, count) in self._sums.items()}
        return "".join(
            f" - {name}: {x:{'.4f' if abs(x) > 1e-3 else '.4e'}}" for name, x in means.items()
        )
