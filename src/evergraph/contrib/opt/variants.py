"""Optimizers with update rules of their own."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import IndexedSlices, Operation, Tensor, convert_to_tensor
from evergraph.train.optimizer import Optimizer
from evergraph.train.optimizers import (
    AdagradOptimizer,
    AdamOptimizer,
    MomentumOptimizer,
    RuleOptimizer,
)
from evergraph.variables import Variable


def _corrected_rate(given: dict[str, Any]) -> Tensor:
    return given["lr"] * ops.sqrt(1 - given["beta2_power"]) / (1 - given["beta1_power"])


def _blend(old: Tensor, new: Tensor, keep: Tensor) -> Tensor:
    return keep * old + (1 - keep) * new


class LazyAdamOptimizer(AdamOptimizer):
    """Adam that leaves alone the rows that a sparse gradient does not name."""

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        given, rows, locking = self._inputs(var), grad.indices, self._use_locking
        m, v = self.get_slot(var, "m"), self.get_slot(var, "v")
        new_m = _blend(ops.gather(m, rows), grad.values, given["beta1"])
        new_v, step = self._second_moment_and_step(new_m, ops.gather(v, rows), grad.values, given)
        return ops.group(
            ops.scatter_update(m, rows, new_m, locking),
            ops.scatter_update(v, rows, new_v, locking),
            ops.scatter_sub(var, rows, step, locking),
        )

    @staticmethod
    def _second_moment_and_step(m: Tensor, v: Tensor, grad: Tensor, given: Any) -> tuple[Any, Any]:
        v = _blend(v, ops.square(grad), given["beta2"])
        return v, _corrected_rate(given) * m / (ops.sqrt(v) + given["epsilon"])


class AdaMaxOptimizer(LazyAdamOptimizer):
    _rule = "AdaMax"
    _powers = ("beta1",)

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)

    @staticmethod
    def _second_moment_and_step(m: Tensor, v: Tensor, grad: Tensor, given: Any) -> tuple[Any, Any]:
        v = ops.maximum(v * given["beta2"], ops.abs(grad))
        return v, given["lr"] / (1 - given["beta1_power"]) * m / (v + given["epsilon"])


class NadamOptimizer(AdamOptimizer):
    def _flags(self) -> dict[str, bool]:
        return {"use_nesterov": True}

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """Every row's moments fade, but only the named rows move."""
        given, rows, locking = self._inputs(var), grad.indices, self._use_locking
        moments = []
        for name, beta, new in (("m", "beta1", grad.values), ("v", "beta2", grad.values**2)):
            slot = self.get_slot(var, name)
            faded = slot.assign(slot * given[beta], locking)
            added = ops.scatter_add(faded, rows, new * (1 - given[beta]), locking)
            moments.append(ops.gather(added, rows))
        ahead = _blend(moments[0], grad.values, given["beta1"])
        step = _corrected_rate(given) * ahead / (ops.sqrt(moments[1]) + given["epsilon"])
        return ops.scatter_sub(var, rows, step, locking)


class AdamGSOptimizer(AdamOptimizer):
    """Adam that takes its count of steps from the global step."""

    _powers = ()

    def __init__(self, global_step: Any = 0, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._global_step = global_step

    def _prepare(self) -> None:
        super()._prepare()
        self._steps_taken = ops.cast(self._global_step, dtypes.float32) + 1

    def _inputs(self, var: Variable) -> dict[str, Any]:
        given = super()._inputs(var)
        steps = ops.cast(self._steps_taken, var.dtype.base_dtype)
        return given | {f"{beta}_power": given[beta] ** steps for beta in ("beta1", "beta2")}


class LazyAdamGSOptimizer(AdamGSOptimizer, LazyAdamOptimizer):
    pass


class _SignOptimizer(RuleOptimizer, Optimizer):
    """Steps further when the gradient and its moving average agree in sign."""

    _slot_names = ("m",)
    _tensor_suffix = "_t"
    _sign_decay_fn: Any

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Operation:
        decay = self._sign_decay_fn
        self._sign_decay = 1.0 if decay is None else convert_to_tensor(decay(global_step))
        return super().apply_gradients(grads_and_vars, global_step, name)


class AddSignOptimizer(_SignOptimizer):
    _rule = "AddSign"
    _settings = {"lr": "_lr", "alpha": "_alpha", "beta": "_beta", "sign_decay": "_sign_decay"}

    def __init__(
        self,
        learning_rate: Any = 0.1,
        alpha: Any = 1.0,
        beta: Any = 0.9,
        sign_decay_fn: Any = None,
        use_locking: bool = False,
        name: str = "AddSignOptimizer",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._alpha, self._beta = learning_rate, alpha, beta
        self._sign_decay_fn = sign_decay_fn


class PowerSignOptimizer(_SignOptimizer):
    _rule = "PowerSign"
    _settings = {"lr": "_lr", "logbase": "_logbase", "beta": "_beta", "sign_decay": "_sign_decay"}

    def __init__(
        self,
        learning_rate: Any = 0.1,
        base: float = math.e,
        beta: Any = 0.9,
        sign_decay_fn: Any = None,
        use_locking: bool = False,
        name: str = "PowerSignOptimizer",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._logbase, self._beta = learning_rate, math.log(base), beta
        self._sign_decay_fn = sign_decay_fn


class RegAdagradOptimizer(AdagradOptimizer):
    """Adagrad whose accumulators can be kept from seeing a regularizer's gradients."""

    _updates_slots = True

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: Any = 0.1,
        use_locking: bool = False,
        name: str = "RegAdagrad",
    ) -> None:
        super().__init__(learning_rate, initial_accumulator_value, use_locking, name)

    @contextlib.contextmanager
    def avoid_updating_slots(self) -> Iterator[None]:
        before, self._updates_slots = self._updates_slots, False
        try:
            yield
        finally:
            self._updates_slots = before

    def _flags(self) -> dict[str, bool]:
        return {"update_slots": self._updates_slots}


class LARSOptimizer(MomentumOptimizer):
    """Momentum with each variable's rate scaled by its norm over its dense gradient's."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any = 0.9,
        weight_decay: Any = 0.0001,
        eeta: Any = 0.001,
        epsilon: Any = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Any = None,
        use_nesterov: bool = False,
    ) -> None:
        if momentum < 0 or weight_decay < 0:
            raise ValueError(
                f"momentum and weight_decay should be positive: {momentum}, {weight_decay}"
            )
        super().__init__(learning_rate, momentum, False, name, use_nesterov)
        self._weight_decay, self._eeta, self._epsilon = weight_decay, eeta, epsilon
        self._skip_list = skip_list or ()

    def compute_lr(self, grad: Tensor, var: Variable) -> tuple[Any, Tensor]:
        """The variable's rate, and its gradient with the weight decay."""
        if any(part in var.name for part in self._skip_list):
            return self._learning_rate, grad
        size, slope = (ops.sqrt(ops.reduce_sum(ops.square(each))) for each in (var, grad))
        trust = self._eeta * size / (slope + self._weight_decay * size + self._epsilon)
        trust = ops.select((size > 0) & (slope > 0), trust, ops.ones_like(trust))
        return self._learning_rate * trust, grad + self._weight_decay * var

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        rate, grad = self.compute_lr(grad, var)
        return self._step("ApplyMomentum", var, grad=grad * rate, lr=1.0)
