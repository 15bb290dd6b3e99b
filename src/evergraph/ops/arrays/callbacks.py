"""Ops that call the program's own Python: py_func, numpy_function and py_function."""

import itertools
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.graph import Effect, Graph, OpDef, Operation, Tensor, attr, convert_to_tensor
from evergraph.graph.literals import string_array
from evergraph.ops import kernels
from evergraph.ops.values import to_numpy, type_name

__all__ = ["numpy_function", "py_func", "py_function"]

_OPTIONS: dict[str, Any] = {
    "effect": Effect.WAITS,
    "on_host": True,
    "token": attr.STRING,
    "Tout": attr.TYPES,
}
PY_FUNC = OpDef("PyFunc(input: *Tin) -> *Tout", **_OPTIONS)
PY_FUNC_STATELESS = OpDef("PyFuncStateless(input: *Tin) -> *Tout", **_OPTIONS)
EAGER_PY_FUNC = OpDef("EagerPyFunc(input: *Tin) -> *Tout", is_async=attr.BOOL(False), **_OPTIONS)

_ERROR_CLASSES: list[tuple[Any, type[errors.OpError]]] = [
    (StopIteration, errors.OutOfRangeError),
    (MemoryError, errors.ResourceExhaustedError),
    (NotImplementedError, errors.UnimplementedError),
    (ValueError | TypeError, errors.InvalidArgumentError),
    (Exception, errors.UnknownError),
]


class _Callback:
    """A function, kept alive by the op that calls it. A GraphDef holds only its token."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.token = f"pyfunc_{next(_numbers)}"
        _callbacks[self.token] = self


_numbers = itertools.count()
_callbacks: "weakref.WeakValueDictionary[str, _Callback]" = weakref.WeakValueDictionary()


def function_of(op: Operation) -> Callable[..., Any]:
    callback = _callbacks.get(op.attrs["token"])
    if callback is None:
        raise errors.InvalidArgumentError.of(
            f"ValueError: callback {op.attrs['token']} is not found. A Python function is not "
            "saved with its graph, so it runs only in the process that built the op."
        )
    return callback.function


def _build(definition: OpDef, func: Any, inp: Any, types: Any, name: str | None) -> Any:
    if not callable(func):
        raise ValueError(f"Expected func to be callable, got func of type {type(func)}")
    is_list = isinstance(types, list | tuple)
    callback = _Callback(func)
    op = definition.build(
        inp, Tout=types if is_list else [types], token=callback.token, _callback=callback, name=name
    )
    if not op.outputs:
        return op
    return list(op.outputs) if is_list else op.outputs[0]


def py_func(func: Any, inp: Any, Tout: Any, stateful: bool = True, name: str | None = None) -> Any:
    """An op that calls a Python function on arrays. It has no gradient, and is not saved."""
    return _build(PY_FUNC if stateful else PY_FUNC_STATELESS, func, inp, Tout, name)


def numpy_function(func: Any, inp: Any, Tout: Any, name: str | None = None) -> Any:
    return py_func(func, inp, Tout, name=name)


def py_function(func: Any, inp: Any, Tout: Any, name: str | None = None) -> Any:
    return _build(EAGER_PY_FUNC, func, inp, Tout, name)


def _called(function: Callable[..., Any], inputs: Sequence[Any], count: int) -> list[Any]:
    try:
        results = function(*inputs)
    except errors.OpError as error:
        raise type(error).of(error.message) from error
    except Exception as error:
        kind = next(kind for base, kind in _ERROR_CLASSES if isinstance(error, base))
        frames = "".join(traceback.format_tb(error.__traceback__)[1:])
        raise kind.of(
            f"{type(error).__name__}: {error}\nTraceback (most recent call last):\n{frames}"
        ) from None
    results = [] if results is None else results if isinstance(results, list | tuple) else [results]
    if len(results) != count:
        raise errors.InvalidArgumentError.of(
            f"The Python function returns {len(results)} values, but expects to see {count} "
            "values. A list counts as several: make it an array to return it as one."
        )
    return list(results)


def _result(value: Any, dtype: DType, place: int) -> np.ndarray:
    array = np.array(value)
    if array.dtype.kind in "SUO":
        array = np.array(value, object)
        if not all(isinstance(item, str | bytes) for item in array.flat):
            kind = next(type(item) for item in array.flat if not isinstance(item, str | bytes))
            raise errors.UnimplementedError.of(f"Unsupported object type {kind.__name__}")
        array = string_array(array)
    found = dtypes.string if array.dtype == object else dtypes.as_dtype(array.dtype)
    if found is not dtype:
        raise errors.InvalidArgumentError.of(
            f"{place}-th value returned by the Python function is {type_name(found)}, but expects "
            f"{type_name(dtype)}. Convert it before returning it, or change Tout."
        )
    return array


@PY_FUNC.kernel
@PY_FUNC_STATELESS.kernel
def _(inputs: list[np.ndarray], *, op: Operation, Tout: list[DType]) -> list[np.ndarray]:
    # Copies both ways, since the function may change what it gets and keep what it gives.
    results = _called(function_of(op), [each.copy()[()] for each in inputs], len(Tout))
    return [_result(value, dtype, place) for place, (value, dtype) in enumerate(zip(results, Tout))]


PY_FUNC.no_gradient()
PY_FUNC_STATELESS.no_gradient()


class EagerTensor(Tensor):
    """A tensor inside a py_function, whose value is there at once."""

    value: Any

    def numpy(self) -> Any:
        return to_numpy(self.value).copy()[()]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __len__(self) -> int:
        return len(self.numpy())

    def __str__(self) -> str:
        return f"tf.Tensor({self.numpy()}, shape={self.shape}, dtype={self.dtype.name})"


class _EagerGraph(Graph):
    """Runs each op as it is added."""

    def add_op(self, *args: Any, **keywords: Any) -> Operation:
        op = super().add_op(*args, **keywords)
        if (
            op.definition.takes_refs
            or op.block
            or not all(isinstance(x, EagerTensor) for x in op.inputs)
        ):
            raise NotImplementedError(
                "Inside tf.py_function, use Python's own control flow, and pass variables and "
                "other tensors in through `inp`."
            )
        results = kernels.bind(op, self)(*(x.value for x in op.inputs))  # type: ignore[attr-defined,arg-type]
        for output, value in zip(
            op.outputs, [results] if op.definition.has_one_output else results
        ):
            output.__class__ = EagerTensor
            output.value = value  # type: ignore[attr-defined]
            output.set_shape(tuple(value.shape))
        return op

    def private(self, op: Operation, make: Callable[[], Any]) -> Any:
        return make()


@EAGER_PY_FUNC.kernel
def _(inputs: list[np.ndarray], *, op: Operation, Tout: list[DType]) -> list[np.ndarray]:
    with _EagerGraph().as_default():
        tensors = [convert_to_tensor(x, dtype) for x, dtype in zip(inputs, op.attrs["Tin"])]
        results = _called(function_of(op), tensors, len(Tout))
        return [np.asarray(convert_to_tensor(value, dtype)) for value, dtype in zip(results, Tout)]
