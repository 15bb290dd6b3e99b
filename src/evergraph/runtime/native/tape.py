"""A list of calls with their addresses filled in, replayed by one call into native code."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from evergraph.runtime.native import runner
from evergraph.runtime.native.calls import Buffer, Call, View, thread_count
from evergraph.runtime.native.jit import Kernel, compile_all, find_symbol

_WORD = (1 << 64) - 1
_INT64 = np.dtype(np.int64)
_TEAM_SYMBOLS = ("GOMP_parallel", "omp_get_thread_num", "sched_yield", "timespec_get")
_account = (ctypes.c_int64 * 3)(runner.MOST_CREDIT, 0, False)
if hasattr(os, "register_at_fork"):  # OpenMP would wait for ever for the parent's threads.
    os.register_at_fork(after_in_child=lambda: _account.__setitem__(runner.DISBANDED, True))


class Tape:
    """Runs `calls` in order. One thread at a time may run a tape, since it owns its scratch.

    Each buffer is in `fixed`, or in `movable` (its address comes with each run), or has
    `contents`. Once a kernel stores a non-zero 8-byte word in `status`, no further call runs;
    the caller reads that word, and clears it before the next run.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        fixed: Mapping[Buffer, int],
        movable: Sequence[Buffer] = (),
        status: Buffer | None = None,
    ) -> None:
        self.calls = list(calls)
        kernels = [call.kernel for call in calls]
        kernels += [arg for call in calls for arg in call.args if type(arg) is Kernel]
        compile_all(kernels)

        threads = thread_count() if all(map(find_symbol, _TEAM_SYMBOLS)) else 1
        teams = [max(1, min(threads, call.tasks, call.threads or threads)) for call in calls]
        # OpenMP ends the threads that a smaller team leaves out, so it is all of them or one.
        self.threads = threads if max(teams, default=1) > 1 else 1
        self._counters = np.zeros((self.threads + 2) * runner.LINE, np.int64)
        counters = -(-self._counters.ctypes.data // 128) * 128

        status = status or Buffer(8, np.zeros(1, np.int64))
        args = [View(status, 0, (), (), _INT64), *(arg for call in calls for arg in call.args)]
        self._status = status
        self._words, self._patches = _encode(args, fixed, movable)
        self._steps = _schedule(calls, teams, self._words.ctypes.data + 8)
        self._addresses = (ctypes.c_uint64 * len(movable))()
        self._times = np.zeros(len(calls) + 1, np.int64)
        header = runner.Header(
            steps=self._steps.ctypes.data,
            step_count=len(calls),
            patches=self._patches.ctypes.data,
            patch_count=len(self._patches),
            addresses=ctypes.addressof(self._addresses),
            status=self._words.ctypes.data,
            counters=counters,
            threads=self.threads,
            account=ctypes.addressof(_account),
            times=self._times.ctypes.data,
            timed=False,
            worker=runner.worker().address,
            parallel=find_symbol("GOMP_parallel") or 0,
            thread_number=find_symbol("omp_get_thread_num") or 0,
            yield_core=find_symbol("sched_yield") or 0,
            clock=find_symbol("timespec_get") or 0,
        )
        self._header = (ctypes.c_uint64 * len(header))(*header)
        self._store_addresses = struct.Struct(f"{len(movable)}Q").pack_into
        self._entry = _entry()

    def run(self, addresses: Sequence[int] = ()) -> None:
        """Runs the calls without the GIL, given the address of each movable buffer."""
        self._store_addresses(self._addresses, 0, *addresses)
        self._entry(self._header)

    def run_timed(self, addresses: Sequence[int] = ()) -> np.ndarray:
        """Runs the calls, and returns the seconds that each took."""
        timed = runner.Header._fields.index("timed")
        self._times[:] = 0
        self._header[timed] = find_symbol("timespec_get") is not None
        try:
            self.run(addresses)
        finally:
            self._header[timed] = False
        nanoseconds = self._times
        nanoseconds[nanoseconds == 0] = nanoseconds[-1]  # Calls that a status cut off.
        return np.maximum(np.diff(nanoseconds), 0) * 1e-9


@functools.cache
def _entry() -> Callable[[Any], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(runner.entry().address)


def _encode(
    args: Sequence[Any], fixed: Mapping[Buffer, int], movable: Sequence[Buffer]
) -> tuple[np.ndarray, np.ndarray]:
    """The args as words, and the patches that put the movable buffers' addresses in them."""
    slots = {buffer: index for index, buffer in enumerate(movable)}
    words = np.empty(len(args), np.uint64)
    base = words.ctypes.data
    values: list[int] = []
    patches = []
    for arg in args:
        if type(arg) is int:
            value = arg
        elif isinstance(arg, View):
            buffer, value = arg.buffer, int(arg.offset) * arg.dtype.itemsize
            if buffer in slots:
                patches.append((base + 8 * len(values), slots[buffer], value))
            elif buffer in fixed:
                value += fixed[buffer]
            elif buffer.contents is not None:
                value += buffer.contents.ctypes.data
            else:
                raise ValueError(f"{buffer} is neither fixed, movable nor constant.")
        elif isinstance(arg, Kernel):
            value = arg.address
        elif isinstance(arg, float | np.floating):
            (value,) = struct.unpack("Q", struct.pack("d", arg))
        else:
            value = int(arg)
        values.append(value & _WORD)
    words[:] = values
    return words, np.array(patches, np.int64).reshape(-1, 3)


def _schedule(calls: Sequence[Call], teams: Sequence[int], args: int) -> np.ndarray:
    steps, finished = [], 0
    for call, team, next_team in zip(calls, teams, [*teams[1:], 1]):
        publish = team == 1 and next_team > 1
        steps.append(runner.Step(call.kernel.address, args, call.tasks, team, finished, publish))
        finished += call.tasks if team > 1 else publish
        args += 8 * len(call.args)
    return np.array(steps, np.int64)
