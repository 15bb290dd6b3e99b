"""DropStaleGradientOptimizer."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, colocate_with, control_dependencies
from evergraph.summaries import builders as summary
from evergraph.train.global_step import get_global_step
from evergraph.train.optimizer import Optimizer
from evergraph.train.wrapping import WrappingOptimizer
from evergraph.variables import get_variable


class DropStaleGradientOptimizer(WrappingOptimizer):
    """Skips an update if the global step moved more than `staleness` while it was computed."""

    def __init__(
        self,
        opt: Optimizer,
        staleness: int,
        use_locking: bool = False,
        name: str = "DropStaleGradient",
    ) -> None:
        super().__init__(opt, use_locking, name)
        self._staleness = staleness
        self._step_at_start: Tensor | None = None

    def compute_gradients(self, loss: Any, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        if (step := get_global_step()) is None:
            raise ValueError("DropStaleGradientOptimizer needs a global step: make one first.")
        self._step_at_start = ops.identity(step)
        with control_dependencies([self._step_at_start]):
            loss = ops.identity(loss)
        return self._opt.compute_gradients(loss, *args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Any:
        if global_step is None or self._step_at_start is None:
            raise ValueError("Give global_step, and gradients from this optimizer.")
        pairs = list(grads_and_vars)
        with colocate_with(global_step):
            dropped = get_variable("stale_counter", initializer=0.0, trainable=False)
        with control_dependencies([grad for grad, _ in pairs if grad is not None]):
            # An update sees the step as it is now, where a read would be shared with the first.
            age = ops.assign_add(global_step, 0) - self._step_at_start

        def accept() -> Tensor:
            with control_dependencies([self._opt.apply_gradients(pairs, global_step, name)]):
                return ops.constant(0.0)

        count = dropped.assign_add(
            ops.cond(age <= self._staleness, accept, lambda: ops.constant(1.0))
        )
        share = dropped / ops.cast(global_step + 1, dtypes.float32)
        summary.scalar("Gradient staleness percentage", share)
        return count
