"""Optimizers that add something to another optimizer's step."""

import contextlib
import copy
from typing import Any

from evergraph import ops
from evergraph.graph import (
    IndexedSlices,
    Operation,
    colocate_with,
    control_dependencies,
    name_scope,
)
from evergraph.saving.saver import Saver
from evergraph.train.moving_averages import ExponentialMovingAverage
from evergraph.train.optimizer import Optimizer
from evergraph.train.wrapping import WrappingOptimizer
from evergraph.variables import PartitionedVariable, Variable, global_variables


class MovingAverageOptimizer(WrappingOptimizer):
    """Keeps a moving average of each variable that it trains."""

    def __init__(
        self,
        opt: Optimizer,
        average_decay: Any = 0.9999,
        num_updates: Any = None,
        sequential_update: bool = True,
    ) -> None:
        super().__init__(opt, False, "MovingAverage")
        self._ema = ExponentialMovingAverage(average_decay, num_updates)
        self._sequential_update = sequential_update
        self._partners: dict[Variable, Any] = {}

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Operation:
        pairs = list(grads_and_vars)
        step = self._opt.apply_gradients(pairs, global_step=global_step, name=name)
        trained = [var for grad, var in pairs if grad is not None]
        with control_dependencies([step] if self._sequential_update else []):
            follow = self._ema.apply(trained)
        for var in trained:
            average: Any = self._ema.average(var)
            self._partners |= {var: average, average: var}
        return ops.group(step, follow, name="train_with_avg")

    def swapping_saver(
        self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any
    ) -> Saver:
        """A Saver that writes each average under its variable's name, and the reverse."""
        if not self._partners:
            raise RuntimeError(
                "Must call apply_gradients or minimize before creating the swapping_saver"
            )
        named = _parts_by_name(global_variables() if var_list is None else var_list)
        listed = {part for parts in named.values() for part in parts}
        swapped: dict[str, Any] = {}
        for key, parts in named.items():
            partners = [self._partners.get(part, part) for part in parts]
            if absent := [each.op.name for each in partners if each not in listed]:
                raise ValueError(
                    f"Variable to swap {absent[0]} is not part of variables to save. This breaks "
                    "MovingAverageOptimizer."
                )
            swapped[key] = partners if _slice_of(parts[0]) else partners[0]
        return Saver(swapped, name=name, **kwargs)


def _slice_of(var: Any) -> Any:
    return getattr(var, "_save_slice_info", None)


def _parts_by_name(var_list: Any) -> dict[str, list[Any]]:
    def parts(item: Any) -> list[Any]:
        return list(item) if isinstance(item, list | tuple | PartitionedVariable) else [item]

    if isinstance(var_list, dict):
        return {key: parts(item) for key, item in var_list.items()}
    named: dict[str, list[Any]] = {}
    for var in (part for item in var_list for part in parts(item)):
        named.setdefault(_slice_of(var).full_name if _slice_of(var) else var.op.name, []).append(
            var
        )
    return named


class VariableClippingOptimizer(WrappingOptimizer):
    """After each step, limits the norm of some variables along the given axes."""

    def __init__(
        self,
        opt: Optimizer,
        vars_to_clip_dims: Any,
        max_norm: Any,
        use_locking: bool = False,
        colocate_clip_ops_with_vars: bool = False,
        name: str = "VariableClipping",
    ) -> None:
        super().__init__(opt, use_locking, name)
        self._axes = {var: list(axes) for var, axes in vars_to_clip_dims.items()}
        self._max_norm, self._colocate = max_norm, colocate_clip_ops_with_vars

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Operation:
        pairs = list(grads_and_vars)
        with name_scope(name, self._name) as scope:
            step = self._opt.apply_gradients(pairs, global_step=global_step)
            with control_dependencies([step]):
                clips = [
                    self._clip(g, var) for g, var in pairs if g is not None and var in self._axes
                ]
            return ops.group(step, *clips, name=scope)

    def _clip(self, grad: Any, var: Variable) -> Any:
        axes = self._axes[var]
        with colocate_with(var) if self._colocate else contextlib.nullcontext():
            if not isinstance(grad, IndexedSlices) or 0 in axes:
                return var.assign(ops.clip_by_norm(var, self._max_norm, axes), self._use_locking)
            rows = ops.clip_by_norm(ops.gather(var, grad.indices), self._max_norm, axes)
            return ops.scatter_update(var, grad.indices, rows, self._use_locking)


def _is_all_zero(grad: Any) -> Any:
    values = grad.values if isinstance(grad, IndexedSlices) else grad
    return ops.reduce_all(ops.equal(values, 0))


class MultitaskOptimizerWrapper:
    """Leaves a variable and its slots alone in a step where its gradient is all zeros."""

    def __init__(self, opt: Optimizer) -> None:
        if not isinstance(opt, Optimizer):
            raise TypeError("Supplied optimizer must be an instance of tf.train.Optimizer")
        own: Any = copy.copy(opt)
        self._opt, update = own, own._update
        own._update = lambda grad, var: ops.cond(
            _is_all_zero(grad), ops.no_op, lambda: ops.group(update(grad, var))
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opt, name)


def clip_gradients_by_global_norm(gradients_variables: Any, clip_norm: Any = 20.0) -> Any:
    """The clipped (gradient, variable) pairs, and the norm that they had."""
    grads, variables = zip(*gradients_variables)
    clipped, norm = ops.clip_by_global_norm(grads, clip_norm)
    return list(zip(clipped, variables)), norm
