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

from evergraph.backends.cpu.kernels.jit import IS_ARM, IS_X86
from evergraph.backends.cpu.kernels.writer import BOOL, INT, POINTER, KernelWriter, Value, generator

Address = Any
LINE = 16  # Words between counters, so that no two share a cache line.
_SPINS_BEFORE_YIELDING = 200
_ABANDONED = 1 << 62
_BUSY = 1  # The word of `counters` that holds how long the calling thread worked.
MOST_CREDIT, _LONGEST_REST = 30_000_000, 250_000_000  # Nanoseconds.
_REST_PER_LOSS = 16
DISBANDED = 2  # The word of `account` that keeps the team from ever meeting again.


class Header(NamedTuple):
    words: Address  # The tape's memory. The first word is the status.
    steps: Address
    step_count: int
    first_repeated: int  # Where every turn after the first begins.
    turns: Address
    patches: Address  # Rows of (the place of an arg, the place of an address, a byte offset).
    patch_count: int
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
    args: int  # Their place among the words.
    tasks: int
    threads: int  # 1 leaves the step to the calling thread.
    publish: bool  # Whether other threads wait for this serial step.


@generator
def entry() -> KernelWriter:
    f = KernelWriter("run", [POINTER])
    header = f.arguments(Header)
    with f.loop(0, header.patch_count * 3, 3) as row:
        place, source, offset = (f.word(header.patches, row + i) for i in range(3))
        address = f.word(header.words, source) + offset
        # Most stay as they were, and a store would take their lines from the other cores.
        with f.when(f.word(header.words, place).differs(address)):
            f.store(f.word_address(header.words, place), address)
    with f.loop(0, header.threads + 1) as line:
        f.store(f.word_address(header.counters, line * LINE), f.cast(0, INT))
    credit, resume = (f.word_address(header.account, i) for i in range(2))
    start = f.variable(0)
    with f.when(header.threads > 1):
        start.set(now(f, header.clock))
    resting = (f.load(resume, INT) - start.get()).is_index(_LONGEST_REST)
    resting |= f.word(header.account, DISBANDED).differs(0)
    for alone in f.either(header.threads.equals(1) | resting):
        if alone:
            f.call(header.worker, f.parameters[0])
            continue
        threads = f.convert("trunc", header.threads, "i32")
        f.call(header.parallel, header.worker, f.parameters[0], threads, f.cast(0, "i32"))
        end, busy = now(f, header.clock), f.word(header.counters, _BUSY)
        gain = (busy * (header.threads - 1) >> 1) - (end - start.get() - busy)
        balance = f.minimum(f.load(credit, INT) + gain, MOST_CREDIT)
        f.store(credit, f.maximum(balance, 0))
        with f.when(balance < 0):
            f.store(resume, end + f.minimum(balance * -_REST_PER_LOSS, _LONGEST_REST - 1))
    return f


@generator
def worker() -> KernelWriter:
    f = KernelWriter("worker", [POINTER])
    header = f.arguments(Header)
    number, start = f.variable(0), f.variable(0)
    with f.when(header.threads > 1):
        number.set(f.convert("zext", f.call(header.thread_number, result="i32"), INT))
        start.set(now(f, header.clock))
    thread, finished = number.get(), header.counters
    index, epoch, turns = f.variable(0), f.variable(0), f.variable(f.load(header.turns, INT))
    goal = f.variable(0)  # The count of finished tasks at which the next step may begin.
    with _flushing_denormals(f), f.repeat(lambda: index.get() < header.step_count):
        position, ready = index.get(), goal.get()
        index.add(1)
        epoch.add(1)
        with f.when(index.get().equals(header.step_count) & (turns.get() > 1)):
            turns.add(-1)
            index.set(header.first_repeated)
        step = f.arguments(Step, f.word_address(header.steps, position * len(Step._fields)))
        goal.add(f.select(step.threads > 1, step.tasks, f.convert("zext", step.publish, INT)))
        with f.when(thread < step.threads), _timed(f, header, position, thread):
            _wait(f, header, ready)
            for stopped in f.either(_read(f, header.words).differs(0)):
                if stopped:
                    _update(f, "max", finished, _ABANDONED)
                    index.set(header.step_count)
                else:
                    _run_step(f, header, step, epoch.get(), thread)
    with f.when((header.threads > 1) & thread.equals(0)):
        f.store(f.word_address(header.counters, _BUSY), now(f, header.clock) - start.get())
    return f


def _run_step(f: KernelWriter, header: Any, step: Any, epoch: Value, thread: Value) -> None:
    finished, args = header.counters, f.word_address(header.words, step.args)
    wanted = f.variable(1, BOOL)
    with f.when(f.word(args, -1).differs(0)):
        wanted.set(f.value("i8", f"load i8, {f.word(args, -1, POINTER)}").differs(0))
    for serial in f.either(step.threads.equals(1)):
        if serial:
            with f.when(wanted.get()), f.loop(0, step.tasks) as task:
                f.call(step.kernel, args, task, thread)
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
                with f.when(wanted.get()):
                    f.call(step.kernel, args, first + claimed, thread)
                done.add(1)
            with f.when(done.get() > 0):
                _update(f, "add", finished, done.get())


@contextmanager
def _claims(f: KernelWriter, counter: Value, base: Value, count: Value) -> Iterator[Value]:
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


def _wait(f: KernelWriter, header: Any, goal: Value) -> None:
    spins = f.variable(0)
    with f.repeat(lambda: _read(f, header.counters) < goal):
        spins.add(1)
        for long in f.either(spins.get() > _SPINS_BEFORE_YIELDING):
            if long:
                f.call(header.yield_core, result="i32")
            elif IS_X86:
                f.intrinsic("x86.sse2.pause", "void")


def _read(f: KernelWriter, address: Value) -> Value:
    return f.value(INT, f"load atomic i64, {address} acquire, align 8")


def _update(f: KernelWriter, operation: str, address: Value, operand: Any) -> None:
    f.value(INT, f"atomicrmw {operation} {address}, {f.cast(operand, INT)} acq_rel")


@contextmanager
def _timed(f: KernelWriter, header: Any, index: Value, thread: Value) -> Iterator[None]:
    def add(sign: int) -> None:
        with f.when(header.timed & thread.equals(0)):
            total = f.word(header.times, index) + now(f, header.clock) * sign
            f.store(f.word_address(header.times, index), total)

    add(-1)
    yield
    add(1)


def now(f: KernelWriter, clock: Value) -> Value:
    """In nanoseconds. `clock` is the address of `timespec_get`."""
    timespec = f.allocate(2, INT)
    f.call(clock, timespec, f.cast(1, "i32"), result="i32")
    return f.word(timespec, 0) * 10**9 + (f.word(timespec, 1) & 0xFFFFFFFF)


@contextmanager
def _flushing_denormals(f: KernelWriter) -> Iterator[None]:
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
