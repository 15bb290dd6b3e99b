"""Each array kernel gives what the op's own kernel does, and refuses what that refuses."""

import numpy as np
import pytest
import torch
from checks import assert_close

import evergraph.v1 as tf
from evergraph.base import nest
from evergraph.graph.registry import OP_DEFS
from evergraph.ops import kernels
from evergraph.ops.state.cell import Cell
from evergraph.ops.state.updates import SPARSE_RULES, UPDATE_RULES
from evergraph.ops.values import from_numpy, to_numpy
from evergraph.runtime.array_kernels import ARRAY_KERNELS, REFUSALS

RNG = np.random.RandomState(0)


def floats(*shape):
    return RNG.randn(*shape).astype("f")


def ints(limit, *shape):
    return RNG.randint(0, limit, shape).astype(np.int32)


def longs(*values):
    return np.array(values, np.int64)


WORDS = np.array([[b"a", b""], [b"b", b"a"], [b"", b"c"]], object)
SORTED = np.int32([0, 0, 0, 2, 3, 3])
SPARSE = longs([0, 1], [2, 0], [2, 3]), floats(3), longs(4, 4)
IMAGES = RNG.rand(2, 7, 9, 3).astype("f")
BOXES = np.float32([[0.1, 0.2, 0.8, 0.9], [-0.2, 0.5, 0.6, 1.3], [1, 1, 0, 0]]), ints(2, 3)
ONE, PAIR, SIZES = np.int32(1), np.int32([5, 12]), np.int32(IMAGES.shape)
TURN = np.float32([[0.8, -0.6, 2.1, 0.6, 0.8, -1.3, 0.01, 0]])
GAPS = np.float32([1, 2, 3, np.nan])
TIES = ints(9, 4, 300) - 4

