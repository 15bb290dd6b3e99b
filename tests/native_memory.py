"""Runs native calls on NumPy arrays that end at an unreadable page and start after guard values."""

import ctypes
import mmap

import numpy as np

from evergraph.backends.cpu.kernels.calls import FLOAT32, Buffer, View, contiguous_strides
from evergraph.backends.cpu.kernels.tape import Tape

GUARD = 64
_libc = ctypes.CDLL(None)


def _fenced(count):
    """NaNs, so that whatever is read before it is written spoils the result."""
    size = -(-(count + GUARD) * 4 // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.float32)
    fence = ctypes.c_void_p(pages.ctypes.data + size)
    assert _libc.mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    floats = pages[size // 4 - count - GUARD : size // 4]
    floats[:] = np.nan
    return floats


class Memory:
    def __init__(self):
        self.floats = {}

    def empty(self, *shape):
        count = int(np.prod(shape))
        buffer = Buffer(4 * count)
        self.floats[buffer] = _fenced(count)
        return View(buffer, 0, shape, contiguous_strides(shape), FLOAT32)

    def put(self, array, order=None):
        """A view of a copy of `array`, whose axes lie in memory in `order`."""
        array = np.asarray(array)
        order = list(range(array.ndim) if order is None else order)
        view = self.empty(*(array.shape[axis] for axis in order))
        strides = tuple(view.strides[order.index(axis)] for axis in range(array.ndim))
        view = view._replace(shape=array.shape, strides=strides)
        self.get(view)[...] = array
        return view

    def get(self, view):
        start = self.floats[view.buffer][GUARD + view.offset :]
        return np.lib.stride_tricks.as_strided(start, view.shape, [4 * s for s in view.strides])

    def run(self, calls):
        for call in calls:
            mentioned = {*call.reads, *call.writes}
            assert {arg.buffer for arg in call.args if isinstance(arg, View)} <= mentioned
            for buffer in mentioned:
                if buffer not in self.floats and buffer.contents is None:
                    self.floats[buffer] = _fenced(-(-buffer.nbytes // 4))
        addresses = {key: x.ctypes.data + 4 * GUARD for key, x in self.floats.items()}
        Tape(calls, addresses).run()
        assert all(np.isnan(floats[:GUARD]).all() for floats in self.floats.values())

    def check(self, view, expected, tolerance=3e-6):
        """Errors are measured against the largest expected value."""
        expected = np.asarray(expected)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1.0)
        np.testing.assert_allclose(self.get(view), expected, rtol=0, atol=tolerance * scale)
