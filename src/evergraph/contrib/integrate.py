"""tf.contrib.integrate: ordinary differential equations, solved inside the graph."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, control_dependencies, convert_to_tensor, name_scope

Slope = Callable[[Tensor, Tensor], Tensor]
_OPTIONS = {"first_step": 1.0, "safety": 0.9, "ifactor": 10, "dfactor": 0.2, "max_num_steps": 1000}


@functools.cache
def _dormand_prince() -> Any:
    from scipy.integrate import RK45  # Slow to import, and only its coefficients are wanted.

    return RK45


def _mix(weights: Sequence[Any], slopes: Sequence[Tensor], dt: Tensor) -> Tensor:
    return ops.cast(dt, slopes[0].dtype) * ops.add_n([k * w for w, k in zip(weights, slopes)])


def _problem(y0: Any, t: Any) -> tuple[Tensor, Tensor]:
    y0 = convert_to_tensor(y0, name="y0")
    t = convert_to_tensor(t, preferred_dtype=dtypes.float64, name="t")
    if not (y0.dtype.is_floating or y0.dtype.is_complex):
        raise TypeError(f"`y0` must have a floating point or complex type, not {y0.dtype.name}.")
    if not t.dtype.is_floating:
        raise TypeError(f"`t` must have a floating point type, not {t.dtype.name}.")
    t.shape.with_rank(1)
    with control_dependencies([_assert(t[1:] > t[:-1], "`t` must be monotonic increasing")]):
        return y0, ops.identity(t)


def _assert(condition: Tensor, problem: str) -> Any:
    return ops.Assert(ops.reduce_all(condition), [problem])


def _path(y0: Tensor, later: Tensor, t: Tensor) -> Tensor:
    path = ops.concat([y0[None], later], 0)
    path.set_shape(t.shape.concatenate(y0.shape))
    return path


class _Step(NamedTuple):
    """The last accepted step, and the size to try next."""

    start: Any
    end: Any
    y_start: Any
    y_end: Any
    slopes: Any
    next_size: Any

    def at(self, time: Tensor) -> Tensor:
        size = self.end - self.start
        share = ops.cast((time - self.start) / size, self.y_start.dtype)
        weights = [share * ops.polyval(row[::-1].tolist(), share) for row in _dormand_prince().P]
        return self.y_start + _mix(weights, self.slopes, size)

    def attempt(self, func: Slope, rtol: Any, atol: Any, options: Any) -> tuple["_Step", Tensor]:
        """The next step, or this one again if the error is too large; and that error."""
        table, y, dt, slopes = _dormand_prince(), self.y_end, self.next_size, [self.slopes[-1]]
        for weights, offset in [*zip(table.A[1:], table.C[1:]), (table.B, 1.0)]:
            reached = y + _mix(weights.tolist(), slopes, dt)
            slopes.append(func(reached, self.end + dt * float(offset)))
        # Shampine's estimate is two thirds of Dormand and Prince's.
        error = abs(_mix((table.E * 2 / 3).tolist(), slopes, dt))
        allowed = atol + rtol * ops.maximum(abs(y), abs(reached))
        ratio = ops.stop_gradient(ops.sqrt(ops.reduce_mean(ops.square(error / allowed))))
        ratio = ops.cast(ratio, dtypes.float64)
        growth = options["safety"] * ratio**-0.2
        size = dt * ops.clip_by_value(growth, options["dfactor"], options["ifactor"])
        accepted = _Step(self.end, self.end + dt, y, reached, slopes, size)
        return ops.cond(ratio <= 1, lambda: accepted, lambda: self._replace(next_size=size)), ratio


def odeint(
    func: Slope, y0: Any, t: Any, rtol: Any = 1e-6, atol: Any = 1e-12, method: str | None = None,
    options: dict[str, Any] | None = None, full_output: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    """y at each of `t`, where dy/dt = func(y, t), by adaptive Dormand-Prince steps."""
    if method not in (None, "dopri5"):
        raise ValueError(f"invalid method: {method!r}. The only one is 'dopri5'.")
    if options is not None and method is None:
        raise ValueError("cannot supply `options` without specifying `method`")
    if unknown := set(options or {}) - set(_OPTIONS):
        raise TypeError(f"Unknown options {sorted(unknown)}. The options are {list(_OPTIONS)}.")
    settings = _OPTIONS | (options or {})

    def take_step(step: _Step, count: Any, ends: Any, ratios: Any) -> Any:
        checks = [
            _assert(count < settings["max_num_steps"], "max_num_steps exceeded"),
            _assert(step.end + step.next_size > step.end, "underflow in dt"),
            _assert(ops.is_finite(abs(step.y_end)), "non-finite values in state `y`"),
        ]
        with control_dependencies(checks):
            step = step._replace(next_size=ops.identity(step.next_size))
        following, ratio = step.attempt(func, rtol, atol, settings)
        ends = ends.write(ends.size(), step.end + step.next_size)
        return following, count + 1, ends, ratios.write(ratios.size(), ratio)

    def reach(index: Tensor, step: _Step, found: Any, *history: Any) -> Any:
        time = t[index + 1]
        step, _, ends, ratios = ops.while_loop(
            lambda step, *_: step.end < time, take_step, (step, 0, *history)
        )
        return index + 1, step, found.write(index, step.at(time)), ends, ratios

    with name_scope(name, "odeint", [y0, t]):
        y0, t = _problem(y0, t)
        t = ops.cast(t, dtypes.float64)
        size = convert_to_tensor(settings["first_step"], dtypes.float64)
        first = _Step(t[0], t[0], y0, y0, [func(y0, t[0])] * len(_dormand_prince().E), size)
        count = ops.size(t) - 1
        history = [ops.TensorArray(dtypes.float64, 0, True, element_shape=[]) for _ in range(2)]
        found = ops.TensorArray(y0.dtype, count, element_shape=y0.shape)
        *_, found, ends, ratios = ops.while_loop(
            lambda index, *_: index < count, reach, (0, first, found, *history)
        )
        path = _path(y0, found.stack(), t)
        if not full_output:
            return path
        return path, {
            "num_func_evals": 6 * ends.size() + 1,
            "integrate_points": ends.stack(),
            "error_ratio": ratios.stack(),
        }


def _midpoint(func: Slope, y: Tensor, t: Tensor, dt: Tensor) -> Tensor:
    return _mix([1], [func(y + _mix([0.5], [func(y, t)], dt), t + dt / 2)], dt)


def _runge_kutta(func: Slope, y: Tensor, t: Tensor, dt: Tensor) -> Tensor:
    slopes = [func(y, t)]
    for share in (0.5, 0.5, 1.0):
        slopes.append(func(y + _mix([share], slopes[-1:], dt), t + dt * share))
    return _mix([1 / 6, 1 / 3, 1 / 3, 1 / 6], slopes, dt)


def odeint_fixed(
    func: Slope, y0: Any, t: Any, dt: Any = None, method: str = "rk4", name: str | None = None
) -> Tensor:
    """As `odeint`, in steps of at most `dt`, or else in one step from each time to the next."""
    changes = {"midpoint": _midpoint, "rk4": _runge_kutta}
    if method not in changes:
        raise ValueError(f"method not supported: {method}. Use 'rk4' or 'midpoint'.")
    change = changes[method]

    def cross(y: Tensor, span: tuple[Tensor, Tensor]) -> Tensor:
        start, end = span
        if dt is None:
            return y + change(func, y, start, end - start)
        with control_dependencies([_assert(dt > 0, "`dt` must be positive")]):
            count = ops.stop_gradient(ops.ceil((end - start) / dt))
        size = (end - start) / count

        def advance(done: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            return done + 1, y + change(func, y, start + done * size, size)

        return ops.while_loop(lambda done, _: done < count, advance, (ops.zeros_like(count), y))[1]

    with name_scope(name, "odeint_fixed", [y0, t]):
        y0, t = _problem(y0, t)
        if dt is not None:
            dt = ops.cast(convert_to_tensor(dt, preferred_dtype=t.dtype), t.dtype)
        return _path(y0, ops.scan(cross, (t[:-1], t[1:]), y0), t)