CASES = [
    ("Shape", [floats(2, 0, 3)], {}),
    ("Size", [WORDS], {}),
    ("Identity", [WORDS], {}),
    ("BroadcastGradientArgs", [np.int32([3, 1]), np.int32([4])], {}),
    ("Reshape", [WORDS, np.int32([-1, 3])], {}),
    ("ExpandDims", [floats(2, 3), np.int32(-2)], {}),
    ("ExpandDims", [np.float32(2), np.int32(0)], {}),
    ("Squeeze", [floats(1, 3, 1)], {"squeeze_dims": [-1]}),
    ("StridedSlice", [WORDS, *np.int32([[2, 0], [0, 1], [-1, 1]])], {"shrink_axis_mask": 2}),
    ("Slice", [floats(4, 5), np.int32([1, 2]), np.int32([2, -1])], {}),
    ("Pack", [[ONE, ONE]], {}),
    ("Pack", [[WORDS, WORDS]], {"axis": 1}),
    ("Unpack", [WORDS[0]], {"num": 2}),
    ("ConcatV2", [[WORDS, WORDS], np.int32(-1)], {}),
    ("Split", [np.int32(-1), WORDS], {"num_split": 2}),
    ("Fill", [np.int32([2, 1]), WORDS[0, 0, ...]], {}),
    ("ZerosLike", [floats(2)], {}),
    ("NotEqual", [WORDS, WORDS[0, 1, ...]], {}),
    ("Mul", [np.int32(2**30), np.int32(12)], {}),
    *[(kind, [GAPS, GAPS[::-1]], {}) for kind in ("Maximum", "Minimum")],
    ("FloorMod", [np.int32([-7, 7]), np.int32(3)], {}),
    ("FloorDiv", [np.int32([-7, 7]), np.int32(3)], {}),
    ("Prod", [ints(5, 2, 3), np.int32([-1])], {"keep_dims": True}),
    ("Sum", [ints(5, 2), np.int32([])], {}),
    ("Cast", [longs(2**40 + 1, -1)], {"DstT": tf.int32}),
    ("Range", [ONE, np.int32(9), np.int32(3)], {}),
    ("GatherV2", [WORDS, ints(2, 2, 2), ONE], {}),
    ("GatherV2", [WORDS[0], ONE, np.int32(0)], {}),
    ("GatherNd", [floats(3, 4, 2), ints(3, 2, 5, 2)], {}),
    ("GatherNd", [WORDS, np.int32([2, 1])], {}),
    *[("Where", [ints(2, *shape) > 0], {}) for shape in ([9], [4, 5], [2, 3, 2], [0, 2])],
    ("GatherV2", [floats(2, 5, 7), ints(5, 2, 3, 2), ONE], {"batch_dims": 1}),
    ("ReverseV2", [IMAGES, np.int32([-2])], {}),
    ("Transpose", [WORDS, np.int32([1, 0])], {}),
    ("RealDiv", [np.float32([1, 0, -1]), np.float32(0)], {}),
    ("Rsqrt", [np.float32([4, -1])], {}),
    ("Mean", [IMAGES[0], np.int32([-1, -2, -3])], {"keep_dims": True}),
    ("SegmentMax", [floats(6, 9), SORTED], {}),
    ("DynamicStitch", [[*np.int32([[2, 0], [2, 1]])], [floats(2, 5), floats(2, 5)]], {}),
    *[
        ("ImageProjectiveTransformV2", [image, TURN, PAIR], {"interpolation": how})
        for image in (IMAGES, (IMAGES * 255).astype("B"))
        for how in ("NEAREST", "BILINEAR")
    ],
    ("Select", [np.array([True, False, True]), WORDS, WORDS[::-1]], {}),
    ("Unique", [(ints(50, 200) - 25).astype(np.int64) << 40], {}),
    ("UniqueWithCounts", [WORDS.ravel()], {}),
    *[
        (f"UnsortedSegment{kind}", [floats(2, 4, width), ints(5, 2, 4) - 1, np.int32(6)], {})
        for kind, width in (("Sum", 1), ("Sum", 37), ("Max", 37), ("Min", 3))
    ],
    ("ScatterNd", [ints(2, 6, 2), floats(6, 5), np.int32([2, 3, 5])], {}),
    *[(f"Segment{kind}", [floats(6, 9), SORTED], {}) for kind in ("Sum", "Mean")],
    ("SparseSegmentMean", [floats(5, 9), ints(5, 6), SORTED], {}),
    ("SparseSegmentSqrtNWithNumSegments", [floats(5, 9), ints(5, 6), SORTED, np.int32(7)], {}),
    ("SparseSegmentMeanGrad", [floats(4, 9), ints(5, 6), SORTED, np.int32(5)], {}),
    ("SparseFillEmptyRows", [*SPARSE, np.float32(7)], {}),
    ("SparseFillEmptyRows", [longs([1, 0], [0, 0]), WORDS[1], longs(2, 1), WORDS[0, 0, ...]], {}),
    ("SparseToDense", [SPARSE[0], SPARSE[2], SPARSE[1], np.float32(7)], {}),
    ("SparseTensorDenseMatMul", [*SPARSE, floats(4, 9)], {}),
    ("SparseTensorDenseMatMul", [*SPARSE, floats(9, 4)], {"adjoint_a": True, "adjoint_b": True}),
    *[("TopKV2", [x, np.int32(k)], {}) for x in (TIES, TIES.astype("f") * -0.5) for k in (3, 40)],
    *[
        (f"Resize{method}", [(IMAGES * 255).astype(dtype), PAIR], {"align_corners": dtype == "f"})
        for method in ("Bilinear", "Bicubic", "Area", "NearestNeighbor")
        for dtype in "fB"
    ],
    *[
        ("ResizeBilinear", [np.tile(IMAGES, 2)[..., :depth], np.int32(size)], {centred: True})
        for centred in ("half_pixel_centers", "align_corners")
        for depth in (1, 3, 6)
        for size in ([1, 1], [3, 4], [7, 9], [20, 31])
    ],
    *[
        ("DynamicPartition", [data, ints(3, *data.shape[:rank])], {"num_partitions": 4})
        for data, rank in [(IMAGES, 0), (IMAGES, 2), (IMAGES, 4), (WORDS, 1), (IMAGES[:0], 1)]
    ],
    *[
        (kind, [x, np.int32(-1)], {"output_type": tf.int32})
        for kind in ("ArgMax", "ArgMin")
        for x in (TIES, IMAGES, np.float32([1, np.nan, 3, np.nan]))
    ],
    ("SparseReshape", [SPARSE[0], SPARSE[2], longs(-1, SPARSE[2][1])], {}),
    ("MatMul", [floats(5, 3), floats(3, 2)], {}),
    ("MatMul", [floats(3, 5), floats(2, 3)], {"transpose_a": True, "transpose_b": True}),
    ("ResizeBilinearGrad", [floats(2, 5, 12, 3), IMAGES], {"half_pixel_centers": True}),
    ("ResizeNearestNeighborGrad", [IMAGES, PAIR], {}),
    ("CropAndResize", [IMAGES, *BOXES, PAIR], {"extrapolation_value": 3.0}),
    ("CropAndResize", [IMAGES, *BOXES, np.int32([1, 1])], {}),
    ("CropAndResizeGradImage", [floats(3, 4, 5, 3), *BOXES, SIZES], {"T": "float32"}),
    *[(kind, [IMAGES.round(1)], {}) for kind in ("RGBToHSV", "HSVToRGB")],
    *[
        (kind, [IMAGES.round(1) - 0.25, np.float32(amount)], {})
        for kind in ("AdjustHue", "AdjustSaturation", "AdjustContrastv2")
        for amount in (-0.3, 1.7)
    ],
]  # fmt: skip

