"""NumPy as it was before 1.20."""

import builtins
import functools
import math
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evergraph.base.uneven import array_of_uneven_rows
from evergraph.legacy import printing
from evergraph.legacy.dropped.frames import objects
from evergraph.legacy.dropped.table import ABSTRACT_TYPES
from evergraph.legacy.python2 import builtins as python2

NINF, NZERO, PZERO = -np.inf, -0.0, 0.0

sctypes = {
    "int": [np.int8, np.int16, np.int32, np.int64],
    "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
    "float": [np.float16, np.float32, np.float64, np.longdouble],
    "complex": [np.complex64, np.complex128, np.clongdouble],
    "others": [bool, object, bytes, str, np.void],
}


class _ByType:
    def __init__(self, value_for: Callable[[Any], Any]) -> None:
        self._value_for = value_for

    def __getitem__(self, dtype: Any) -> Any:
        return self._value_for(np.dtype(dtype))


cast = _ByType(lambda dtype: lambda x: np.asarray(x).astype(dtype))
nbytes = _ByType(lambda dtype: dtype.itemsize)


def alen(a: Any) -> int:
    return len(a) if hasattr(a, "__len__") and np.ndim(a) else 1


def asfarray(a: Any, dtype: Any = float) -> np.ndarray:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)


def asscalar(a: Any) -> Any:
    return a.item()


def fastCopyAndTranspose(a: Any) -> np.ndarray:
    return np.asarray(a).T.copy()


def find_common_type(array_types: list[Any], scalar_types: list[Any]) -> np.dtype:
    """Scalars count only when they are of a higher kind than the arrays."""
    if not array_types or not scalar_types:
        return np.result_type(*array_types, *scalar_types)
    arrays, scalars = np.result_type(*array_types), np.result_type(*scalar_types)
    kinds = "buifcSUVO"
    is_higher = kinds.index(scalars.kind) > kinds.index(arrays.kind)
    return np.result_type(arrays, scalars) if is_higher else arrays


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> np.ndarray:
    return np.isin(ar1, ar2, assume_unique=assume_unique, invert=invert).ravel()


def obj2sctype(rep: Any, default: Any = None) -> Any:
    try:
        return (rep.dtype if isinstance(rep, np.ndarray) else np.dtype(rep)).type
    except TypeError:
        return default


def issctype(rep: Any) -> bool:
    return isinstance(rep, type | np.dtype) and obj2sctype(rep) not in (None, np.object_)


def issubclass_(arg1: Any, arg2: Any) -> bool:
    return isinstance(arg1, type) and issubclass(arg1, arg2)


def issubsctype(arg1: Any, arg2: Any) -> bool:
    return issubclass(obj2sctype(arg1), obj2sctype(arg2))


def maximum_sctype(t: Any) -> Any:
    widest = {"i": np.int64, "u": np.uint64, "f": np.longdouble, "c": np.clongdouble}
    return widest.get(np.dtype(t).kind, np.dtype(t).type)


def sctype2char(sctype: Any) -> str:
    return np.dtype(obj2sctype(sctype)).char


def msort(a: Any) -> np.ndarray:
    return np.sort(a, axis=0)


def mafromtxt(fname: Any, **options: Any) -> Any:
    return np.genfromtxt(fname, usemask=True, **options)


def recfromtxt(fname: Any, dtype: Any = None, **options: Any) -> Any:
    return np.genfromtxt(fname, dtype, **options).view(np.recarray)


def recfromcsv(fname: Any, **options: Any) -> Any:
    usual = {"case_sensitive": "lower", "names": True, "delimiter": ","}
    return recfromtxt(fname, **usual | options)


def random_integers(low: int, high: int | None = None, size: Any = None) -> Any:
    low, high = (1, low) if high is None else (low, high)
    return np.random.randint(low, high + 1, size)


def itemfreq(a: Any) -> np.ndarray:
    return np.stack(np.unique(a, return_counts=True), axis=1)


def classic_divide(x1: Any, x2: Any, *args: Any, **kwargs: Any) -> Any:
    divide = np.floor_divide if python2.are_integers(x1, x2) else np.divide
    return divide(x1, x2, *args, **kwargs)


def _is_ragged(error: ValueError) -> bool:
    return "inhomogeneous" in str(error)


def _ragged(rows: Any) -> np.ndarray:
    """Rows of unequal lengths made an array of objects."""
    try:
        return np.array(rows, dtype=object)
    except ValueError:
        result = np.empty(len(rows), object)
        for index, row in enumerate(rows):
            result[index] = row
        return result


