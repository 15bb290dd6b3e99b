"""Matrix products, and linear algebra."""

from dataclasses import replace
from typing import Any

from evergraph.base import dtypes
from evergraph.export.program import LAYER, Layer, Stored
from evergraph.export.translation import Translator, rule
from evergraph.export.values import Number, Unsupported, Value, type_text


def typed(weight: Value) -> dict[str, Any]:
    """The argument that makes a layer for weights of this type."""
    return {} if weight.dtype is dtypes.float32 else {"dtype": type_text(weight.dtype)}


def transposed(x: Value) -> Value:
    if x.rank is None:
        return Value(f"{x}.mT", x.dtype)
    swap = {x.rank - 1: x.rank - 2, x.rank - 2: x.rank - 1}
    order = tuple(swap.get(axis, axis) for axis in x.order or range(x.rank))
    return Value(x.text, x.dtype, x.sizes and (*x.sizes[:-2], x.sizes[-1], x.sizes[-2]), order)


def _factors(t: Translator, op: Any) -> list[Value]:
    names = ("adj_x", "adj_y") if "adj_x" in op.attrs else ("transpose_a", "transpose_b")
    factors = [t.read(each, op) for each in op.inputs]
    if factors[0].dtype is not factors[1].dtype:
        raise Unsupported("multiplies tensors of two types")
    for place, name in enumerate(names):
        if op.attrs[name] and name.startswith("adj") and factors[place].dtype.is_complex:
            factors[place] = t.emit(f"torch.conj_physical({factors[place]})", factors[place])
        factors[place] = transposed(factors[place]) if op.attrs[name] else factors[place]
    return factors


def _is_dense(matrix: Value) -> bool:
    return matrix.is_weight and matrix.rank == 2 and matrix.dtype.is_floating


def _linear(t: Translator, x: Value, matrix: Value, bias: Value | None = None) -> Value:
    turn = "" if matrix.order else ".T"
    weights = {"weight": Stored(matrix.text, turn, turn)}
    arguments: dict[str, Any] = {"in_features": matrix.size(0), "out_features": matrix.size(1)}
    if bias is None:
        arguments["bias"] = False
    else:
        weights["bias"] = Stored(bias.text)
    layer = Layer("Linear", arguments | typed(matrix), weights, f"{LAYER}({x})")
    text = f"F.linear({x}, {matrix.text}{turn}, {bias})" if bias else f"{x} @ {matrix}"
    result = t.emit(text, layer=layer).with_sizes(x.sizes and (*x.sizes[:-1], matrix.size(1)))

    def biased(bias: Value, axis: int) -> Value | None:
        return _linear(t, x, matrix, bias) if axis == result.known_rank - 1 else None

    return result if bias else replace(result, biased=biased)


@rule("MatMul", "SparseMatMul", "BatchMatMul", "BatchMatMulV2")
def _(t: Translator, *given: Value) -> Any:
    x, y = _factors(t, t.op)
    return _linear(t, x, y) if _is_dense(y) else f"{x} @ {y}"


def over_leading_axes(t: Translator, sizes: list[Number]) -> Value | None:
    """A product between two reshapes, as `tensordot` builds it, needs neither of them."""
    product = t.maker(t.op.inputs[0], "MatMul")
    if product is None or product.attrs["transpose_a"] or not t.is_only_reader(product.outputs[0]):
        return None
    if (flattening := t.maker(product.inputs[0], "Reshape")) is None:
        return None
    x, matrix = t.read(flattening.inputs[0], flattening), _factors(t, product)[1]
    if not _is_dense(matrix) or x.rank != len(sizes) or x.size(-1) != matrix.size(0):
        return None
    wanted = [*(t.size(x, axis) for axis in range(len(sizes) - 1)), matrix.size(1)]
    is_same = [size for size, own in zip(sizes, wanted) if not t.is_same(size, own)] in ([], [-1])
    return _linear(t, x, matrix) if is_same else None


def _adjoint(t: Translator, x: Value) -> str:
    return f"{x}.mH" if t.op.attrs["adjoint"] else f"{x}"


rule("MatrixInverse")(lambda t, x: f"torch.linalg.inv({_adjoint(t, x)})")
rule("MatrixSolve")(lambda t, x, y: f"torch.linalg.solve({_adjoint(t, x)}, {y})")
rule("MatrixDeterminant")(lambda t, x: f"torch.linalg.det({x})")
rule("LogMatrixDeterminant")(lambda t, x: t.emit_all(f"torch.linalg.slogdet({x})", t.op.outputs))
rule("Cholesky")(lambda t, x: f"torch.linalg.cholesky({x})")
rule("Cross")(lambda t, x, y: f"cross({x}, {y})")


@rule("MatrixTriangularSolve")
def _(t: Translator, x: Value, y: Value) -> str:
    is_upper = t.op.attrs["lower"] == t.op.attrs["adjoint"]
    return f"torch.linalg.solve_triangular({_adjoint(t, x)}, {y}, upper={is_upper})"


@rule("Svd")
def _(t: Translator, x: Value) -> list[Any]:
    if not t.op.attrs["compute_uv"]:
        return [f"torch.linalg.svdvals({_real(x)})"]
    text = f"torch.linalg.svd({_real(x)}, full_matrices={t.op.attrs['full_matrices']})"
    u, s, rows = t.emit_all(text, [t.op.outputs[place] for place in (1, 0, 2)])
    return [s, u, f"{rows}.mT"]


@rule("SelfAdjointEigV2")
def _(t: Translator, x: Value) -> list[Any]:
    if not t.op.attrs["compute_v"]:
        return [f"torch.linalg.eigvalsh({_real(x)})"]
    return t.emit_all(f"torch.linalg.eigh({_real(x)})", t.op.outputs)


@rule("Qr")
def _(t: Translator, x: Value) -> list[Value]:
    mode = ", 'complete'" * t.op.attrs["full_matrices"]
    return t.emit_all(f"torch.linalg.qr({x}{mode})", t.op.outputs)


def _real(x: Value) -> Value:
    if x.dtype.is_complex:
        raise Unsupported("works on complex numbers")
    return x
