"""cuDNN's recurrent ops, which graphs from a GPU hold. They run on any device.

The opaque buffer holds each layer's and direction's two matrices, and after all of those their two
biases. Its gates are in PyTorch's order.
"""

import math
from typing import Any

import torch
from torch.nn.utils import rnn as packing

from evergraph.base import errors
from evergraph.graph import Effect, OpDef, Operation, Tensor, TensorShape, attr
from evergraph.graph.registry import OP_DEFS
from evergraph.ops.context import Context
from evergraph.ops.random.streams import stream_of
from evergraph.ops.values import Value, torch_dtype

__all__: list[str] = []

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
_SETTINGS: dict[str, Any] = {
    "T": attr.FLOATING,
    "rnn_mode": attr.one_of(*_GATES)("lstm"),
    "input_mode": attr.one_of("linear_input", "skip_input", "auto_select")("linear_input"),
    "direction": attr.one_of("unidirectional", "bidirectional")("unidirectional"),
    "dropout": attr.FLOAT(0),
    "seed": attr.INT(0),
    "seed2": attr.INT(0),
}
_PROJECTED: dict[str, Any] = _SETTINGS | {"num_proj": attr.INT(0)}
_WITH_LENGTHS: dict[str, Any] = _PROJECTED | {"time_major": attr.BOOL(True)}
_SIZES = "#num_layers: int32, #num_units: int32, #input_size: int32"


def _directions(op: Operation) -> int:
    return 2 if op.attrs["direction"] == "bidirectional" else 1


def _shapes(op: Operation, layers: int, units: int, width: int) -> list[tuple[int, ...]]:
    """Those of the buffer's matrices and biases, each with its gates one above another."""
    mode = op.attrs["input_mode"]
    if op.attrs.get("num_proj") or mode == "skip_input" or (mode, width) == ("auto_select", units):
        raise errors.UnimplementedError.of(
            "A cuDNN layer that projects its output, or that skips its input's matrix, is not run."
        )
    rows, count = _GATES[op.attrs["rnn_mode"]] * units, _directions(op)
    widths = [width] * count + [count * units] * count * (layers - 1)
    matrices = [(rows, columns) for each in widths for columns in (each, units)]
    return [*matrices, *[(rows,)] * len(matrices)]


def _pieces(op: Operation, params: Value, *sizes: int) -> list[Value]:
    shapes = _shapes(op, *sizes)
    counts = list(map(math.prod, shapes))
    if params.numel() != sum(counts):
        raise ValueError(
            f"The buffer has {params.numel()} values, and the layer needs {sum(counts)}"
        )
    return [part.view(shape) for part, shape in zip(params.reshape(-1).split(counts), shapes)]


_SIZE = OpDef(f"CudnnRNNParamsSize({_SIZES}) -> params_size: S", S=attr.INDEX, **_PROJECTED)
_SIZE.shape(lambda *sizes: [])
_SIZE.kernel(
    lambda *sizes, op, S: torch.tensor(
        sum(map(math.prod, _shapes(op, *sizes))), dtype=torch_dtype(S)
    )
)


