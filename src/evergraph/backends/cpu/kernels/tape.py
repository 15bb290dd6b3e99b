"""A list of calls with their arguments filled in, replayed by one call into native code."""

from __future__ import annotations

import copy
import ctypes
import functools
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from evergraph.backends.cpu.kernels import runner
from evergraph.backends.cpu.kernels.calls import (
    CONTROL,
    TURNS_DONE,
    Call,
    KernelChoice,
    thread_count,
)
from evergraph.backends.cpu.kernels.image import Image, interpreter
from evergraph.backends.cpu.kernels.jit import Kernel, compile_all, find_symbol
from evergraph.base import threads
from evergraph.ir.sizes import Size, Symbols, hint, larger, smaller
from evergraph.ir.views import Buffer, View

_TEAM_SYMBOLS = ("GOMP_parallel", "omp_get_thread_num", "sched_yield", "timespec_get")
_account = (ctypes.c_int64 * 3)(runner.MOST_CREDIT, 0, False)
_no_team = (ctypes.c_int64 * 3)(0, 0, True)
if hasattr(os, "register_at_fork"):  # OpenMP would wait for ever for the parent's threads.
    os.register_at_fork(after_in_child=lambda: _account.__setitem__(runner.DISBANDED, True))


class Tape:
    """Runs `calls` in order. One thread at a time may run a tape; others run copies.

    Each buffer is in `fixed`, at that offset from a run's base address; or in `movable`, and its
    address comes with each run; or is a constant or a size. If a run has several turns, the first
    `once` calls are left out of all but the first.
    """

    def __init__(
        self,
        calls: Sequence[Call],
        fixed: Mapping[Buffer, Any],
        movable: Sequence[Buffer] = (),
        symbols: Symbols | None = None,
        measured: Sequence[Any] = (),
        once: int = 0,
    ) -> None:
        self.calls, self._once = list(calls), once
        args = [arg for call in calls for arg in call.args]
        kernels = [call.kernel for call in calls] + [arg for arg in args if type(arg) is Kernel]
        compile_all(kernels + [k for arg in args if type(arg) is KernelChoice for k in arg.kernels])

        most = thread_count() if all(map(find_symbol, _TEAM_SYMBOLS)) else 1
        teams = [max(1, min(most, hint(call.tasks), call.threads or most)) for call in calls]
        # OpenMP ends the threads that a smaller team leaves out, so it is all of them or one.
        self.threads = most if max(teams, default=1) > 1 else 1

        # The control words, a run's turns, its base address and the movable buffers' come first.
        image = Image(symbols or Symbols())
        self._given = image.extend([0] * (CONTROL.size + 2 + len(movable))) + CONTROL.size
        self._own_address = image.extend([0])
        self._symbols = image.add_symbols()
        encoder = _Encoder(image, fixed, self._given + 1, movable, self._own_address)
        steps = [
            runner.Step(call.kernel.address, encoder.add(call), call.tasks, team, team == 1 < after)
            for call, team, after in zip(calls, teams, [*teams[1:], self.threads])
        ]
        self._steps = image.extend(word for step in steps for word in step)
        self._patches, self._patch_count = image.extend(encoder.patches), len(encoder.patches) // 3
        self._measured = slice(start := image.extend(measured), start + len(measured))
        self._margin = image.add_guards()
        self._instructions = np.array(image.instructions, np.int64)
        self._store_given = struct.Struct(f"{self._own_address}Q").pack_into
        self._set_up(np.array(image.words, np.uint64).view(np.int64))

    def _set_up(self, words: np.ndarray) -> None:
        self._words, address = words, words.ctypes.data
        self._memory = words.data
        words[self._own_address] = address
        self._counters = np.zeros((self.threads + 2) * runner.LINE, np.int64)
        self._times = np.zeros(len(self.calls) + 1, np.int64)
        header = runner.Header(
            words=address,
            steps=address + 8 * self._steps,
            step_count=len(self.calls),
            first_repeated=self._once,
            turns=address + 8 * self._given,
            patches=address + 8 * self._patches,
            patch_count=self._patch_count,
            counters=-(-self._counters.ctypes.data // 128) * 128,
            threads=self.threads,
            account=ctypes.addressof(_no_team if threads.role.works_alone else _account),
            times=self._times.ctypes.data,
            timed=False,
            worker=runner.worker().address,
            parallel=find_symbol("GOMP_parallel") or 0,
            thread_number=find_symbol("omp_get_thread_num") or 0,
            yield_core=find_symbol("sched_yield") or 0,
            clock=find_symbol("timespec_get") or 0,
        )
        self._header = (ctypes.c_uint64 * len(header))(*header)
        self._program = address, self._instructions.ctypes.data, len(self._instructions)
        self._entry = _entry()

    def copy(self) -> Tape:
        other = copy.copy(self)
        other._set_up(self._words.copy())
        return other

    def resize(self, values: Sequence[int]) -> list[int] | None:
        """Gives the symbols these values. Returns the `measured` sizes; None if a guard fails."""
        if values:
            self._words[self._symbols : self._symbols + len(values)] = values
            interpreter()(*self._program)
        return None if self._memory[self._margin] < 0 else self._words[self._measured].tolist()

    def run(
        self, addresses: Sequence[int] = (), base: int = 0, deadline: int = 0, turns: int = 1
    ) -> int:
        """Runs the calls without the GIL, and returns the status. `deadline` is a `time_ns()`."""
        self._store_given(self._memory, 0, 0, deadline, 0, turns, base, *addresses)
        self._entry(self._header)
        return self._memory[0]

    @property
    def turns_done(self) -> int:
        return self._memory[TURNS_DONE]

    def run_timed(self, *arguments: Any) -> tuple[int, np.ndarray]:
        """As `run`, but also returns the seconds that each call took."""
        timed = runner.Header._fields.index("timed")
        self._times[:] = 0
        self._header[timed] = find_symbol("timespec_get") is not None
        try:
            return self.run(*arguments), self._times[:-1] * 1e-9
        finally:
            self._header[timed] = False


@functools.cache
def _entry() -> Callable[[Any], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(runner.entry().address)


class _Encoder:
    """Turns args into words. A patch is the place of a word, that of an address, and an offset."""

    def __init__(
        self, image: Image, fixed: Mapping[Buffer, Any], base: int, movable: Any, own: int
    ) -> None:
        self._image, self._fixed, self._base, self._own = image, fixed, base, own
        self._addresses = {buffer: place for place, buffer in enumerate(movable, base + 1)}
        self._addresses[CONTROL.buffer] = own
        self.patches: list[Any] = []

    def add(self, call: Call) -> int:
        """The place of the call's args. The word before them is the address of its `when`."""
        args, words, patches = (call.when or 0, *call.args), [], []
        for index, arg in enumerate(args):
            if isinstance(arg, View):
                address, arg = self._located(arg)
                if address is not None:
                    patches.append((index, address, arg))
                    arg = 0
            words.append(arg if type(arg) in (int, Size) else _word(arg))
        start = self._image.extend(words)
        for index, address, offset in patches:
            self.patches += (start + index, address, offset)
        return start + 1

    def _located(self, view: View) -> tuple[int | None, Any]:
        """The place of the address that the view counts from, and its distance from that."""
        buffer, offset = view.buffer, view.offset * view.dtype.itemsize
        offset = offset if type(offset) is Size else int(offset)
        if buffer in self._addresses:
            return self._addresses[buffer], offset
        if buffer in self._fixed:
            return self._base, self._fixed[buffer] + offset
        if buffer.holds is not None:
            return self._own, 8 * self._image.place_of(buffer.holds)
        if buffer.contents is None:
            raise ValueError(f"{buffer} is neither fixed, movable nor constant.")
        return None, buffer.contents.ctypes.data + offset


def _word(arg: Any) -> Any:
    if isinstance(arg, Kernel):
        return arg.address
    if isinstance(arg, KernelChoice):
        addresses = [kernel.address for kernel in arg.kernels]
        steps = enumerate(zip(addresses, addresses[1:]))
        return addresses[0] + sum(
            smaller(larger(arg.place - i, 0), 1) * (b - a) for i, (a, b) in steps
        )
    if isinstance(arg, float | np.floating):
        return struct.unpack("Q", struct.pack("d", arg))[0]
    return int(arg)