def array(object: Any, dtype: Any = None, *args: Any, **options: Any) -> Any:
    if args:
        options |= zip(("copy", "order", "subok", "ndmin"), args)
    if not options.get("copy", True):
        return (
            asarray(object, dtype)
            if len(options) == 1
            else array(object, dtype, **options | {"copy": True})
        )
    try:
        return np.array(object, dtype, **options)
    except OverflowError:  # Integers wrapped around.
        return np.array(object, **options).astype(dtype)
    except ValueError as error:
        if not _is_ragged(error):
            raise
    return _ragged(object) if dtype is None else array_of_uneven_rows(object, dtype)


def asarray(a: Any, dtype: Any = None, *args: Any, **options: Any) -> Any:
    try:
        result = np.asarray(a, dtype, *args, **options)
        return objects.writable(result) if objects.is_frame(a) else result
    except ValueError as error:
        if not _is_ragged(error):
            raise
    return _ragged(a) if dtype is None else array_of_uneven_rows(a, dtype)


def _as_array_if_list(value: Any) -> Any:
    return asarray(value) if isinstance(value, list | tuple) else value


def with_ragged_input(function: Any, *args: Any, **options: Any) -> Any:
    try:
        return function(*args, **options)
    except ValueError as error:
        if not args or not _is_ragged(error):
            raise
    return function(_ragged(args[0]), *args[1:], **options)


def with_numbers(function: Any, *args: Any, **options: Any) -> Any:
    """An array of one element served as a number."""
    try:
        return function(*args, **options)
    except (TypeError, ValueError):
        numbers = [_as_numbers(each) for each in args]
        if repr(numbers) == repr(list(args)):
            raise
    return function(*numbers, **options)


def _as_numbers(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_as_numbers, value))
    return value.flat[0] if isinstance(value, np.ndarray) and value.size == 1 else value


def with_sym_pos(solve: Any, *args: Any, sym_pos: bool = False, **options: Any) -> Any:
    return solve(*args, **options | {"assume_a": "pos"} if sym_pos else options)


def binom_test(
    x: Any, n: int | None = None, p: float = 0.5, alternative: str = "two-sided"
) -> float:
    from scipy.stats import binomtest

    successes, trials = (x[0], x[0] + x[1]) if np.size(x) == 2 else (x, n)
    return binomtest(int(successes), int(trials or 0), p, alternative).pvalue


def derivative(
    func: Any, x0: Any, dx: float = 1.0, n: int = 1, args: Any = (), order: int = 3
) -> Any:
    """By central differences over `order` points."""
    if order <= n or order % 2 == 0:
        raise ValueError(f"'order' must be odd and above n = {n}, but is {order}.")
    steps = np.arange(order, dtype=float) - order // 2
    weights = np.linalg.inv(np.vander(steps, increasing=True))[n] * math.factorial(n)
    return builtins.sum(w * func(x0 + step * dx, *args) for w, step in zip(weights, steps)) / dx**n


def with_abstract_type(make_dtype: Any, kind: Any, *args: Any, **options: Any) -> Any:
    if isinstance(kind, type):
        kind = ABSTRACT_TYPES.get(f"{kind.__module__}.{kind.__name__}", kind)
    return make_dtype(kind, *args, **options)


def with_newshape(reshape: Any, *args: Any, **options: Any) -> Any:
    """By position, which is the one way that every NumPy takes it."""
    by_name = [options.pop(key) for key in ("a", "newshape", "shape") if key in options]
    return with_ragged_input(reshape, *args, *by_name, **options)


def with_whole_indices(function: Any, arr: Any, obj: Any, *args: Any, **options: Any) -> Any:
    if not isinstance(obj, slice) and np.asarray(obj).dtype.kind == "f":
        obj = np.asarray(obj).astype(int)
    return function(_as_array_if_list(arr), obj, *args, **options)


def with_axis_clipped(expand_dims: Any, a: Any, axis: Any) -> Any:
    a = _as_array_if_list(a)
    return expand_dims(a, min(axis, np.ndim(a)) if isinstance(axis, int) else axis)


def giving_list(function: Any, *args: Any, **options: Any) -> Any:
    result = function(*args, **options)
    return list(result) if isinstance(result, tuple) else result


def with_vectors(distance: Any, u: Any, v: Any, *args: Any, **options: Any) -> Any:
    return distance(*(np.atleast_1d(np.squeeze(each)) for each in (u, v)), *args, **options)


def keeping_axis(mode: Any, *args: Any, **options: Any) -> Any:
    return mode(*args, **{"keepdims": True} | options)


