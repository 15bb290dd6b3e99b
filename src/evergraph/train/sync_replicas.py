"""SyncReplicasOptimizer: one update from the mean of several workers' gradients.

A worker adds its gradients to accumulators, which drop stale ones, and waits for a token. A thread
of the chief applies the means and hands out tokens, each of which holds the new global step.
"""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes, errors, releases
from evergraph.data.queue_runner import QueueRunner
from evergraph.graph import (
    IndexedSlices,
    Operation,
    control_dependencies,
    device,
    name_scope,
)
from evergraph.train import replicas
from evergraph.train.hooks import SessionRunHook
from evergraph.train.optimizer import Optimizer
from evergraph.train.wrapping import Wrapping
from evergraph.variables import Variable, global_variables, report_uninitialized_variables


class _Synchronous(Wrapping):
    def __init__(
        self,
        opt: Optimizer,
        replicas_to_aggregate: int,
        total_num_replicas: int | None = None,
        variable_averages: Any = None,
        variables_to_average: Any = None,
        use_locking: bool = False,
        name: str = "sync_replicas",
    ) -> None:
        super().__init__(opt, use_locking, name)
        if replicas_to_aggregate < 1:
            raise ValueError(f"replicas_to_aggregate must be 1 or more: {replicas_to_aggregate}")
        self._replicas_to_aggregate = replicas_to_aggregate
        self._total_num_replicas = total_num_replicas or replicas_to_aggregate
        self._tokens_per_step = max(self._total_num_replicas, replicas_to_aggregate)
        self._variable_averages = variable_averages
        self._variables_to_average = variables_to_average
        self._gradients_applied = False
        self._accumulator_list: list[tuple[Any, str]] = []

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Any:
        pairs = list(grads_and_vars)
        if not pairs:
            raise ValueError("Must supply at least one variable")
        if global_step is None:
            raise ValueError("Global step is required to check staleness")
        self._global_step = global_step
        self._local_step = replicas.local_counter(
            "sync_rep_local_step", global_step.dtype.base_dtype, replicas.worker_device()
        )
        self.local_step_init_op = ops.assign(self._local_step, global_step)
        self.ready_for_local_init_op = report_uninitialized_variables(global_variables())

        self._accumulator_list = []
        offered: list[Operation] = []
        with name_scope(None, self._name):
            means = [(self._mean(grad, var, offered), var) for grad, var in pairs]
            with device(global_step.device), name_scope(""):
                updated = self._opt.apply_gradients(means, global_step)
                self._sync_token_queue = replicas.token_queue(
                    "sync_token_q", self._local_step.dtype
                )
                with control_dependencies(offered):
                    token = self._sync_token_queue.dequeue()
                train_op = ops.assign(self._local_step, token, name=name)
                self._chief_queue_runner = self._chief_runner(updated)
            self.chief_init_op = ops.group(self.local_step_init_op, self._rewind())
        self._gradients_applied = True
        return train_op

    def _mean(self, grad: Any, var: Variable, offered: list[Operation]) -> Any:
        if grad is None:
            return None
        grad = self._as_gradient(grad, var)
        shared_name, step = f"{var.name}/grad_accum", self._local_step
        store: Any
        with device(var.device):
            if isinstance(grad, IndexedSlices):
                store = ops.SparseConditionalAccumulator(grad.dtype, var.shape, shared_name)
                offered.append(store.apply_indexed_slices_grad(grad, step))
                mean = store.take_indexed_slices_grad(self._replicas_to_aggregate)
            else:
                store = ops.ConditionalAccumulator(grad.dtype, var.shape, shared_name)
                offered.append(store.apply_grad(grad, step))
                mean = store.take_grad(self._replicas_to_aggregate)
        self._accumulator_list.append((store, var.device))
        return mean

    def _rewind(self) -> Operation:
        """Sets the accumulators to the global step.

        One that is ahead has outlived a restart. It may have dropped the gradient of a worker that
        came back before the chief, so each other worker gets a token with which to try again.
        """
        stores, step = [store for store, _ in self._accumulator_list], self._global_step
        ahead = [ops.cast(store._step(), step.dtype.base_dtype) > step for store in stores]
        with control_dependencies(ahead):
            settings = [store.set_global_step(step) for store in stores]
        with device(step.device), control_dependencies(settings):
            was_ahead = ops.cast(ops.reduce_any(ahead), dtypes.int32)
            return self._tokens(was_ahead * (self._total_num_replicas - 1))

    def _tokens(self, count: Any) -> Operation:
        return self._sync_token_queue.enqueue_many([ops.fill([count], self._global_step)])

    def _chief_runner(self, updated: Operation) -> QueueRunner:
        with control_dependencies([updated]):
            step = self._tokens(self._tokens_per_step)
        if self._variable_averages is not None:
            with control_dependencies([step]):
                step = self._variable_averages.apply(self._variables_to_average)
        # Stopping must leave the tokens' queue open for the workers, and end the chief's wait.
        unused = ops.FIFOQueue(1, self._local_step.dtype, shapes=[()], name="dummy_queue")
        self._stop_op = ops.group(*[store._stop_takes() for store, _ in self._accumulator_list])
        endings = (errors.OutOfRangeError, errors.CancelledError)
        return QueueRunner(
            unused, [step], cancel_op=self._stop_op, queue_closed_exception_types=endings
        )

    def _check_applied(self, what: str) -> None:
        if not self._gradients_applied:
            raise ValueError(f"Should be called after apply_gradients(): {what} needs its ops.")

    def get_chief_queue_runner(self) -> QueueRunner:
        self._check_applied("get_chief_queue_runner()")
        return self._chief_queue_runner

    def get_init_tokens_op(self, num_tokens: int = -1) -> Operation:
        self._check_applied("get_init_tokens_op()")
        count = self._replicas_to_aggregate if num_tokens == -1 else num_tokens
        if count < (needed := self._replicas_to_aggregate - self._total_num_replicas):
            raise ValueError(
                f"Too few tokens to finish the first step: {count} (given) vs {needed} (needed)"
            )
        if count <= 0:
            return ops.no_op(name="no_init_tokens")
        with device(self._global_step.device), name_scope(""):
            return self._tokens(count)

    def make_session_run_hook(self, is_chief: bool, num_tokens: int = -1) -> SessionRunHook:
        return _SyncReplicasOptimizerHook(self, is_chief, num_tokens)


