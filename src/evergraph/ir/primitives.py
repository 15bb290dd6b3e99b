"""Everything that the IR can ask of a back end, by name."""

# Functions of floats, which mean what the C library's do. `round` takes ties to even.
FUNCTIONS = (
    "sqrt", "exp", "expm1", "log", "tanh", "floor", "ceil", "round", "trunc", "sin", "cos", "tan",
    "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh", "erf", "erfc",
    "pow", "fmod",
)  # fmt: skip
COMPARISONS = ("less", "less_equal", "equal", "not_equal")
REDUCTIONS = ("add", "multiply", "maximum", "minimum")  # A NaN wins any maximum or minimum.

# A map's operands have one type, but for the condition of `select`.
MAPS = (
    *FUNCTIONS, *COMPARISONS, *REDUCTIONS,
    "subtract", "divide", "negate", "abs", "and", "or", "xor", "copy", "convert", "select",
    "quotient",  # Of integers, rounded toward zero. Anything at all for a divisor of 0 or -1.
    "bfloat16",  # A float32 rounded to that precision.
    "pair",  # Two such numbers in one word, for a back end that `pairs_bfloat16`.
)  # fmt: skip

_WINDOW = "strides, pads"

# Inputs -> outputs; options. Operands are contiguous, but for those of products. Indices are int64
# vectors that an earlier `check` has found in range. Images are NHWC, filters are HWIO, and `pads`
# is ((top, bottom), (left, right)). Options in brackets may be absent.
ROUTINES = {
    # Stops the run, before it has changed anything, if the int32 scalar is not zero.
    "check": "flag ->",
    # 0, 1, 2 and so on, as int64.
    "count": "-> out",
    # Philox from the counter `state[2] + offset`, under key `state[0]` and family `state[1]`.
    "uniform": "state, offset -> out",
    # out[i, j] = table[i, indices[j]], for a table of three axes.
    "gather": "table, indices -> out",
    # In place: table[indices[i]] = rows[i] for each i below the scalar `used`, in order.
    "set_rows": "rows, indices, used -> table",
    # In place: table[targets[i]] += rows[i]. A negative target is skipped.
    "add_rows": "rows, targets -> table",
    # The same from zeros, of `weights[i] * rows[sources[i]]` if those are given.
    "sum_rows": "rows, targets -> out; [sources, weights]",
    # The first `found` of `distinct` are the values as they first appear. The rest repeat some.
    "unique": "values -> distinct, places, found",
    "matmul": "a, b -> out; [bias, relu, paired]",
    "matmul_sum": "a, b, a, b, ... -> out",
    # `exact` forbids algorithms that round where a sum of products would not.
    "conv2d": f"x, w -> out; {_WINDOW}, dilations, [exact, bias, relu]",
    "conv2d_input_gradient": f"dy, w -> dx; {_WINDOW}, dilations, [exact]",
    # `outputs_first` makes dw OHWI. It and `pad` are for a back end that `convolves_as_torch`.
    "conv2d_filter_gradient": f"x, dy -> dw; {_WINDOW}, dilations, [outputs_first]",
    "pad": "x -> out; top, left",  # With zeros.
    "depthwise": f"x, w -> out; {_WINDOW}, dilations",
    "depthwise_input_gradient": f"dy, w -> dx; {_WINDOW}, dilations",
    "depthwise_filter_gradient": f"x, dy -> dw; {_WINDOW}, dilations",
    "max_pool": f"x -> out; window, {_WINDOW}",
    # On a gradient, `relu` goes on through the relu that made x.
    "max_pool_gradient": f"x, dy -> dx; window, {_WINDOW}, [relu]",
    "average_pool": f"x -> out; window, {_WINDOW}",
    "average_pool_gradient": f"dy -> dx; window, {_WINDOW}",
    "lrn": "x -> out; radius, bias, alpha, beta",
    "lrn_gradient": "x, dy -> dx; radius, bias, alpha, beta, [relu]",
    # The variance is the biased one. out = min(relu(normalised + addend), ceiling).
    "batch_norm": "x, scale, offset -> out, mean, variance; epsilon, [addend, relu, ceiling]",
    # With `relu_output`, dy counts only where that is positive, and below any `ceiling`.
    "batch_norm_gradient": "x, dy, scale, mean, variance -> dx, dscale, doffset; epsilon, "
    "[relu_output, ceiling]",
}
# Routines that a back end may lack. Their ops then run on their own kernels.
EXTRAS = {
    # As `uniform`, but the words themselves, as int32.
    "random_words": "state, offset -> out",
    # Running sums or products along the second of three axes.
    "scan": "x -> out; how, exclusive, reverse",
    # The largest of each row of float32, largest first. Among equals the earlier comes first.
    "top_k": "x -> values, places",
    # As `sum_rows`, with the maximum or minimum, from the last finite float32 on the other side.
    "extreme_rows": "rows, targets -> out; how",
    # In these the first operand has any strides, and batch axes lead. `failures` is an int32 for
    # each matrix, and 0 is success.
    "cholesky": "x -> out, failures",  # Above the diagonal, `out` is junk.
    "lu": "x -> factors, pivots, failures",  # Of the transposes, as LAPACK's getrf gives them.
    "lu_solve": "rhs, factors, pivots -> out, failures; adjoint",  # rhs and out are transposed.
    "triangular_solve": "rhs, matrix -> out; lower, adjoint",
}
UNIFORM_MULTIPLE = 128  # The length of `uniform`'s output is a multiple of this.
