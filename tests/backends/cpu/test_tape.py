import os
import signal
import threading

import numpy as np
import pytest

from evergraph.backends.cpu.kernels import jit
from evergraph.backends.cpu.kernels.calls import CONTROL, Call, constant, scratch
from evergraph.backends.cpu.kernels.jit import Kernel
from evergraph.backends.cpu.kernels.tape import Tape
from evergraph.base import settings

# target[task] = source[last - task] * factor
REVERSE = """
define void @kernel(ptr %args, i64 %task, i64 %thread) {
  %words = load {ptr, ptr, i64, double}, ptr %args
  %source = extractvalue {ptr, ptr, i64, double} %words, 0
  %target = extractvalue {ptr, ptr, i64, double} %words, 1
  %last = extractvalue {ptr, ptr, i64, double} %words, 2
  %wide = extractvalue {ptr, ptr, i64, double} %words, 3
  %factor = fptrunc double %wide to float
  %index = sub i64 %last, %task
  %from = getelementptr float, ptr %source, i64 %index
  %to = getelementptr float, ptr %target, i64 %task
  %x = load float, ptr %from
  %y = fmul float %x, %factor
  store float %y, ptr %to
  ret void
}"""
FAIL = """
define void @kernel(ptr %args, i64 %task, i64 %thread) {
  %status = load ptr, ptr %args
  store i64 7, ptr %status
  ret void
}"""


def reverse(source, target, factor, threads=0):
    args = [source, target, source.size - 1, factor]
    return Call(Kernel(REVERSE), args, source.size, [source.buffer], [target.buffer], threads)


def test_each_call_sees_all_of_the_one_before_from_many_threads():
    def check(results):
        a, b = scratch(37), scratch(37)
        calls = []
        for i in range(100):
            calls += [reverse(a, b, 2.0, threads=i % 3), reverse(b, a, -0.5, threads=i % 2)]
        spare = np.zeros(37, np.float32)
        tape = Tape(calls[:-2], {b.buffer: spare.ctypes.data}, [a.buffer])
        for i in range(30):
            x = np.arange(37, dtype=np.float32) + i
            tape.run([x.ctypes.data])
            results.append(np.array_equal(x, -(np.arange(37) + i)))

    results = []
    threads = [threading.Thread(target=check, args=(results,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 90


@pytest.mark.parametrize("tasks", [1, 5])
def test_a_status_stops_the_tape(tasks):
    source, target = constant(np.ones(4, np.float32)), scratch(4)
    fail = Call(Kernel(FAIL), [CONTROL], tasks, [], [])
    calls = [reverse(source, target, 2.0), fail, *[reverse(source, target, 3.0)] * 3]
    y = np.zeros(4, np.float32)
    status, seconds = Tape(calls, {}, [target.buffer]).run_timed([y.ctypes.data])
    assert y.tolist() == [2] * 4 and status == 7
    assert seconds.shape == (5,) and seconds[0] > 0 and seconds[-1] == 0


def test_denormals_are_flushed_only_during_a_run():
    source, target = constant(np.full(8, 1e-30, np.float32)), scratch(8)
    y = np.ones(8, np.float32)
    Tape([reverse(source, target, 1e-10)], {target.buffer: y.ctypes.data}).run()
    assert not y.any()
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_an_empty_tape_runs_and_a_buffer_needs_a_place():
    Tape([], {}).run()
    with pytest.raises(ValueError, match="neither fixed"):
        Tape([reverse(scratch(1), scratch(1), 1.0)], {})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_runs_without_its_parents_threads():
    source, target, y = constant(np.ones(64, np.float32)), scratch(64), np.zeros(64, np.float32)
    tape = Tape([reverse(source, target, 2.0)], {target.buffer: y.ctypes.data})
    tape.run()
    child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        y[:] = 0
        tape.run()
        os._exit(int(y.sum()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 128


def test_equal_sources_are_one_kernel():
    assert Kernel(REVERSE) is Kernel(REVERSE[:9] + REVERSE[9:])


def test_external_symbols_are_found_or_named():
    source = "declare float @{0}(float)\n" + FAIL.replace(
        "ret void", "%x = call float @{0}(float 1.0)\nstore float %x, ptr %status\nret void"
    ).replace("{\n", "{{\n").replace("\n}", "\n}}")
    out, y = scratch(2), np.zeros(2, np.float32)
    call = Call(Kernel(source.format("tanhf"), optimize=False), [out], 1, [], [out.buffer])
    Tape([call], {out.buffer: y.ctypes.data}).run()
    assert y[0] == pytest.approx(np.tanh(1))
    with pytest.raises(LookupError, match="no_such_function"):
        jit.compile_all([Kernel(source.format("no_such_function"))])


def test_the_cache_survives_damage_and_a_bad_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EVERGRAPH_CACHE", str(tmp_path))
    assert Kernel(FAIL + "; cached").address
    (file,) = settings.cache_folder("kernels").iterdir()
    assert jit._read_cached(file.name)
    file.write_bytes(file.read_bytes()[:-9])
    assert jit._read_cached(file.name) is None
    monkeypatch.setenv("EVERGRAPH_CACHE", str(file))
    assert Kernel(FAIL + "; not cached").address
