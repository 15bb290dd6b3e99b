"""Weight decay that is applied to the variables directly, not through the gradient."""

from typing import Any

from evergraph import ops
from evergraph.graph import (
    IndexedSlices,
    Operation,
    Tensor,
    control_dependencies,
    convert_to_tensor,
)
from evergraph.train.optimizer import Optimizer, sum_repeated_rows
from evergraph.train.optimizers import AdamOptimizer, MomentumOptimizer
from evergraph.variables import Variable


class DecoupledWeightDecayExtension(Optimizer):
    """Put first among a class's bases, it shrinks each variable before the optimizer's step."""

    _decay_var_list: Any = None

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        self._weight_decay = weight_decay
        super().__init__(*args, **kwargs)

    def minimize(self, *args: Any, decay_var_list: Any = None, **kwargs: Any) -> Operation:
        self._decay_var_list = set(decay_var_list or ())
        return super().minimize(*args, **kwargs)

    def apply_gradients(
        self,
        grads_and_vars: Any,
        global_step: Any = None,
        name: str | None = None,
        decay_var_list: Any = None,
    ) -> Operation:
        if decay_var_list:
            self._decay_var_list = set(decay_var_list)
        try:
            return super().apply_gradients(grads_and_vars, global_step, name)
        finally:
            self._decay_var_list = None

    def _prepare(self) -> None:
        decay = self._call_if_callable(self._weight_decay)
        self._weight_decay_tensor = convert_to_tensor(decay, name="weight_decay")
        super()._prepare()

    def _decay(self, var: Variable, rows: Tensor | None, grad: Any) -> list[Tensor]:
        if self._decay_var_list and var not in self._decay_var_list:
            return []
        rate = ops.cast(self._weight_decay_tensor, var.dtype.base_dtype)
        with control_dependencies([grad]):
            if rows is None:
                return [var.assign_sub(rate * var, self._use_locking)]
            return [ops.scatter_sub(var, rows, rate * ops.gather(var, rows), self._use_locking)]

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        with control_dependencies(self._decay(var, None, grad)):
            return super()._apply_dense(grad, var)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        grad = sum_repeated_rows(grad)
        with control_dependencies(self._decay(var, grad.indices, grad)):
            return self._apply_sparse(grad, var)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """A class like `base_optimizer` whose first argument is `weight_decay`."""
    bases = DecoupledWeightDecayExtension, base_optimizer
    return type("OptimizerWithDecoupledWeightDecay", bases, {})


class AdamWOptimizer(DecoupledWeightDecayExtension, AdamOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, MomentumOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)
