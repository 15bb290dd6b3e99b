"""What every distribution offers. A subclass writes `_log_prob`, `_sample_n` and the like."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, releases
from evergraph.graph import (
    Tensor,
    TensorShape,
    broadcast_shape,
    control_dependencies,
    convert_to_tensor,
    has_dtype,
    name_scope,
)
from evergraph.ops.static import static_shape


@dataclass(frozen=True)
class ReparameterizationType:
    """Whether gradients pass through samples to the parameters."""

    rep_type: str


FULLY_REPARAMETERIZED = ReparameterizationType("FULLY_REPARAMETERIZED")
NOT_REPARAMETERIZED = ReparameterizationType("NOT_REPARAMETERIZED")


def same_type(*values: Any) -> list[Any]:
    """Tensors of one floating type. None stays None."""
    typed = [x for x in values if has_dtype(x)] or [x for x in values if hasattr(x, "dtype")]
    dtype = typed[0].dtype if typed else dtypes.float32
    tensors = [x if x is None else convert_to_tensor(x, dtype) for x in values]
    ops.assert_same_float_dtype(tensors)
    return tensors


def _scoped(method: str, takes_value: bool = False) -> Any:
    def of_value(self: "Distribution", value: Any, name: str = method) -> Tensor:
        with self._name_scope(name):
            value = convert_to_tensor(value, name="value", preferred_dtype=self.dtype)
            return getattr(self, f"_{method}")(value)

    def of_nothing(self: "Distribution", name: str = method) -> Tensor:
        with self._name_scope(name):
            return getattr(self, f"_{method}")()

    return of_value if takes_value else of_nothing


def _derived(method: str, *sources: tuple[str, Callable[[Tensor], Tensor]]) -> Any:
    """A method worked out from the first of some others that the subclass has."""

    def derive(self: "Distribution", *arguments: Any) -> Tensor:
        for source, convert in sources:
            if getattr(type(self), source) is not getattr(Distribution, source):
                return convert(getattr(self, source)(*arguments))
        raise NotImplementedError(f"{method} is not implemented: {type(self).__name__}")

    return derive


class Distribution:
    _old_keywords: dict[str, str] = {}
    # Parameters whose shapes, less so many last axes, broadcast to the batch shape.
    _shaped_by: list[tuple[Tensor, int]] = []

    def __init_subclass__(cls) -> None:
        if "__init__" not in vars(cls):
            return
        initialize, signature = cls.__init__, inspect.signature(cls.__init__)

        @functools.wraps(initialize)
        def recording(self: Any, *arguments: Any, **keywords: Any) -> None:
            if releases.OLD_DISTRIBUTION_NAMES.accepted:
                keywords = {cls._old_keywords.get(key, key): x for key, x in keywords.items()}
            initialize(self, *arguments, **keywords)
            given = signature.bind(self, *arguments, **keywords)
            given.apply_defaults()
            self._parameters = dict(list(given.arguments.items())[1:])

        cls.__init__ = recording  # type: ignore[method-assign]

    def __init__(
        self,
        dtype: Any,
        reparameterization_type: ReparameterizationType,
        validate_args: bool,
        allow_nan_stats: bool,
        parameters: Any = None,
        graph_parents: Any = None,
        name: str | None = None,
    ) -> None:
        self.dtype: Any = dtype if dtype is None else dtypes.as_dtype(dtype).base_dtype
        self.reparameterization_type = reparameterization_type
        self.validate_args = validate_args
        self.allow_nan_stats = allow_nan_stats
        self._parameters = parameters or {}
        with name_scope(name or type(self).__name__) as self.name:
            pass

    def __getattr__(self, name: str) -> Any:
        old = {"pdf": "prob", "pmf": "prob", "log_pdf": "log_prob", "log_pmf": "log_prob"}
        old |= {"std": "stddev", "sample_n": "_sample_n"} | self._old_keywords
        if name in old and releases.OLD_DISTRIBUTION_NAMES.accepted:
            return getattr(self, old[name])
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return (
            f"<tf.distributions.{type(self).__name__} '{self.name}' batch_shape={self.batch_shape} "
            f"event_shape={self.event_shape} dtype={self.dtype.name}>"
        )

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self._parameters)

    def copy(self, **override_parameters_kwargs: Any) -> "Distribution":
        return type(self)(**self.parameters | override_parameters_kwargs)

    @contextlib.contextmanager
    def _name_scope(self, name: str | None = None, values: Any = None) -> Iterator[str]:
        with name_scope(self.name), name_scope(name, values=values) as scope:
            yield scope

    def _checked(self, x: Tensor, *checks: Callable[[Tensor], Any]) -> Tensor:
        if not self.validate_args:
            return x
        with control_dependencies([check(x) for check in checks]):
            return ops.identity(x)

    def _positive(self, x: Tensor) -> Tensor:
        return self._checked(x, ops.assert_positive)

    def _defined_if(self, condition: Tensor, statistic: Tensor) -> Tensor:
        if self.allow_nan_stats:
            return ops.where_v2(condition, statistic, float("nan"))
        problem = "The statistic is not defined for these parameters, and allow_nan_stats is False."
        with control_dependencies([ops.Assert(ops.reduce_all(condition), [problem])]):
            return ops.identity(statistic)

    def _batched(self, x: Tensor) -> Tensor:
        return ops.broadcast_to(x, self._shape_of(None))

    def _shape_of(self, count: Any, event: bool = False) -> Tensor:
        """The shape of `count` draws."""
        parts: list[Any] = [] if count is None else [[count]]
        parts.append(self.batch_shape_tensor())
        return ops.concat([*parts, self.event_shape_tensor()] if event else parts, 0)

    def _batch_shape(self) -> TensorShape:
        shapes = [x.shape[: -rank or None] for x, rank in self._shaped_by]
        return functools.reduce(broadcast_shape, shapes) if shapes else TensorShape(None)

    def _batch_shape_tensor(self) -> Tensor:
        shapes = [ops.shape(x)[:-rank] if rank else ops.shape(x) for x, rank in self._shaped_by]
        return functools.reduce(ops.broadcast_dynamic_shape, shapes)

    def _event_shape(self) -> TensorShape:
        if not self._shaped_by:
            return TensorShape(None)
        x, rank = self._shaped_by[0]
        return TensorShape([x.shape[-1]] if rank else [])

    def _event_shape_tensor(self) -> Tensor:
        return ops.shape(self._shaped_by[0][0])[-1:]

    batch_shape = property(lambda self: TensorShape(self._batch_shape()))
    event_shape = property(lambda self: TensorShape(self._event_shape()))

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self._shape_tensor(self.batch_shape, self._batch_shape_tensor, name)

    def event_shape_tensor(self, name: str = "event_shape_tensor") -> Tensor:
        return self._shape_tensor(self.event_shape, self._event_shape_tensor, name)

    def _shape_tensor(self, known: TensorShape, find: Callable[[], Tensor], name: str) -> Tensor:
        with self._name_scope(name):
            return (
                ops.constant(known.as_list(), dtypes.int32) if known.is_fully_defined() else find()
            )

    def is_scalar_batch(self, name: str = "is_scalar_batch") -> Tensor:
        return ops.equal(ops.size(self.batch_shape_tensor()), 0, name)

    def is_scalar_event(self, name: str = "is_scalar_event") -> Tensor:
        return ops.equal(ops.size(self.event_shape_tensor()), 0, name)

    def sample(
        self, sample_shape: Any = (), seed: int | None = None, name: str = "sample"
    ) -> Tensor:
        with self._name_scope(name):
            leading = ops.reshape(convert_to_tensor(sample_shape, dtypes.int32), [-1])
            draws = self._sample_n(ops.reduce_prod(leading), seed)
            draws = ops.reshape(draws, ops.concat([leading, ops.shape(draws)[1:]], 0))
            draws.set_shape(static_shape(leading) + self.batch_shape + self.event_shape)
            return draws

    log_prob = _scoped("log_prob", True)
    prob = _scoped("prob", True)
    log_cdf = _scoped("log_cdf", True)
    cdf = _scoped("cdf", True)
    log_survival_function = _scoped("log_survival_function", True)
    survival_function = _scoped("survival_function", True)
    quantile = _scoped("quantile", True)
    entropy = _scoped("entropy")
    mean = _scoped("mean")
    variance = _scoped("variance")
    stddev = _scoped("stddev")
    covariance = _scoped("covariance")
    mode = _scoped("mode")

    _sample_n = _derived("sample")
    _log_prob = _derived("log_prob", ("_prob", ops.log))
    _prob = _derived("prob", ("_log_prob", ops.exp))
    _log_cdf = _derived("log_cdf", ("_cdf", ops.log))
    _cdf = _derived("cdf", ("_log_cdf", ops.exp))
    _log_survival_function = _derived(
        "log_survival_function", ("_survival_function", ops.log), ("_cdf", lambda p: ops.log1p(-p))
    )
    _survival_function = _derived(
        "survival_function", ("_log_survival_function", ops.exp), ("_cdf", lambda p: 1 - p)
    )
    _quantile = _derived("quantile")
    _entropy = _derived("entropy")
    _mean = _derived("mean")
    _variance = _derived("variance", ("_stddev", ops.square))
    _stddev = _derived("stddev", ("_variance", ops.sqrt))
    _covariance = _derived("covariance")
    _mode = _derived("mode")

    def kl_divergence(self, other: "Distribution", name: str = "kl_divergence") -> Tensor:
        with self._name_scope(name):
            return kl_divergence(self, other, self.allow_nan_stats)

    def cross_entropy(self, other: "Distribution", name: str = "cross_entropy") -> Tensor:
        with self._name_scope(name):
            return self.entropy() + self.kl_divergence(other)


_DIVERGENCES: dict[tuple[type, type], Callable[..., Tensor]] = {}


class RegisterKL:
    """Decorates a function (a, b, name) that gives KL(a || b) for two classes."""

    def __init__(self, dist_cls_a: type, dist_cls_b: type) -> None:
        self._classes = dist_cls_a, dist_cls_b

    def __call__(self, kl_fn: Callable[..., Tensor]) -> Callable[..., Tensor]:
        if not callable(kl_fn):
            raise TypeError(f"kl_fn must be callable, received: {kl_fn}")
        if self._classes in _DIVERGENCES:
            first, second = (each.__name__ for each in self._classes)
            raise ValueError(f"KL({first} || {second}) has already been registered")
        _DIVERGENCES[self._classes] = kl_fn
        return kl_fn


def kl_divergence(
    distribution_a: Any, distribution_b: Any, allow_nan_stats: bool = True, name: str | None = None
) -> Tensor:
    classes_a, classes_b = type(distribution_a).__mro__, type(distribution_b).__mro__
    known = [(a, b) for a in classes_a for b in classes_b if (a, b) in _DIVERGENCES]
    if not known:
        raise NotImplementedError(
            f"No KL(distribution_a || distribution_b) registered for distribution_a type "
            f"{classes_a[0].__name__} and distribution_b type {classes_b[0].__name__}"
        )
    nearest = min(known, key=lambda pair: classes_a.index(pair[0]) + classes_b.index(pair[1]))
    with name_scope(name, "KullbackLeibler"):
        result = _DIVERGENCES[nearest](distribution_a, distribution_b, name=name)
        if allow_nan_stats:
            return result
        problem = "KL calculation returned NaN values (and was called with allow_nan_stats=False)."
        with control_dependencies([ops.Assert(~ops.reduce_any(ops.is_nan(result)), [problem])]):
            return ops.identity(result)
