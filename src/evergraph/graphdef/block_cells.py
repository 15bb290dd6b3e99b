"""The fused LSTM and GRU ops of contrib.rnn's block cells, and their gradient ops."""

from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, attr
from evergraph.graphdef.composed import composed
from evergraph.graphdef.nodes import Node


class _Weights(NamedTuple):
    kernel: Tensor
    peep_input: Tensor
    peep_forget: Tensor
    peep_output: Tensor
    bias: Tensor


class _Step(NamedTuple):
    """What an LSTM step computes, in the order of the ops' outputs."""

    input_gate: Tensor
    cell: Tensor
    forget_gate: Tensor
    output_gate: Tensor
    candidate: Tensor
    squashed_cell: Tensor
    output: Tensor


_STEP_OUTPUTS = "i cs f o ci co h"


def _peeps(node: Node) -> bool:
    return node.get("use_peephole", attr.BOOL(False))


@composed("LSTMBlockCell", _STEP_OUTPUTS)
def _lstm_step(node: Node, x: Tensor, cell: Tensor, output: Tensor, *given: Tensor) -> _Step:
    weights = _Weights(*given)
    gates = ops.matmul(ops.concat([x, output], 1), weights.kernel) + weights.bias
    admit, candidate, keep, emit = ops.split(gates, 4, 1)
    if _peeps(node):
        admit, keep = admit + cell * weights.peep_input, keep + cell * weights.peep_forget
    admit, candidate = ops.sigmoid(admit), ops.tanh(candidate)
    keep = ops.sigmoid(keep + node.get("forget_bias", attr.FLOAT(1)))
    cell = candidate * admit + cell * keep
    if (limit := node.get("cell_clip", attr.FLOAT(3))) > 0:
        cell = ops.clip_by_value(cell, -limit, limit)
    emit = ops.sigmoid(emit + cell * weights.peep_output if _peeps(node) else emit)
    squashed = ops.tanh(cell)
    return _Step(admit, cell, keep, emit, candidate, squashed, squashed * emit)


def _lstm_step_back(
    node: Node, weights: _Weights, before: Tensor, step: Any, of_cell: Tensor, of_output: Tensor
) -> list[Tensor]:
    """The gradients of the earlier cell, of the four gates, and of the three peepholes."""
    admit, cell, keep, emit, candidate, squashed = step[:6]
    of_emit = emit * (1 - emit) * of_output * squashed
    of_cell += (1 - squashed * squashed) * of_output * emit
    if _peeps(node):
        of_cell += of_emit * weights.peep_output
    of_admit = admit * (1 - admit) * of_cell * candidate
    of_keep = keep * (1 - keep) * of_cell * before
    of_candidate = (1 - candidate * candidate) * of_cell * admit
    of_gates = ops.concat([of_admit, of_candidate, of_keep, of_emit], 1)
    if not _peeps(node):
        return [of_cell * keep, of_gates, *map(ops.zeros_like, weights[1:4])]
    of_before = of_cell * keep + of_admit * weights.peep_input + of_keep * weights.peep_forget
    products = of_admit * before, of_keep * before, of_emit * cell
    return [of_before, of_gates, *(ops.reduce_sum(each, 0) for each in products)]


@composed("LSTMBlockCellGrad", "cs_prev_grad dicfo wci_grad wcf_grad wco_grad")
def _(node: Node, x: Tensor, cell: Tensor, output: Tensor, *rest: Tensor) -> list[Tensor]:
    return _lstm_step_back(node, _Weights(*rest[:5]), cell, rest[5:11], *rest[11:])


def _padded_like(steps: Tensor, x: Tensor) -> Tensor:
    """With zeros for the time steps that were not run."""
    padded = ops.pad(steps, [[0, ops.shape(x)[0] - ops.shape(steps)[0]], [0, 0], [0, 0]])
    padded.set_shape(x.shape[:1].concatenate(steps.shape[1:]))
    return padded


