"""The kernels behind each of the IR's routines."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph.backends.cpu import checks, philox, rows, sequences
from evergraph.backends.cpu.fused_calls import single_calls
from evergraph.backends.cpu.kernels import (
    blas,
    convolutions,
    depthwise,
    lapack,
    normalization,
    pooling,
    products,
    response_norm,
)
from evergraph.backends.cpu.kernels.calls import Call
from evergraph.ir.sizes import hint, same
from evergraph.ir.tasks import Map, Procedure, Task
from evergraph.ir.views import View

FOLDS = {
    "matmul": ("bias", "relu", "terms"),
    "matmul_sum": ("terms",),
    "conv2d": ("scale", "bias", "relu"),
    "batch_norm": ("addend", "relu", "ceiling"),
    "batch_norm_gradient": ("relu_output",),
    "max_pool_gradient": ("relu",),
    "lrn_gradient": ("relu",),
}
_USES_WORTH_PACKING = 3
_MOST_PACKED_FOR_TURNS = 1 << 22  # Elements.


def _matmul(a: View, b: Any, out: View, **options: Any) -> list[Call]:
    return (products if out.dtype == np.float32 else blas).matmul(a, b, out, **options)


def _matmul_sum(*operands: View) -> list[Call]:
    return products.matmul_sum(list(zip(operands[:-1:2], operands[1::2])), operands[-1])


def _in_place(kernel: Callable[..., list[Call]], others: int) -> Callable[..., list[Call]]:
    """For a kernel that works on a copy of the first input, after that many other inputs."""

    def calls(x: View, *operands: View, **options: Any) -> list[Call]:
        return single_calls(Map("copy", [x], [operands[others]])) + kernel(*operands, **options)

    return calls


FROM_LAPACK = {
    "cholesky": _in_place(lapack.cholesky, 0),
    "lu": _in_place(lapack.lu, 0),
    "lu_solve": _in_place(lapack.lu_solve, 2),
    "triangular_solve": _in_place(lapack.triangular_solve, 1),
}
# `kernel(*inputs, *outputs, **options)` gives the calls.
KERNELS: dict[str, Callable[..., list[Call]]] = {
    "check": checks.check,
    "count": rows.count,
    "uniform": philox.uniform,
    "random_words": philox.uniform,
    "scan": sequences.scan,
    "top_k": sequences.top_k,
    "extreme_rows": rows.extreme_rows,
    "gather": rows.gather,
    "set_rows": rows.set_rows,
    "add_rows": rows.add_rows,
    "sum_rows": rows.sum_rows,
    "unique": rows.unique,
    "matmul": _matmul,
    "matmul_sum": _matmul_sum,
    **FROM_LAPACK,
    "conv2d": convolutions.conv2d,
    "conv2d_input_gradient": convolutions.conv2d_input_gradient,
    "conv2d_filter_gradient": convolutions.conv2d_filter_gradient,
    "depthwise": depthwise.conv2d,
    "depthwise_input_gradient": depthwise.conv2d_input_gradient,
    "depthwise_filter_gradient": depthwise.conv2d_filter_gradient,
    "max_pool": pooling.max_pool,
    "max_pool_gradient": pooling.max_pool_gradient,
    "average_pool": pooling.average_pool,
    "average_pool_gradient": pooling.average_pool_gradient,
    "lrn": response_norm.lrn,
    "lrn_gradient": response_norm.lrn_gradient,
    "batch_norm": normalization.batch_norm,
    "batch_norm_gradient": normalization.batch_norm_gradient,
}


def _packable(task: Task) -> View | None:
    if task.operation != "matmul" or task.inputs[1].dtype != np.float32:
        return None
    matrix = task.inputs[1]
    # Against a single row or a few columns, a matrix is read once, and packing it gains nothing.
    is_thin = same(task.outputs[0].size, matrix.shape[-1]) or hint(matrix.shape[-1]) < 4
    return None if is_thin or len(matrix.shape) != 2 else matrix


class SharedPacks:
    """Products by one matrix, as a recurrent layer makes, share one rearranged copy of it."""

    def __init__(self, procedure: Procedure) -> None:
        tasks = list(procedure.tasks())
        self._uses = Counter(_packable(task) for task in tasks if task.when is None)
        self._packed: dict[View | None, products.Packed] = {}
        self.before_turns: list[Call] = []  # For the matrices that no turn of a loop changes.
        self.origins: list[list[Any]] = []
        changed = {view.buffer for task in tasks for view in task.outputs}
        for task in tasks if procedure.goes_on else ():
            matrix = _packable(task)
            if matrix is None or matrix in self._packed or matrix.buffer in changed:
                continue
            if hint(matrix.size) <= _MOST_PACKED_FOR_TURNS:
                calls, self._packed[matrix] = products.pack(matrix)
                self.before_turns += calls
                self.origins += [[task.origin]] * len(calls)

    def calls(self, task: Task) -> list[Call]:
        matrix, first = _packable(task), list[Call]()
        is_shared = task.when is None and self._uses[matrix] >= _USES_WORTH_PACKING
        if matrix and is_shared and matrix not in self._packed:
            first, self._packed[matrix] = products.pack(matrix)
        inputs = [task.inputs[0], self._packed[matrix]] if matrix in self._packed else task.inputs
        return first + KERNELS[task.operation](*inputs, *task.outputs, **task.options)