def _arguments_of_0_12(
    opt: Optimizer,
    replicas_to_aggregate: int,
    variable_averages: Any = None,
    variables_to_average: Any = None,
    replica_id: Any = None,
    total_num_replicas: int = 0,
    use_locking: bool = False,
    name: str = "sync_replicas",
) -> tuple[Any, ...]:
    """`replica_id` chose a worker's entry in a shared vector of steps; each now keeps its own."""
    averages = variable_averages, variables_to_average
    return opt, replicas_to_aggregate, total_num_replicas, *averages, use_locking, name


class SyncReplicasOptimizerV2(_Synchronous, Optimizer):
    pass


class SyncReplicasOptimizer(_Synchronous, Optimizer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        third = args[2] if len(args) > 2 else None
        is_old = "replica_id" in kwargs or hasattr(third, "average") or len(args) > 7
        if is_old and releases.SYNC_REPLICAS_TAKES_REPLICA_ID.accepted:
            args, kwargs = _arguments_of_0_12(*args, **kwargs), {}
        super().__init__(*args, **kwargs)

    def get_clean_up_op(self) -> Operation:
        """0.12's way to let the chief stop."""
        self._check_applied("get_clean_up_op()")
        return self._stop_op


class _SyncReplicasOptimizerHook(SessionRunHook):
    def __init__(self, optimizer: _Synchronous, is_chief: bool, num_tokens: int) -> None:
        self._optimizer, self._is_chief, self._num_tokens = optimizer, is_chief, num_tokens

    def begin(self) -> None:
        if not self._optimizer._gradients_applied:
            raise ValueError(
                "SyncReplicasOptimizer.apply_gradient should be called before using the hook."
            )
        if self._is_chief:
            self._init_tokens_op = self._optimizer.get_init_tokens_op(self._num_tokens)

    def after_create_session(self, session: Any, coord: Any) -> None:
        optimizer = self._optimizer
        if len(missing := session.run(optimizer.ready_for_local_init_op)):
            raise RuntimeError(
                "Init operations did not make model ready for SyncReplicasOptimizer local_init. "
                f"Variables not initialized: {b', '.join(missing).decode()}"
            )
        if not self._is_chief:
            session.run(optimizer.local_step_init_op)
            return
        session.run(optimizer.chief_init_op)
        session.run(self._init_tokens_op)
        runner = optimizer.get_chief_queue_runner()
        runner.create_threads(session, coord=coord, daemon=True, start=True)
