"""Makes a Keras optimizer average its gradients over the ranks."""

from typing import Any

from evergraph.keras.optimizer import Optimizer


class _Distributed(Optimizer):
    """Averages gradients where they are computed, or else where they are applied."""

    _averaged: Any
    _has_averaged = False

    def get_gradients(self, loss: Any, params: Any) -> list[Any]:
        self._has_averaged = True
        return self._averaged(super().get_gradients(loss, params))

    def apply_gradients(self, grads_and_vars: Any, name: Any = None) -> Any:
        grads, variables = zip(*grads_and_vars)
        was_averaged, self._has_averaged = self._has_averaged, False
        pairs = zip(grads if was_averaged else self._averaged(grads), variables)
        return super().apply_gradients(pairs, name)


def distribute(optimizer: Any, averager: Any) -> Any:
    # The class keeps its name, so that a saved model also loads without Horovod.
    kind = type(optimizer)
    optimizer.__class__ = type(kind.__name__, (_Distributed, kind), {})
    optimizer._averaged = averager
    return optimizer
