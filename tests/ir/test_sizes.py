"""Expressions in symbols give what ints give, wherever their guards hold."""

import operator

import numpy as np
import pytest

from evergraph.backends.cpu.kernels.tape import Tape
from evergraph.ir import views
from evergraph.ir.refusals import NeedsFixedSize
from evergraph.ir.sizes import Symbols, ceil_divide, exact_quotient, larger, smaller

STEPS = [
    operator.add,
    operator.sub,
    lambda a, b: a * b % 97,
    lambda a, b: a // (b or 3),
    lambda a, b: a % (b or 3),
    lambda a, b: a if a < b else -b,
    lambda a, b: a + 1 if a == b else abs(b),
    larger,
    smaller,
]


def computed(seed, sizes):
    rng, pool = np.random.RandomState(seed), [*sizes, 2, 7, -3, sizes[0] * sizes[1]]
    for _ in range(7):
        operands = (pool[rng.randint(len(pool))] for _ in range(2))
        pool.append(STEPS[rng.randint(len(STEPS))](*operands))
    return pool


@pytest.mark.parametrize("seed", range(60))
def test_random_arithmetic_in_python_and_in_native_code(seed):
    symbols = Symbols([9, 5])
    sizes = computed(seed, symbols.symbols)
    tape = Tape([], {}, symbols=symbols, measured=sizes)
    assert tape.resize((9, 5)) == computed(seed, (9, 5))
    for values in np.random.RandomState(seed).randint(0, 14, [40, 2]).tolist():
        value = symbols.evaluator(values)
        expected = value and computed(seed, values)
        assert (value and list(map(value, sizes))) == tape.resize(values) == expected


def test_equal_expressions_are_one_object_and_need_no_guard():
    symbols = Symbols([9, 5])
    a, b = symbols.symbols
    assert (a + 1) * b is b + b * a
    assert a * (b - 1) * 6 // (2 * b - 2) is 3 * a
    assert -(-a // 4) is ceil_divide(a, 4)
    assert a * b - b * a == 0 and a > 1 and a * b != 1
    assert exact_quotient(a * 64, 16) is 4 * a and exact_quotient(a, b) is None
    assert [str(size) for size, _ in symbols.guards] == ["s0-2", "s1-2"]


def test_a_symbol_is_never_taken_for_its_hint():
    with pytest.raises(NeedsFixedSize):
        range(Symbols([9]).symbols[0])


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_of_a_symbolic_axis(step):
    for start in (None, 0, 2, -1, -4, 20):
        for stop in (None, 0, 3, -2, 20):
            symbols, item = Symbols([9]), slice(start, stop, step)
            part = views.indexed(views.fresh((*symbols.symbols,), np.dtype(np.int8)), [item])
            assert symbols.evaluator([9])
            for size in range(24):
                if value := symbols.evaluator([size]):
                    places = [value(part.offset) + i * step for i in range(value(part.shape[0]))]
                    assert places == list(range(size)[item])
