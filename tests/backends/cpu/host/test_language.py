"""Native functions give what Python would, and cannot reach outside their arrays."""

import numpy as np
import pytest

from evergraph.backends.cpu.host.language import along, native
from evergraph.backends.cpu.host.sharing import share_rows


@native
def collatz_steps(n):
    steps = 0
    while True:
        if n == 1:
            break
        n = 3 * n + 1 if n & 1 else n // 2
        steps += 1
    return steps


@native
def step_counts(starts, out):
    for i in along(starts, out):
        if not 0 < starts[i] < 100:
            continue
        out[i] = collatz_steps(starts[i])


@native
def item(x, index, width):
    return x[index : index + width][0]


@native
def heads(texts, out):
    for i in along(texts, out):
        assert len(texts[i]) > 0, "A string is empty"
        out[i] = texts[i][:1]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8"])
def test_it_runs_as_python_does(dtype):
    starts, found, wanted = np.arange(0, 120, dtype=dtype)[::3], np.zeros(40), np.zeros(40)
    step_counts(starts, found)
    wanted[1:34] = [collatz_steps.translated(n) for n in starts[1:34].tolist()]
    assert found.tolist() == wanted.tolist()


@pytest.mark.parametrize("index, width", [(-1, 1), (3, 1), (2, 2), (1, 0), (2**63, 2**63 + 1)])
@pytest.mark.parametrize("x", [np.arange(3), b"abc"])
def test_every_index_is_checked(x, index, width):
    assert item(x, 2, 1) == x[2]
    with pytest.raises(ValueError, match="out of range"):
        item(x, index, width)


def test_an_error_comes_back_from_a_kernel_that_let_go_of_the_gil():
    with pytest.raises(ValueError, match="sizes do not match"):
        step_counts(np.zeros(100_000, int), np.zeros(5))


def test_strings_are_read_and_made():
    out = np.empty(2, object)
    heads(np.array([b"ab", b"\0c"], object), out)
    assert out.tolist() == [b"a", b"\0"]
    for bad, message in ((b"", "is empty"), ("text", "must hold bytes"), (None, "must hold bytes")):
        with pytest.raises(ValueError, match=message):
            heads(np.array([b"a", bad], object), out)


def test_a_result_is_never_written_to_a_copy():
    with pytest.raises(TypeError, match="contiguous"):
        step_counts(np.ones(2, int), np.zeros(4)[::2])


def test_shared_rows_are_all_done():
    starts, out = np.full(11, 6), np.zeros(11)
    share_rows(step_counts, 10**9, [starts, out])
    assert out.tolist() == [8] * 11
