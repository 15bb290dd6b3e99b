"""Changing a tensor's type, and going between real and complex numbers."""

from collections.abc import Callable
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.base.docstrings import documented
from evergraph.base.dtypes import DType
from evergraph.graph import (
    IndexedSlices,
    OpDef,
    Operation,
    SparseTensor,
    Tensor,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.graph.overloading import overloadable
from evergraph.ops.math.arithmetic import operands
from evergraph.ops.math.formulas import broadcasting, unary, unbroadcast
from evergraph.ops.values import Value, torch_dtype

__all__ = [
    "angle", "cast", "complex", "complex_abs", "conj", "imag", "real", "saturate_cast",
    "to_bfloat16", "to_complex64", "to_complex128", "to_double", "to_float", "to_int32", "to_int64",
]  # fmt: skip

CAST = OpDef("Cast(x: SrcT) -> DstT", formula=True, Truncate=attr.BOOL(False))
CAST.shape(lambda x: x.shape)


@CAST.kernel
def _(x: Value, *, SrcT: DType, DstT: DType) -> Value:
    if SrcT is DstT:
        return x
    if SrcT.kind in "so" or DstT.kind in "so":
        raise errors.UnimplementedError.of(
            f"Cast {SrcT.name} to {DstT.name} is not supported. For text, use tf.as_string or "
            "tf.string_to_number."
        )
    if SrcT.is_complex and not DstT.is_complex:
        x = x.real
    return x.to(torch_dtype(DstT))


@CAST.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    source = op.inputs[0].dtype
    return [cast(grad, source) if source.kind in "fc" and grad.dtype.kind in "fc" else None]


@overloadable
def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """The values in another type. Floats become integers by rounding toward zero."""
    dtype = dtypes.as_dtype(dtype).base_dtype
    if isinstance(x, Tensor) and x.dtype.base_dtype is dtype:
        return x
    with name_scope(name, "Cast", [x]) as scope:
        if isinstance(x, SparseTensor | IndexedSlices):
            values = cast(x.values, dtype, scope)
            if isinstance(x, SparseTensor):
                return SparseTensor(x.indices, values, x.dense_shape)
            return IndexedSlices(values, x.indices, x.dense_shape)
        x = convert_to_tensor(x, name="x")
        return x if x.dtype.base_dtype is dtype else CAST(x, DstT=dtype, name=scope)


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    dtype = dtypes.as_dtype(dtype).base_dtype
    with name_scope(name, "saturate_cast", [value]) as scope:
        value = convert_to_tensor(value, name="value")
        if float(value.dtype.min) < float(dtype.min):
            value = ops.maximum(value, value.dtype.as_numpy_dtype(dtype.min))
        if float(value.dtype.max) > float(dtype.max):
            value = ops.minimum(value, value.dtype.as_numpy_dtype(dtype.max))
        return cast(value, dtype, scope)


def _caster(dtype: DType, default_name: str) -> Callable[..., Tensor]:
    def convert(x: Any, name: str | None = default_name) -> Tensor:
        return cast(x, dtype, name)

    return convert


to_float = documented(_caster(dtypes.float32, "ToFloat"), "The values as float32.")
to_double = _caster(dtypes.float64, "ToDouble")
to_int32 = _caster(dtypes.int32, "ToInt32")
to_int64 = _caster(dtypes.int64, "ToInt64")
to_bfloat16 = _caster(dtypes.bfloat16, "ToBFloat16")
to_complex64 = _caster(dtypes.complex64, "ToComplex64")
to_complex128 = _caster(dtypes.complex128, "ToComplex128")

_COMPLEX = attr.one_of(dtypes.complex64, dtypes.complex128)
_PART = attr.one_of(dtypes.float32, dtypes.float64)


def _part(
    op_type: str, formula: Any, gradient: Callable[..., Tensor], name: str = "input"
) -> OpDef:
    definition = broadcasting(
        f"{op_type}({name}: T) -> Tout",
        formula,
        T=_COMPLEX(dtypes.complex64),
        Tout=_PART(dtypes.float32),
    )
    definition.gradient(lambda op, g: [gradient(g, op.inputs[0], op.outputs[0])])
    return definition


COMPLEX = broadcasting(
    "Complex(real: T, imag: T) -> Tout",
    torch.complex,
    T=_PART(dtypes.float32),
    Tout=_COMPLEX(dtypes.complex64),
)
CONJ = unary(
    "Conj", torch.conj_physical, lambda g, x, y: conj(g), _COMPLEX(dtypes.complex64), name="input"
)
REAL = _part("Real", torch.real, lambda g, x, y: complex(g, 0.0))
IMAG = _part("Imag", torch.imag, lambda g, x, y: complex(0.0, g))
ANGLE = _part("Angle", torch.angle, lambda g, x, y: complex(0.0, g) / conj(x))
COMPLEX_ABS = _part(
    "ComplexAbs", torch.abs, lambda g, x, y: x * complex(ops.div_no_nan(g, y), 0.0), "x"
)


@COMPLEX.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor]:
    x, y = op.inputs
    return [unbroadcast(real(grad), x, y), unbroadcast(imag(grad), y, x)]


def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Complex", [real, imag]) as scope:
        real, imag = operands(real, imag)
        is_double = real.dtype.base_dtype is dtypes.float64
        return COMPLEX(real, imag, Tout=dtypes.complex128 if is_double else None, name=scope)


def conj(x: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(x, name="x")
    if x.dtype.kind in "sb":
        raise TypeError(f"Expected numeric or variant tensor, got dtype {x.dtype!r}")
    return CONJ(x, name=name) if x.dtype.is_complex else x


def complex_abs(x: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(x, name="x")
    return COMPLEX_ABS(x, Tout=x.dtype.real_dtype, name=name)


def real(input: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(input, name="input")
    return REAL(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else x


def imag(input: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(input, name="input")
    return IMAG(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else ops.zeros_like(x)


def angle(input: Any, name: str | None = None) -> Tensor:
    x = convert_to_tensor(input, name="input")
    return ANGLE(x, Tout=x.dtype.real_dtype, name=name) if x.dtype.is_complex else ops.zeros_like(x)
