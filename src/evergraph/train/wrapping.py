"""The base of optimizers that are built around another."""

from typing import Any

from evergraph.train.optimizer import Optimizer, OptimizerMixin
from evergraph.variables import Variable


class Wrapping(OptimizerMixin):
    """Takes its gradients and slots from the optimizer that it wraps."""

    def __init__(self, opt: Optimizer, use_locking: bool, name: str) -> None:
        super().__init__(use_locking, name)
        self._opt = opt

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        return self._opt.compute_gradients(*args, **kwargs)

    def get_slot(self, var: Any, name: str) -> Any:
        return self._opt.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._opt.get_slot_names()

    def variables(self) -> list[Variable]:
        return self._opt.variables()


class WrappingOptimizer(Wrapping, Optimizer):
    pass