BAD = [
    ("Reshape", [floats(6), np.int32([-2, 3])], {}),
    ("Slice", [floats(4), np.int32([3]), np.int32([2])], {}),
    ("FloorDiv", [ONE, np.int32(0)], {}),
    ("DynamicPartition", [floats(2), np.int32([0, -1])], {"num_partitions": 2}),
    ("Split", [np.int32(0), WORDS], {"num_split": 2}),
    ("GatherV2", [floats(3), np.int32([-1]), np.int32(0)], {}),
    ("GatherNd", [floats(3, 4), np.int32([[0, 4]])], {}),
    ("UnsortedSegmentSum", [floats(2, 9), np.int32([0, 2]), np.int32(2)], {}),
    ("ScatterNd", [np.int32([[-1]]), floats(1), np.int32([2])], {}),
    ("SparseSegmentMean", [floats(5, 9), np.int32([0, 5]), np.int32([0, 1])], {}),
    ("SparseSegmentMean", [floats(5, 9), np.int32([0, 1]), np.int32([1, 0])], {}),
    ("SparseFillEmptyRows", [*SPARSE[:2], longs(2, 4), np.float32(7)], {}),
    ("SparseToDense", [SPARSE[0][::-1], SPARSE[2], SPARSE[1], np.float32(7)], {}),
    ("SparseTensorDenseMatMul", [*SPARSE[:2], longs(2, 4), floats(4, 9)], {}),
    ("CropAndResize", [IMAGES, BOXES[0], np.int32([0, 1, 2]), PAIR], {}),
]


def both_kernels(kind, inputs, attrs, know_inputs=False):
    holders = nest.map_structure(lambda x: tf.placeholder(x.dtype), inputs)
    op, flat = OP_DEFS[kind].build(*holders, **attrs), list(map(np.asarray, nest.flatten(inputs)))
    needs_constants = kind in ("ExpandDims", "Prod", "Sum", "Mean")
    fast = ARRAY_KERNELS[kind].make(
        op, [x if know_inputs or needs_constants else None for x in flat]
    )
    tensors = [from_numpy(x, tensor.dtype) for x, tensor in zip(flat, op.inputs)]

    def listed(results):
        return list(map(to_numpy, [results] if op.definition.has_one_output else results))

    return lambda: listed(fast(*flat)), lambda: listed(kernels.bind(op, None)(*tensors))


@pytest.mark.parametrize("kind, inputs, attrs", CASES, ids=[case[0] for case in CASES])
def test_it_agrees_with_the_ops_own_kernel(kind, inputs, attrs):
    for know_inputs in (False, True):
        fast, own = both_kernels(kind, inputs, attrs, know_inputs)
        for found, wanted in zip(fast(), own(), strict=True):
            assert type(found) is np.ndarray and found.dtype == wanted.dtype
            assert_close(found, wanted, atol=1e-4 if "Resize" in kind else 1e-6)


@pytest.mark.parametrize("kind, inputs, attrs", BAD, ids=[case[0] for case in BAD])
def test_bad_inputs_are_left_to_the_ops_own_kernel(kind, inputs, attrs):
    fast, own = both_kernels(kind, inputs, attrs)
    with pytest.raises(REFUSALS):
        fast()
    with pytest.raises((tf.errors.OpError, ValueError, RuntimeError)):
        own()


def update_inputs(kind):
    def value(argument):
        if argument.is_ref:
            return RNG.rand(5, 19).astype("f") + (0.1 if argument.name == "mg" else 2)
        if argument.name in ("grad", "delta", "updates"):
            return floats(5, 19)
        special = {"indices": np.int32([3, 0, 3, 4, 3]), "global_step": np.int64(3)}
        return np.asarray(
            special.get(argument.name, np.float32(-0.5 if "lr_p" in argument.name else 0.3))
        )

    return [value(argument) for argument in OP_DEFS[kind].inputs]


@pytest.mark.parametrize("kind", [*UPDATE_RULES, *SPARSE_RULES, "ScatterSub", "ScatterUpdate"])
@pytest.mark.parametrize("knows", [False, True])
def test_updates_agree_with_the_ops_own_kernel(kind, knows):
    values, count = update_inputs(kind), sum(each.is_ref for each in OP_DEFS[kind].inputs)
    op = OP_DEFS[kind].build(*map(tf.Variable, values[:count]), *values[count:])
    cells = [[Cell("v", torch.device("cpu")) for _ in range(count)] for _ in range(2)]
    for each in cells:
        for cell, value in zip(each, values):
            cell.assign(torch.from_numpy(value))
    known = values[count:] if knows else [None] * len(values[count:])
    ARRAY_KERNELS[kind].make(op, known)(*cells[0], *values[count:])
    kernels.bind(op, None)(*cells[1], *map(torch.from_numpy, values[count:]))
    for found, wanted in zip(*cells):
        assert_close(found.value, wanted.value, rtol=1e-4, atol=1e-5)


def test_a_bad_index_changes_no_row():
    table = tf.Variable(np.ones((3, 2), "f"))
    with tf.Session() as session:
        session.run(table.initializer)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[1\] = 3 is not in"):
            session.run(tf.scatter_add(table, [0, 3], np.ones((2, 2), "f")))
        assert session.run(table).min() == session.run(table).max() == 1