def interp2d(x: Any, y: Any, z: Any, kind: str = "linear") -> Callable[[Any, Any], np.ndarray]:
    """For values on a grid, which is how images were resampled with it."""
    from scipy.interpolate import RectBivariateSpline

    x, y, degree = np.ravel(x), np.ravel(y), {"linear": 1, "cubic": 3, "quintic": 5}[kind]
    if np.size(z) != x.size * y.size:
        raise ValueError("interp2d is provided for grids only; use scipy.interpolate.griddata.")
    grid = np.reshape(z, (y.size, x.size))[np.ix_(np.argsort(y), np.argsort(x))]
    spline = RectBivariateSpline(np.sort(y), np.sort(x), grid, kx=degree, ky=degree)

    def at(x: Any, y: Any) -> np.ndarray:
        values = spline(np.sort(np.atleast_1d(y)), np.sort(np.atleast_1d(x)))
        return values[0] if len(values) == 1 else values

    return at


def inner1d(a: Any, b: Any) -> Any:
    return np.einsum("...i,...i", a, b)


def save(file: Any, arr: Any, allow_pickle: bool = True, fix_imports: bool = True) -> None:
    np.save(getattr(file, "buffer", file), _as_array_if_list(arr), allow_pickle)


def _saving_ragged(name: str) -> Callable[..., None]:
    def save_all(file: Any, *args: Any, **arrays: Any) -> None:
        named = {key: _as_array_if_list(value) for key, value in arrays.items()}
        getattr(np, name)(file, *map(_as_array_if_list, args), **named)

    return save_all


savez, savez_compressed = map(_saving_ragged, ("savez", "savez_compressed"))


def load(
    file: Any,
    mmap_mode: Any = None,
    allow_pickle: bool = True,
    fix_imports: bool = True,
    encoding: Any = "latin1",
    **options: Any,
) -> Any:
    """Published weights are pickled dictionaries, most of them written by Python 2."""
    file = getattr(file, "buffer", file)
    try:
        return np.load(file, mmap_mode, allow_pickle, fix_imports, encoding, **options)
    except pickle.UnpicklingError as error:
        raise OSError(str(error)) from None


def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> np.ndarray:
    if sep:
        return np.fromstring(string, dtype, count, sep=sep)
    data = string.encode("utf-8", "surrogateescape") if isinstance(string, str) else string
    return np.frombuffer(data, dtype, count).copy()


def linspace(start: Any, stop: Any, num: Any = 50, *args: Any, **options: Any) -> Any:
    return np.linspace(start, stop, int(num), *args, **options)


def set_printoptions(*args: Any, **options: Any) -> None:
    threshold = options.get("threshold")
    if isinstance(threshold, str) or threshold != threshold:  # NaN meant "print everything".
        options["threshold"] = np.inf
    printing.set_options(*args, **options)


_builtin_sum = sum


def sum(a: Any, *args: Any, **options: Any) -> Any:
    if isinstance(a, Iterator) and not args and not options:
        return _builtin_sum(a)
    return np.sum(_as_array_if_list(a), *args, **options)


def _taking_iterables(name: str) -> Callable[..., Any]:
    def join(*args: Any, **options: Any) -> Any:
        if args and not hasattr(args[0], "__getitem__"):
            args = (list(args[0]), *args[1:])
        return getattr(np, name)(*args, **options)

    return join


column_stack, dstack, hstack, stack, vstack = map(
    _taking_iterables, ("column_stack", "dstack", "hstack", "stack", "vstack")
)


# Each of these takes the object that was asked for the method, and fails with AttributeError if
# it is of another kind.


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray()


def as_matrix_method(frame: Any) -> Callable[..., Any]:
    values = frame.to_numpy
    return lambda columns=None: values() if columns is None else frame[columns].to_numpy()


def itemset_method(a: np.ndarray) -> Callable[..., None]:
    flat = a.flat

    def itemset(*args: Any) -> None:
        *index, value = args
        if len(index) == 1 and isinstance(index[0], tuple):
            index = list(index[0])
        if len(index) > 1:
            a[tuple(index)] = value
        else:
            flat[index[0] if index else 0] = value

    return itemset


def newbyteorder_method(a: np.ndarray) -> Callable[..., Any]:
    reorder = a.dtype.newbyteorder
    return lambda order="S": a.view(reorder(order))


def ptp_method(a: np.ndarray) -> Callable[..., Any]:
    return functools.partial(np.ptp, a.view())


def issubdtype(arg1: Any, arg2: Any) -> bool:
    """Until NumPy 1.19, Python's `float`, `int` and `complex` stood for their whole kinds."""
    kinds = ((float, np.floating), (int, np.signedinteger), (complex, np.complexfloating))
    return np.issubdtype(arg1, next((kind for plain, kind in kinds if arg2 is plain), arg2))
