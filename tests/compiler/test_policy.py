"""When code is compiled, for which sizes, and how much of it is kept."""

import itertools

import torch

from evergraph.compiler.policy import Pace, Variants

_addresses = itertools.count()


class Code:
    def __init__(self, key, symbols, constant_bytes):
        self.shapes, self._symbols = str(list(key[1:])), symbols
        self.constants = {next(_addresses): constant_bytes}

    def sized(self, values):
        return self if self._symbols.evaluator(values) else None


def served(variants, runs, constant_bytes=0, assume=lambda key: None):
    """For each run's shapes, those that its code was compiled for."""

    def build(key, symbols):
        assume(key)
        return Code(key, symbols, constant_bytes)

    found = [variants.find(((), *map(torch.Size, shapes)), build) for shapes in runs]
    return [each and each.shapes for each in found]


def test_nothing_is_compiled_before_the_first_wait_is_over():
    assert served(Variants(Pace(3, 2), True), [[[4]]] * 4) == [None, None, "[(4,)]", "[(4,)]"]


def test_two_shapes_stay_fixed():
    shapes = served(Variants(Pace(1, 2), True), [[[4]], [[9]], [[9]], [[4]]])
    assert shapes == ["[(4,)]", None, "[(9,)]", "[(4,)]"]


def test_sizes_that_change_become_symbols_and_equal_ones_share():
    runs = [[[n, 8], [n, m]] for n, m in [(4, 5), (6, 3), (7, 7), (30, 2)]]
    assert served(Variants(Pace(1, 2), True), runs)[2:] == ["[(s0, 8), (s0, s1)]"] * 2


def test_a_back_end_without_symbols_waits_for_a_shape_to_recur():
    variants = Variants(Pace(1, 2), False)
    assert not any(served(variants, [[[n]] for n in range(2, 40)])[1:])
    assert variants.is_outrun
    assert served(variants, [[[50]]] * 20)[-2:] == [None, "[(50,)]"]


def test_a_costly_trace_waits_for_a_shape_that_most_runs_have():
    assert not any(served(Variants(Pace(2, 100, share=0.7), False), [[[n % 3]] for n in range(30)]))


def test_traces_whose_guards_keep_failing_grow_rare():
    traced = []

    def only_this_size(key):
        traced.append(key[1][0] == getattr(key[1][0], "hint", 0))

    served(Variants(Pace(1, 2), True), [[[n]] for n in range(2, 3000)], assume=only_this_size)
    assert 8 < len(traced) < 40


def test_constants_and_counts_are_bounded():
    variants = Variants(Pace(1, 1), False)
    served(variants, [[[n]] for n in range(3000)], constant_bytes=10 << 20)
    assert len(variants._kept) == 7
    assert max(map(len, (variants.recent, variants._misses, variants._families))) <= 1024
