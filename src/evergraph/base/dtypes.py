"""Element types, with TensorFlow's names and enum numbers."""

import builtins
from typing import Any

import numpy as np

_REF_OFFSET = 100
_BFLOAT16_MAX = float.fromhex("0x1.FEp127")

# Enum number: name, NumPy type, kind. NumPy has no bfloat16, so float32 carries its values.
_TYPES: dict[int, tuple[str, Any, str]] = {
    1: ("float32", np.float32, "f"),
    2: ("float64", np.float64, "f"),
    3: ("int32", np.int32, "i"),
    4: ("uint8", np.uint8, "u"),
    5: ("int16", np.int16, "i"),
    6: ("int8", np.int8, "i"),
    7: ("string", np.object_, "s"),
    8: ("complex64", np.complex64, "c"),
    9: ("int64", np.int64, "i"),
    10: ("bool", np.bool_, "b"),
    11: ("qint8", np.int8, "q"),
    12: ("quint8", np.uint8, "q"),
    13: ("qint32", np.int32, "q"),
    14: ("bfloat16", np.float32, "f"),
    15: ("qint16", np.int16, "q"),
    16: ("quint16", np.uint16, "q"),
    17: ("uint16", np.uint16, "u"),
    18: ("complex128", np.complex128, "c"),
    19: ("float16", np.float16, "f"),
    20: ("resource", np.object_, "o"),
    21: ("variant", np.object_, "o"),
    22: ("uint32", np.uint32, "u"),
    23: ("uint64", np.uint64, "u"),
}


class DType:
    """One element type. There is a single instance of each, so `is` compares them."""

    _instances: dict[int, "DType"] = {}

    name: str
    as_datatype_enum: int
    as_numpy_dtype: Any
    base_dtype: "DType"
    is_ref: builtins.bool
    kind: str

    def __new__(cls, type_enum: int) -> "DType":
        type_enum = int(type_enum)
        if type_enum in cls._instances:
            return cls._instances[type_enum]
        is_ref = type_enum > _REF_OFFSET
        base_enum = type_enum - _REF_OFFSET * is_ref
        if base_enum not in _TYPES:
            raise TypeError(f"{type_enum} is not a valid DataType enum")
        self = cls._instances[type_enum] = super().__new__(cls)
        name, self.as_numpy_dtype, self.kind = _TYPES[base_enum]
        self.name = name + "_ref" * is_ref
        self.as_datatype_enum = type_enum
        self.is_ref = is_ref
        self.base_dtype = DType(base_enum)
        return self

    @property
    def as_ref(self) -> "DType":
        return DType(self.base_dtype.as_datatype_enum + _REF_OFFSET)

    _as_ref = as_ref
    _is_ref_dtype = is_ref_dtype = property(lambda self: self.is_ref)
    is_bool = property(lambda self: self.kind == "b")
    is_integer = property(lambda self: self.kind in "iu")
    is_unsigned = property(lambda self: self.kind == "u")
    is_floating = property(lambda self: self.kind == "f")
    is_complex = property(lambda self: self.kind == "c")
    is_quantized = property(lambda self: self.kind == "q")
    is_numpy_compatible = property(lambda self: self.kind != "o")

    @property
    def real_dtype(self) -> "DType":
        return {complex64: float32, complex128: float64}.get(self.base_dtype, self)

    @property
    def size(self) -> int:
        if self.kind == "o":
            return 1
        return 2 if self.base_dtype is bfloat16 else np.dtype(self.as_numpy_dtype).itemsize

    def _range(self) -> tuple[Any, Any]:
        if self.kind not in "fiu":
            raise TypeError(f"Cannot find the minimum or maximum value of {self}.")
        if self.base_dtype is bfloat16:
            return -_BFLOAT16_MAX, _BFLOAT16_MAX
        info = np.finfo(self.as_numpy_dtype) if self.is_floating else np.iinfo(self.as_numpy_dtype)
        return info.min, info.max

    min = property(lambda self: self._range()[0])
    max = property(lambda self: self._range()[1])

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's intensities in this type."""
        return (0, self.max) if self.is_integer else (0, 1)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        other = as_dtype(other)
        return self is other or self is other.base_dtype

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType) or other is None:
            return self is other
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __int__(self) -> int:
        return self.as_datatype_enum

    def __reduce__(self) -> tuple[Any, ...]:
        return DType, (self.as_datatype_enum,)

    def __str__(self) -> str:
        return f"<dtype: {self.name!r}>"

    def __repr__(self) -> str:
        return f"tf.{self.name}"


float32 = DType(1)
float64 = DType(2)
int32 = DType(3)
uint8 = DType(4)
int16 = DType(5)
int8 = DType(6)
string = DType(7)
complex64 = DType(8)
int64 = DType(9)
bool = DType(10)
qint8 = DType(11)
quint8 = DType(12)
qint32 = DType(13)
bfloat16 = DType(14)
qint16 = DType(15)
quint16 = DType(16)
uint16 = DType(17)
complex128 = DType(18)
float16 = DType(19)
resource = DType(20)
variant = DType(21)
uint32 = DType(22)
uint64 = DType(23)
half = float16
double = float64

ALL = tuple(DType(number) for number in _TYPES)
_BY_NAME = {dtype.name: dtype for base in ALL for dtype in (base, base.as_ref)}
_BY_NAME |= {"half": float16, "float": float32, "double": float64}
_BY_NUMPY = {np.dtype(t.as_numpy_dtype): t for t in ALL if t.kind not in "qo" and t is not bfloat16}


def as_dtype(type_value: Any) -> DType:
    """The DType for a DType, an enum number, a name, a NumPy type or a Python type."""
    if isinstance(type_value, DType):
        return type_value
    if isinstance(type_value, int):
        return DType(type_value)
    if isinstance(type_value, str):
        if type_value in _BY_NAME:
            return _BY_NAME[type_value]
    elif type_value is float:
        return float32
    elif isinstance(type_value, type | np.dtype):
        numpy_type = np.dtype(type_value)
        if numpy_type.kind in "SU":
            return string
        if (found := _BY_NUMPY.get(numpy_type.newbyteorder("="))) is not None:
            return found
    raise TypeError(f"Cannot convert value {type_value!r} to a TensorFlow DType.")


QUANTIZED_DTYPES = frozenset(each for each in ALL if each.is_quantized)