@composed("BlockLSTM", _STEP_OUTPUTS)
def _(node: Node, length: Tensor, x: Tensor, cell: Tensor, output: Tensor, *weights: Tensor) -> Any:
    def advance(last: _Step, row: Tensor) -> _Step:
        step = _lstm_step(node, row, last.cell, last.output, *weights)
        for each in step:
            each.set_shape(cell.shape)
        return step

    output.set_shape(cell.shape)
    start = _Step(cell, cell, cell, cell, cell, cell, output)
    steps = ops.scan(advance, x[: ops.cast(length, dtypes.int32)], start)
    return [_padded_like(each, x) for each in steps]


@composed(
    "BlockLSTMGrad", "x_grad cs_prev_grad h_prev_grad w_grad wci_grad wcf_grad wco_grad b_grad"
)
def _(node: Node, length: Tensor, x: Tensor, cell: Tensor, output: Tensor, *rest: Tensor) -> Any:
    weights, steps, count = _Weights(*rest[:5]), _Step(*rest[5:12]), ops.cast(length, dtypes.int32)
    cells = ops.concat([cell[None], steps.cell], 0)[:count]
    outputs = ops.concat([output[None], steps.output], 0)[:count]
    width = ops.shape(x)[2]

    def retreat(later: list[Tensor], row: list[Tensor]) -> list[Tensor]:
        before, *step, of_cell, of_output = row
        of_before, of_gates, *of_peeps = _lstm_step_back(
            node, weights, before, step, of_cell + later[0], of_output + later[1]
        )
        of_earlier_output = ops.matmul(of_gates, weights.kernel[width:], transpose_b=True)
        found = [of_before, of_earlier_output, of_gates, *of_peeps]
        for each, start in zip(found, later):
            each.set_shape(start.shape)
        return found

    zeros = [*map(ops.zeros_like, (cell, output, ops.tile(cell, [1, 4]), *weights[1:4]))]
    rows = [cells, *(each[:count] for each in rest[5:])]
    of_cells, of_outputs, of_gates, *of_peeps = ops.scan(retreat, rows, zeros, reverse=True)
    of_x = ops.tensordot(of_gates, weights.kernel[:width], [[2], [1]])
    of_kernel = ops.tensordot(ops.concat([x[:count], outputs], 2), of_gates, [[0, 1], [0, 1]])
    # The first row, or zeros if no step was run.
    of_start = [ops.reduce_sum(each[:1], 0) for each in (of_cells, of_outputs)]
    of_peeps = [ops.reduce_sum(each, 0) for each in of_peeps]
    return _padded_like(of_x, x), of_start, of_kernel, of_peeps, ops.reduce_sum(of_gates, [0, 1])


@composed("GRUBlockCell", "r u c h")
def _(node: Node, x: Tensor, state: Tensor, *weights: Tensor) -> Any:
    gate_kernel, candidate_kernel, gate_bias, candidate_bias = weights
    gates = ops.sigmoid(ops.matmul(ops.concat([x, state], 1), gate_kernel) + gate_bias)
    reset, update = ops.split(gates, 2, 1)
    mixed = ops.matmul(ops.concat([x, state * reset], 1), candidate_kernel)
    candidate = ops.tanh(mixed + candidate_bias)
    return reset, update, candidate, update * (state - candidate) + candidate


@composed("GRUBlockCellGrad", "d_x d_h_prev d_c_bar d_r_bar_u_bar")
def _(node: Node, x: Tensor, state: Tensor, *rest: Tensor) -> Any:
    gate_kernel, candidate_kernel, _, _, reset, update, candidate, grad = rest
    width = ops.shape(x)[1]
    of_candidate = grad * (1 - update) * (1 - candidate * candidate)
    of_mixed = ops.matmul(of_candidate, candidate_kernel, transpose_b=True)
    of_reset = of_mixed[:, width:] * state * reset * (1 - reset)
    of_update = grad * (state - candidate) * update * (1 - update)
    of_gates = ops.concat([of_reset, of_update], 1)
    of_joined = ops.matmul(of_gates, gate_kernel, transpose_b=True)
    of_state = of_joined[:, width:] + of_mixed[:, width:] * reset + grad * update
    return of_joined[:, :width] + of_mixed[:, :width], of_state, of_candidate, of_gates
