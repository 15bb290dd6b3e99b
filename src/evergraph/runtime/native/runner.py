"""The native loop behind a tape: patches addresses, then runs the calls on a team of threads.

The team meets once a run, not once a call. Each thread walks the calls by itself and waits only
for tasks that somebody has started, so a thread that has lost its core holds nobody up between
tasks. A thread takes its own share of a call's tasks first, which keeps neighbouring calls in
one cache, and then whatever is left of the others' shares.

OpenMP's own barrier does wait for every thread, and spins while it waits: with a core taken, a
run can lose several time slices there. So the process keeps an account of the time that the team
has saved and lost, and while that is in debt the calling thread runs all the tasks itself.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from evergraph.runtime.native.ir import BOOL, INT, POINTER, Function, Value, generator
from evergraph.runtime.native.jit import IS_ARM, IS_X86

Address = Any
LINE = 16  # Words between counters, so that no two share a cache line.
_SPINS_BEFORE_YIELDING = 200
_ABANDONED = 1 << 62
_BUSY = 1  # The word of `counters` that holds how long the calling thread worked.
MOST_CREDIT, _LONGEST_REST = 30_000_000, 250_000_000  # Nanoseconds.
_REST_PER_LOSS = 16
DISBANDED = 2  # The word of `account` that keeps the team from ever meeting again.


class Header(NamedTuple):
    steps: Address
    step_count: int
    patches: Address  # Rows of (address of an arg, index of a movable buffer, byte offset).
    patch_count: int
    addresses: Address
    status: Address  # Where the address of the status word is kept.
    counters: Address  # Tasks finished so far, then the next task of each thread's share.
    threads: int
    account: Address  # The team's credit, and the time until which it rests.
    times: Address
    timed: bool
    worker: Address
    parallel: Address
    thread_number: Address
    yield_core: Address
    clock: Address


class Step(NamedTuple):
    kernel: Address
    args: Address
    tasks: int
    threads: int  # 1 leaves the step to the calling thread.
    start: int  # The count of finished tasks at which the step may begin.
    publish: bool  # Whether other threads wait for this serial step.


@generator
def entry() -> Function:
    f = Function("run", [POINTER])
    header = f.arguments(Header)
    with f.loop(0, header.patch_count * 3, 3) as row:
        address = f.word(header.addresses, f.word(header.patches, row + 1))
        f.store(f.word(header.patches, row, POINTER), address + f.word(header.patches, row + 2))
    with f.loop(0, header.threads + 1) as line:
        f.store(f.word_address(header.counters, line * LINE), f.cast(0, INT))
    credit, resume = (f.word_address(header.account, i) for i in range(2))
    start = f.variable(0)
    with f.when(header.threads > 1):
        start.set(_now(f, header))
    resting = (f.load(resume, INT) - start.get()).is_index(_LONGEST_REST)
    resting |= f.word(header.account, DISBANDED).differs(0)
    for alone in f.either(header.threads.equals(1) | resting):
        if alone:
            f.call(header.worker, f.parameters[0])
            continue
        threads = f.convert("trunc", header.threads, "i32")
        f.call(header.parallel, header.worker, f.parameters[0], threads, f.cast(0, "i32"))
        end, busy = _now(f, header), f.word(header.counters, _BUSY)
        gain = (busy * (header.threads - 1) >> 1) - (end - start.get() - busy)
        balance = f.minimum(f.load(credit, INT) + gain, MOST_CREDIT)
        f.store(credit, f.maximum(balance, 0))
        with f.when(balance < 0):
            f.store(resume, end + f.minimum(balance * -_REST_PER_LOSS, _LONGEST_REST - 1))
    _note_time(f, header, header.step_count)
    return f


@generator
def worker() -> Function:
    f = Function("worker", [POINTER])
    header = f.arguments(Header)
    number, start = f.variable(0), f.variable(0)
    with f.when(header.threads > 1):
        number.set(f.convert("zext", f.call(header.thread_number, result="i32"), INT))
        start.set(_now(f, header))
    thread, finished = number.get(), header.counters
    status = f.load(header.status, POINTER)
    index = f.variable(0)
    with _flushing_denormals(f), f.repeat(lambda: index.get() < header.step_count):
        position = index.get()
        index.add(1)
        step = f.arguments(Step, f.word_address(header.steps, position * len(Step._fields)))
        with f.when(thread < step.threads):
            _wait(f, header, step.start)
            with f.when(thread.equals(0)):
                _note_time(f, header, position)
            for failed in f.either(_read(f, status).differs(0)):
                if failed:
                    _update(f, "max", finished, _ABANDONED)
                    index.set(header.step_count)
                else:
                    _run_step(f, header, step, position + 1, thread)
    with f.when((header.threads > 1) & thread.equals(0)):
        f.store(f.word_address(header.counters, _BUSY), _now(f, header) - start.get())
    return f


def _run_step(f: Function, header: Any, step: Any, epoch: Value, thread: Value) -> None:
    finished = header.counters
    for serial in f.either(step.threads.equals(1)):
        if serial:
            with f.loop(0, step.tasks) as task:
                f.call(step.kernel, step.args, task, thread)
            with f.when(step.publish):
                _update(f, "add", finished, 1)
            continue
        with f.loop(thread, thread + step.threads) as turn:
            owner = f.select(turn < step.threads, turn, turn - step.threads)
            first = owner * step.tasks // step.threads
            count = (owner + 1) * step.tasks // step.threads - first
            counter = f.word_address(header.counters, (owner + 1) * LINE)
            done = f.variable(0)
            with _claims(f, counter, epoch << 32, count) as claimed:
                f.call(step.kernel, step.args, first + claimed, thread)
                done.add(1)
            with f.when(done.get() > 0):
                _update(f, "add", finished, done.get())


@contextmanager
def _claims(f: Function, counter: Value, base: Value, count: Value) -> Iterator[Value]:
    """Runs the block for each task of a share that this thread gets first.

    The counter holds the step's number above the next task's, so it needs no reset between steps.
    """
    seen = f.variable(_read(f, counter))
    with f.repeat(lambda: f.maximum(seen.get(), base) < base + count):
        ticket = f.maximum(seen.get(), base)
        pair = f.value(
            "{i64, i1}", f"cmpxchg {counter}, {seen.get()}, {ticket + 1} monotonic monotonic"
        )
        with f.when(f.value(BOOL, f"extractvalue {pair}, 1")):
            yield ticket - base
        seen.set(_read(f, counter))


def _wait(f: Function, header: Any, goal: Value) -> None:
    spins = f.variable(0)
    with f.repeat(lambda: _read(f, header.counters) < goal):
        spins.add(1)
        for long in f.either(spins.get() > _SPINS_BEFORE_YIELDING):
            if long:
                f.call(header.yield_core, result="i32")
            elif IS_X86:
                f.intrinsic("x86.sse2.pause", "void")


def _read(f: Function, address: Value) -> Value:
    return f.value(INT, f"load atomic i64, {address} acquire, align 8")


def _update(f: Function, operation: str, address: Value, operand: Any) -> None:
    f.value(INT, f"atomicrmw {operation} {address}, {f.cast(operand, INT)} acq_rel")


def _note_time(f: Function, header: Any, index: Value) -> None:
    with f.when(header.timed):
        f.store(f.word_address(header.times, index), _now(f, header))


def _now(f: Function, header: Any) -> Value:
    timespec = f.allocate(2, INT)
    f.call(header.clock, timespec, f.cast(1, "i32"), result="i32")
    return f.word(timespec, 0) * 10**9 + (f.word(timespec, 1) & 0xFFFFFFFF)


@contextmanager
def _flushing_denormals(f: Function) -> Iterator[None]:
    if IS_X86:
        saved, changed = f.allocate(1, "i32"), f.allocate(1, "i32")
        f.intrinsic("x86.sse.stmxcsr", "void", saved)
        f.store(changed, f.load(saved, "i32") | 0x8040)
        f.intrinsic("x86.sse.ldmxcsr", "void", changed)
        yield
        f.intrinsic("x86.sse.ldmxcsr", "void", saved)
    elif IS_ARM:
        control = f.intrinsic("aarch64.get.fpcr", INT)
        f.intrinsic("aarch64.set.fpcr", "void", control | 1 << 24)
        yield
        f.intrinsic("aarch64.set.fpcr", "void", control)
    else:
        yield
