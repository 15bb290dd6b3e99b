"""Native code for the uniform numbers of `ops/random/streams.py`, bit for bit."""

from typing import NamedTuple

import numpy as np

from evergraph.backends.cpu.instructions import Vectors
from evergraph.backends.cpu.kernels.calls import Call, View, thread_count
from evergraph.backends.cpu.kernels.jit import LANES
from evergraph.backends.cpu.kernels.writer import KernelWriter, Value, generator
from evergraph.ir.sizes import (
    hint,
)
from evergraph.ops.random.streams import KEY_STEPS, MULTIPLIERS

# A batch is several vectors of blocks, so that the processor overlaps their long chains of rounds.
_BLOCKS = 2 * LANES
BATCH = 4 * _BLOCKS
_BATCHES_PER_TASK = 64
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


class _Drawing(NamedTuple):
    state: View
    offset: View
    out: View
    batches: int
    per_task: int


@generator
def _kernel(as_fractions: bool) -> KernelWriter:
    f = KernelWriter("philox")
    v, a = Vectors(f, _BLOCKS), f.arguments(_Drawing)
    key, family, start = (f.word(a.state, index) for index in range(3))
    start += f.load(a.offset, "i64")
    numbers = Value(f, v.type("i64"), f"<{', '.join(f'i64 {n}' for n in range(_BLOCKS))}>")

    def halves(wide: Value) -> list[Value]:
        high = v.binary("lshr", wide, v.literal(32, _INT64))
        return [f.convert("trunc", each, v.type("i32")) for each in (wide, high)]

    def product(word: Value, multiplier: int) -> list[Value]:
        return halves(
            v.binary("mul", f.convert("zext", word, v.type("i64")), v.literal(multiplier, _INT64))
        )

    def mixed(first: Value, second: Value, third: Value) -> Value:
        return v.binary("xor", v.binary("xor", first, second), third)

    first = f.parameters[1] * a.per_task
    with f.loop(first, f.minimum(first + a.per_task, a.batches)) as batch:
        counters = v.binary("add", v.repeated(start + batch * _BLOCKS), numbers)
        words, keys = [*halves(counters), *halves(v.repeated(family))], halves(v.repeated(key))
        for _ in range(10):
            p, q = product(words[0], MULTIPLIERS[0]), product(words[2], MULTIPLIERS[1])
            words = [mixed(q[1], words[1], keys[0]), q[0], mixed(p[1], words[3], keys[1]), p[0]]
            keys = [each + (step - 2**32) for each, step in zip(keys, KEY_STEPS)]
        if as_fractions:
            ones = [f.convert("bitcast", x & 0x7FFFFF | 0x3F800000, v.type("float")) for x in words]
            words = [v.binary("fsub", each, v.literal(1.0)) for each in ones]
        pairs = [f.shuffle(words[at], words[at + 1], range(2 * _BLOCKS)) for at in (0, 2)]
        f.store(
            a.out + batch * BATCH,
            f.shuffle(pairs[0], pairs[1], [i % 4 * _BLOCKS + i // 4 for i in range(BATCH)]),
        )
    return f


def uniform(state: View, offset: View, out: View) -> list[Call]:
    """Fills `out`, a multiple of BATCH long, with fractions or with whole words."""
    batches = out.size // BATCH
    tasks = max(1, min(thread_count(), hint(batches) // _BATCHES_PER_TASK))
    args = _Drawing(state, offset, out, batches, -(-batches // tasks))
    return [
        Call(
            _kernel(out.dtype.kind == "f"), args, tasks, [state.buffer, offset.buffer], [out.buffer]
        )
    ]