def _to_canonical(layers: int, units: int, width: int, params: Value, *, op: Operation) -> Any:
    pieces = _pieces(op, params, layers, units, width)
    gates = [gate for each in pieces for gate in each.split(units)]
    return gates[: len(gates) // 2], gates[len(gates) // 2 :]


def _from_canonical(layers: int, units: int, width: int, *groups: Any, op: Operation) -> Value:
    params = torch.cat([each.reshape(-1) for group in groups for each in group])
    _pieces(op, params, layers, units, width)
    return params


for _version, _counts, _attrs in (
    ("", ("num_params", "num_params"), _SETTINGS),
    ("V2", ("num_params_weights", "num_params_biases"), _PROJECTED),
):
    _LISTS = "weights: {}*T, biases: {}*T".format(*_counts)
    _out = OpDef(f"CudnnRNNParamsToCanonical{_version}({_SIZES}, params: T) -> {_LISTS}", **_attrs)
    _out.kernel(_to_canonical)
    _in = OpDef(f"CudnnRNNCanonicalToParams{_version}({_SIZES}, {_LISTS}) -> params: T", **_attrs)
    _in.shape(lambda *inputs: [None])
    _in.kernel(_from_canonical)


def _layer(op: Operation, x: Value, states: list[Value], weights: list[Value], lengths: Any) -> Any:
    """One layer's output, and then its last states. `x` has time first."""
    run, is_both = getattr(torch, op.attrs["rnn_mode"]), _directions(op) == 2
    # cuDNN's backward pass needs a forward pass that was told it trains.
    options = weights, True, 1, 0.0, torch.is_grad_enabled(), is_both
    if lengths is None:
        return run(x, states if len(states) == 2 else states[0], *options, False)
    packed = packing.pack_padded_sequence(x, lengths.cpu(), enforce_sorted=False)
    first = [each[:, packed.sorted_indices] for each in states]
    data, *last = run(
        packed.data, packed.batch_sizes, first if len(first) == 2 else first[0], *options
    )
    y = packing.pad_packed_sequence(packing.PackedSequence(data, *packed[1:]), total_length=len(x))
    return y[0], *(each[:, packed.unsorted_indices] for each in last)


def _forward(
    op: Operation,
    seed: int | None,
    x: Value,
    h: Value,
    c: Value,
    params: Value,
    lengths: Any = None,
) -> list[Value]:
    """The output and the two last states. `seed` settles what is dropped, if anything is."""

    def time_first(value: Value) -> Value:
        return value if op.attrs.get("time_major", True) else value.transpose(0, 1)

    x, count = time_first(x), _directions(op)
    states = [time_first(each) for each in ([h, c] if op.attrs["rnn_mode"] == "lstm" else [h])]
    if x.ndim != 3 or any(each.ndim != 3 or each.shape[1] != x.shape[1] for each in states):
        raise ValueError("The input and the states must have 3 dimensions, and one batch size")
    pieces = _pieces(op, params, len(states[0]) // count, h.shape[2], x.shape[2])
    matrices, biases = pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]
    draws = None if seed is None else torch.Generator(x.device).manual_seed(seed)
    lasts, keep = [], 1 - op.attrs["dropout"]
    for start in range(0, len(states[0]), count):
        if start and draws:
            x = x * (torch.rand(x.shape, generator=draws, device=x.device) < keep) / (keep or 1)
        places = range(2 * start, 2 * (start + count), 2)
        weights = [each for at in places for each in matrices[at : at + 2] + biases[at : at + 2]]
        first = [each[start : start + count].contiguous() for each in states]
        x, *last = _layer(op, x, first, weights, lengths)
        lasts.append(last)
    finals = [time_first(torch.cat(each)) for each in zip(*lasts)]
    return [time_first(x), *finals, x.new_zeros(())][:3]


def _run(*inputs: Value, op: Operation, context: Context) -> list[Value]:
    """The reserve space holds only the seed, since the backward op runs the layers again."""
    drops = op.attrs["is_training"] and op.attrs["dropout"] > 0
    digits = stream_of(op, context).generator().integers(0, 256, 6).tolist() if drops else []
    reserve = [inputs[0].new_tensor(digits), inputs[0].new_zeros(0, dtype=torch.int8)]
    return [*_forward(op, _seed_in(digits), *inputs), *reserve][: len(op.outputs)]


def _seed_in(digits: list[Any]) -> int | None:
    return int.from_bytes(bytes(map(int, digits)), "little") if digits else None


def _run_backward(*inputs: Value, op: Operation) -> Any:
    count = 5 if "time_major" in op.attrs else 4
    grads, reserve = inputs[count + 3 : count + 6], inputs[count + 6]
    with torch.inference_mode(False), torch.enable_grad():
        sources = [each.clone().requires_grad_() for each in inputs[:4]]
        results = _forward(op, _seed_in(reserve.tolist()), *sources, *inputs[4:count])
        used = 3 if op.attrs["rnn_mode"] == "lstm" else 2
        given = [each.clone() for each in grads[:used]]
        return torch.autograd.grad(results[:used], sources, given, materialize_grads=True)


def _output_shapes(x: Tensor, h: Tensor, c: Tensor, *others: Tensor, op: Operation) -> Any:
    output = x.shape.with_rank(3)[:2].concatenate([h.shape.with_rank(3)[2] * _directions(op)])
    cell = h.shape if op.attrs["rnn_mode"] == "lstm" else TensorShape([])
    return [output, h.shape, cell, None, None][: len(op.outputs)]


def _gradient(op: Operation, *grads: Tensor) -> Any:
    if not op.attrs["is_training"]:
        raise ValueError(f"To use {op.name} in gradients, is_training must be set to True.")
    backward = OP_DEFS[op.definition.type.replace("RNN", "RNNBackprop")]
    inputs = [*op.inputs, *op.outputs[:3], *grads[:3], *op.outputs[3:]]
    found = backward(*inputs, **{name: op.attrs[name] for name in backward.attrs})
    return [*found, None][: len(op.inputs)]


for _version, _more, _host, _attrs in (
    ("", "", "", _SETTINGS),
    ("V2", "", ", host_reserved: int8", _SETTINGS),
    ("V3", ", sequence_lengths: int32", ", host_reserved: int8", _WITH_LENGTHS),
):  # fmt: skip
    _GIVEN = f"input: T, input_h: T, input_c: T, params: T{_more}"
    _MADE, _KEPT = "output: T, output_h: T, output_c: T", f"reserve_space: T{_host}"
    _GRADS = _MADE.replace(":", "_backprop:")
    _forward_op = OpDef(
        f"CudnnRNN{_version}({_GIVEN}) -> {_MADE}, {_KEPT}",
        effect=Effect.STATE,
        is_training=attr.BOOL(True),
        **_attrs,
    )
    _forward_op.shape(_output_shapes)
    _forward_op.kernel(_run)
    _forward_op.gradient(_gradient)
    _backward_op = OpDef(
        f"CudnnRNNBackprop{_version}({_GIVEN}, {_MADE}, {_GRADS}, {_KEPT})"
        " -> input_backprop: T, input_h_backprop: T, input_c_backprop: T, params_backprop: T",
        **_attrs,
    )
    _backward_op.shape(lambda *inputs: [each.shape for each in inputs[:4]])
    _backward_op.kernel(_run_backward)
