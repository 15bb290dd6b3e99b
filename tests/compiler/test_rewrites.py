"""Each rewrite, and fusion, on printed IR."""

import numpy as np
import pytest

from evergraph.backends.cpu.backend import CpuBackend
from evergraph.compiler import rewrites
from evergraph.compiler.arrays import Array
from evergraph.compiler.fusion import fuse
from evergraph.compiler.lowering.neural import call
from evergraph.ir.dataflow import Dataflow
from evergraph.ir.printer import format_procedure, format_tasks
from evergraph.ir.sizes import Symbols
from evergraph.ir.tasks import Procedure
from evergraph.ir.views import fresh


def traced(function, shapes, folds):
    flow, inputs = Dataflow(), [fresh(shape, np.dtype(np.float32)) for shape in shapes]
    output = function(*(Array(flow, view) for view in inputs)).view
    for view in (*inputs, output):
        view.buffer.external = True
    return rewrites.improve(flow.tasks, list(output.buffer.writers), folds), inputs, [output]


def rewritten(function, *shapes, folds=CpuBackend.folds):
    return format_tasks(*traced(function, shapes, folds)).splitlines()


def matmul(a, b):
    return call("matmul", [a, b], (a.shape[0], b.shape[1]))[0]


def test_unused_and_repeated_work_is_dropped():
    assert rewritten(lambda x: [x.exp(), x.log() + x.log()][1], (3,)) == [
        "t0: f32[3] = log(in0)",
        "out0: f32[3] = add(t0, t0)",
    ]


def test_bias_and_relu_fold_into_a_product():
    assert rewritten(lambda x, w, b: (b + matmul(x, w)).relu(), (2, 3), (3, 4), (4,)) == [
        "out0: f32[2,4] = matmul(in0, in1, bias=in2, relu=True)"
    ]


def test_a_scale_moves_into_a_small_filter():
    def normalized(x, w, bias, scale):
        return (call("conv2d", [x, w], (*x.shape[:3], 4))[0] + bias) * scale

    assert rewritten(normalized, (1, 5, 5, 2), (1, 1, 2, 4), (4,), (4,)) == [
        "t0: f32[1,1,2,4] = multiply(in1, in3{0,0,0,1})",
        "t1: f32[4] = multiply(in2, in3)",
        "out0: f32[1,5,5,4] = conv2d(in0, t0, bias=t1)",
    ]
    assert "conv2d(in0, in1" in rewritten(normalized, (1, 2, 2, 2), (1, 1, 2, 4), (4,), (4,))[0]


def test_only_what_the_back_end_offers_is_folded():
    assert len(rewritten(lambda x: matmul(x, x).relu(), (3, 3), folds={})) == 2


def test_a_bias_after_a_relu_stays_after_it():
    assert rewritten(lambda x, b: matmul(x, x).relu() + b, (3, 3), (3,)) == [
        "t0: f32[3,3] = matmul(in0, in0, relu=True)",
        "out0: f32[3,3] = add(t0, in1{0,1})",
    ]


def test_a_result_with_two_uses_is_not_folded():
    def twice(x):
        return matmul(x, x).relu() - matmul(x, x)

    assert rewritten(twice, (3, 3))[:2] == [
        "t0: f32[3,3] = matmul(in0, in0)",
        "t1: f32[3,3] = maximum(t0, 0)",
    ]


def test_a_product_moves_down_to_its_bias():
    assert rewritten(lambda x, b: matmul(x, x) + b.exp(), (3, 3), (3,)) == [
        "t0: f32[3] = exp(in1)",
        "out0: f32[3,3] = matmul(in0, in0, bias=t0)",
    ]


@pytest.mark.parametrize("depth, lines", [(2, 1), (50, 3)])
def test_shallow_products_are_joined(depth, lines):
    shapes = [(8, depth), (depth, 8)] * 2
    text = rewritten(lambda a, b, c, d: matmul(a, b) + matmul(c, d), *shapes)
    assert len(text) == lines
    assert ("out0: f32[8,8] = matmul_sum(in0, in1, in2, in3)" in text) == (lines == 1)


def test_a_shortcut_and_a_relu_fold_into_a_batch_norm():
    def block(x, scale, shortcut):
        y = call("batch_norm", [x, scale, scale], x.shape, scale.shape, scale.shape, epsilon=0.1)[0]
        return (y + shortcut).relu()

    assert rewritten(block, (1, 2, 2, 3), (3,), (1, 2, 2, 3)) == [
        "out0: f32[1,2,2,3], t0: f32[3], t1: f32[3] = "
        "batch_norm(in0, in1, in1, epsilon=0.1, addend=in2, relu=True)"
    ]


def test_a_relus_gradient_folds_into_the_pool_after_it():
    def gradient(x, dy):
        return call("max_pool_gradient", [x, dy], x.shape)[0] * (x > 0).to(x.dtype)

    assert rewritten(gradient, (1, 2, 2, 3), (1, 1, 1, 3)) == [
        "out0: f32[1,2,2,3] = max_pool_gradient(in0, in1, relu=True)"
    ]


def test_a_relus_gradient_folds_into_the_batch_norm_before_it():
    def gradient(x, y, dy):
        return call("batch_norm_gradient", [x, dy * (y > 0).to(x.dtype)], x.shape)[0]

    assert rewritten(gradient, *[(1, 2, 2, 3)] * 3) == [
        "out0: f32[1,2,2,3] = batch_norm_gradient(in0, in2, relu_output=in1)"
    ]


def test_a_large_array_is_centred_again_for_each_use():
    def normalized(x):
        centred = x - x.reduce("add", 0)
        return centred / (centred * centred).reduce("add", 0)

    assert rewritten(normalized, (64, 512)) == [
        "t0: f32[1,512] = reduce_add(in0)",
        "t1: f32[64,512] = subtract(in0, t0{0,1})",
        "t2: f32[64,512] = subtract(in0, t0{0,1})",
        "t3: f32[64,512] = multiply(t2, t2)",
        "t4: f32[1,512] = reduce_add(t3)",
        "out0: f32[64,512] = divide(t1, t4{0,1})",
    ]
    assert sum("subtract" in line for line in rewritten(normalized, (4, 512))) == 1


def test_maps_and_a_reduction_share_a_loop_whatever_the_sizes():
    symbols = Symbols([40])
    rows = symbols.symbols[0]
    tasks, inputs, outputs = traced(
        lambda x, b: (x[1:] + b).exp().reduce("add", 1), [(rows, 32), (32,)], {}
    )
    procedure = Procedure(fuse(tasks, CpuBackend()), inputs, outputs, symbols)
    assert format_procedure(procedure).splitlines() == [
        "in0: f32[s0,32]",
        "in1: f32[32]",
        "assuming s0-2 >= 0",
        "loop [s0-1,32]:",
        "  t0: f32[s0-1,32] = add(in0{32,1}+32, in1{0,1})",
        "  t1: f32[s0-1,32] = exp(t0)",
        "  out0: f32[s0-1,1] = reduce_add(t1)",
    ]
