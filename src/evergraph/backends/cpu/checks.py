"""The calls that stop a tape: a failed check, a deadline, and the end of a loop."""

from evergraph.backends.cpu.kernels.calls import CONTROL, DEADLINE, STATUS, TURNS_DONE, Call
from evergraph.backends.cpu.kernels.jit import find_symbol
from evergraph.backends.cpu.kernels.runner import now
from evergraph.backends.cpu.kernels.writer import INT, POINTER, KernelWriter, Value, generator
from evergraph.ir.views import View

FAILED, ENDED = 1, 2


def _operands(f: KernelWriter) -> list[Value]:
    return [f.word(f.parameters[0], index, POINTER) for index in range(2)]


def _stop(f: KernelWriter, control: Value, condition: Value, status: int) -> None:
    with f.when(condition):
        f.store(f.word_address(control, STATUS), f.cast(status, INT))


@generator
def _check_kernel() -> KernelWriter:
    f = KernelWriter("check")
    control, flag = _operands(f)
    _stop(f, control, f.load(flag, "i32").differs(0), FAILED)
    return f


def check(flag: View) -> list[Call]:
    return [Call(_check_kernel(), [CONTROL, flag], 1, [flag.buffer], [])]


@generator
def _deadline_kernel() -> KernelWriter:
    f = KernelWriter("deadline")
    control, clock = _operands(f)
    deadline = f.word(control, DEADLINE)
    with f.when(deadline.differs(0) & f.word(f.parameters[0], 1).differs(0)):
        _stop(f, control, now(f, clock) > deadline, FAILED)
    return f


def check_deadline() -> Call:
    return Call(_deadline_kernel(), [CONTROL, find_symbol("timespec_get") or 0], 1, [], [])


@generator
def _turn_kernel() -> KernelWriter:
    f = KernelWriter("end of turn")
    control, goes_on = _operands(f)
    f.store(f.word_address(control, TURNS_DONE), f.word(control, TURNS_DONE) + 1)
    _stop(f, control, f.value("i8", f"load i8, {goes_on}").equals(0), ENDED)
    return f


def end_turn(goes_on: View) -> Call:
    return Call(_turn_kernel(), [CONTROL, goes_on], 1, [goes_on.buffer], [])
