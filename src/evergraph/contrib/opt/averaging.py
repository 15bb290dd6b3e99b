"""Optimizers whose workers train copies of their own, and meet only every few steps."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.contrib.opt.local_copies import (
    CENTRE_SCOPE,
    InitializingHook,
    ModelAverageCustomGetter,
    new_variables_local,
)
from evergraph.contrib.opt.wrappers import MovingAverageOptimizer
from evergraph.graph import (
    IndexedSlices,
    Operation,
    colocate_with,
    control_dependencies,
    convert_to_tensor,
    device,
    name_scope,
)
from evergraph.saving.saveables import op_list_to_dict
from evergraph.saving.saver import Saver
from evergraph.train import replicas
from evergraph.train.hooks import SessionRunHook
from evergraph.train.optimizer import Optimizer
from evergraph.train.wrapping import WrappingOptimizer
from evergraph.variables import Variable

_NEVER_STALE = 2**62  # A worker that rejoins counts its steps from zero.

Pairs = list[tuple[Any, Variable]]


class _PeriodicOptimizer(WrappingOptimizer):
    """Takes a local step, and calls `_meet` after every `period` of them."""

    def __init__(
        self,
        opt: Optimizer,
        num_worker: int,
        getter: ModelAverageCustomGetter,
        period: int,
        use_locking: bool,
        name: str,
    ) -> None:
        super().__init__(opt, use_locking, name)
        if not isinstance(getter, ModelAverageCustomGetter):
            raise TypeError(f"{name} needs the custom getter that made the model, not {getter!r}.")
        if num_worker < 1 or isinstance(period, int) and period < 1:
            raise ValueError(f"{name} needs 1 or more workers and steps: {num_worker}, {period}.")
        self._num_worker, self._getter, self._period = num_worker, getter, period
        with name_scope(""):
            worker = getter._worker_device
            self._local_step = replicas.local_counter("local_step", dtypes.int32, worker)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Operation:
        given = list(grads_and_vars)
        pairs = [(grad, var) for grad, var in given if grad is not None]
        variables = [var for _, var in pairs]
        self._getter.check_made(variables)
        with new_variables_local(), device(self._getter._worker_device):
            stepped = self._local_update(given)
        with control_dependencies([stepped]):
            count = self._local_step.assign_add(1)
        self._prepare_meeting(variables, global_step)
        with device(self._getter._worker_device):
            is_due = ops.equal(ops.floormod(count, self._period), 0)
            done = ops.cond(is_due, lambda: self._meet(variables, global_step), ops.no_op)
            return ops.group(done, name=name)

    def _local_update(self, pairs: Pairs) -> Operation:
        return self._opt.apply_gradients(pairs)

    def _prepare_meeting(self, variables: list[Variable], global_step: Any) -> None:
        """Builds what must stand outside the branch."""

    def _meet(self, variables: list[Variable], global_step: Any) -> Operation:
        raise NotImplementedError

    def _counted(self, updates: list[Any], global_step: Any) -> Operation:
        with control_dependencies(updates):
            if global_step is None:
                return ops.no_op()
            return ops.assign_add(global_step, 1, self._use_locking).op


class ModelAverageOptimizer(_PeriodicOptimizer):
    """Every `interval_steps`, all workers wait for each other and go on from their mean.

    Given no workers and no getter, it trains with `opt`, counts `local_step`, and keeps moving
    averages with `average_decay`, which `swapping_saver` saves in place of the variables.
    """

    def __init__(
        self,
        opt: Optimizer,
        num_worker: int | None = None,
        is_chief: bool | None = None,
        ma_custom_getter: Any = None,
        interval_steps: int = 100,
        use_locking: bool = True,
        name: str = "ModelAverageOptimizer",
        average_decay: Any = None,
    ) -> None:
        self._moving: MovingAverageOptimizer | None = None
        meeting = num_worker, is_chief, ma_custom_getter
        if meeting == (None, None, None) and interval_steps == 100:
            WrappingOptimizer.__init__(self, opt, use_locking, name)
            decay = 0.9999 if average_decay is None else average_decay
            self._moving = MovingAverageOptimizer(opt, decay)
            return
        if num_worker is None or None in meeting or average_decay is not None:
            raise TypeError(
                "ModelAverageOptimizer takes num_worker, is_chief and ma_custom_getter to average "
                "across workers, or else average_decay alone to average over time."
            )
        super().__init__(opt, num_worker, ma_custom_getter, interval_steps, use_locking, name)
        self._is_chief = is_chief

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Operation:
        if self._moving is None:
            if global_step is None:
                raise ValueError("Global step is required: the chief counts the averagings in it.")
            return super().apply_gradients(grads_and_vars, global_step, name)
        stepped = self._moving.apply_gradients(grads_and_vars, global_step)
        if not hasattr(self, "_local_step"):
            with name_scope(""):
                worker = replicas.worker_device()
                self._local_step = replicas.local_counter("local_step", dtypes.int64, worker)
        with control_dependencies([stepped]):
            return ops.group(self._local_step.assign_add(1), name=name)

    def _prepare_meeting(self, variables: list[Variable], global_step: Any) -> None:
        self._accumulators = []
        for local in variables:
            centre = self._getter.centres[local]
            with colocate_with(centre):
                shared_name = f"{centre.name}/average"
                store = ops.ConditionalAccumulator(centre.dtype, centre.shape, shared_name)
            self._accumulators.append(store)
        with colocate_with(global_step):
            self._tokens = replicas.token_queue("sync_queue", dtypes.bool)

    def _meet(self, variables: list[Variable], global_step: Any) -> Operation:
        centres = [self._getter.centres[local] for local in variables]
        never_stale = ops.constant(_NEVER_STALE, dtypes.int64)
        offers = [s.apply_grad(v, never_stale) for s, v in zip(self._accumulators, variables)]
        with control_dependencies(offers):
            if self._is_chief:
                means = [store.take_grad(self._num_worker) for store in self._accumulators]
                updates = [centre.assign(mean) for centre, mean in zip(centres, means)]
                with control_dependencies([self._counted(updates, global_step)]):
                    tokens = ops.zeros([self._num_worker - 1], dtypes.bool)
                    met = self._tokens.enqueue_many([tokens])
            else:
                met = self._tokens.dequeue()
        with control_dependencies([met]):
            return ops.group(*[local.assign(centre) for local, centre in zip(variables, centres)])

    def get_init_op(self) -> Operation:
        return ops.no_op() if self._moving else self._getter.copy_from_centres()

    def make_session_run_hook(self) -> SessionRunHook:
        return InitializingHook(self.get_init_op)

    def swapping_saver(
        self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any
    ) -> Saver:
        if self._moving:
            return self._moving.swapping_saver(var_list, name, **kwargs)
        return _saver_of_centres(self._getter, var_list, name, kwargs)


def _saver_of_centres(
    getter: ModelAverageCustomGetter, var_list: Any, name: str, options: dict[str, Any]
) -> Saver:
    """Saves each centre under the name of the model's variable."""
    if not getter.centres:
        raise RuntimeError("The custom getter has made no variable, so there is nothing to swap.")
    chosen = list(getter.centres) if var_list is None else var_list
    named = {}
    for key, each in (chosen if isinstance(chosen, dict) else op_list_to_dict(chosen)).items():
        parts = [each] if isinstance(each, Variable) else list(each)
        parts = [getter.centres.get(part, part) for part in parts]
        named[key.removeprefix(f"{CENTRE_SCOPE}/")] = (
            parts[0] if isinstance(each, Variable) else parts
        )
    return Saver(named, name=name, **options)


class ElasticAverageOptimizer(_PeriodicOptimizer):
    """Each worker's copy and the centre pull on each other, and no worker waits for another."""

    BETA = 0.9

    def __init__(
        self,
        opt: Optimizer,
        num_worker: int,
        ea_custom_getter: Any,
        communication_period: int = 10,
        moving_rate: Any = None,
        rho: Any = None,
        use_locking: bool = True,
        synchronous: bool = False,
        name: str = "ElasticAverageOptimizer",
    ) -> None:
        super().__init__(opt, num_worker, ea_custom_getter, communication_period, use_locking, name)
        if moving_rate is None:
            moving_rate = self.BETA / communication_period / num_worker
        if rho is None:
            rate = getattr(opt, "_learning_rate", getattr(opt, "_lr", None))
            if rate is None:
                raise ValueError(
                    f"Give rho: {type(opt).__name__} has no learning rate to set it by."
                )
            rho = moving_rate / self._call_if_callable(rate)
        self._moving_rate, self._rho, self._synchronous = moving_rate, rho, synchronous

    def compute_gradients(
        self, loss: Any, var_list: Any = None, *args: Any, **kwargs: Any
    ) -> list[tuple[Any, Any]]:
        pairs = self._opt.compute_gradients(loss, var_list, *args, **kwargs)
        self._getter.check_made([var for _, var in pairs])
        pulls = [self._rho * (var - self._getter.companions[var]) for _, var in pairs]
        return [
            (pull if grad is None else convert_to_tensor(grad) + pull, var)
            for (grad, var), pull in zip(pairs, pulls)
        ]

    def _meet(self, variables: list[Variable], global_step: Any) -> Operation:
        updates = []
        for local in variables:
            centre = self._getter.centres[local]
            move = self._moving_rate * (local - self._getter.companions[local].assign(centre))
            updates += [local.assign_sub(move), centre.assign_add(move, self._use_locking)]
        return self._counted(updates, global_step)

    def get_init_op(self, task_index: int) -> Operation:
        getter = self._getter
        seen = [getter.companions[local].assign(centre) for local, centre in getter.centres.items()]
        done = ops.group(getter.copy_from_centres(), *seen)
        return self._barrier(done, task_index) if self._synchronous else done

    def _barrier(self, done: Operation, task_index: int) -> Operation:
        with colocate_with(next(iter(self._getter.centres.values()))):
            names = (f"variable_init_sync_queue{index}" for index in range(self._num_worker))
            queues = [replicas.token_queue(each, dtypes.bool) for each in names]
        with control_dependencies([done]):
            arrivals = [queue.enqueue(False) for queue in queues]
        with control_dependencies(arrivals):
            return ops.group(queues[task_index].dequeue_many(self._num_worker))

    def make_session_run_hook(self, is_chief: bool, task_index: int) -> SessionRunHook:
        return InitializingHook(lambda: self.get_init_op(task_index))

    def swapping_saver(
        self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any
    ) -> Saver:
        return _saver_of_centres(self._getter, var_list, name, kwargs)


class AGNOptimizer(_PeriodicOptimizer):
    """Accumulated gradient normalization: the centre takes a step on a period's mean gradient."""

    def __init__(
        self,
        optimizer: Optimizer,
        num_worker: int,
        custom_getter: Any,
        communication_period: int = 10,
        use_locking: bool = True,
        name: str = "AGNOptimizer",
    ) -> None:
        super().__init__(
            optimizer, num_worker, custom_getter, communication_period, use_locking, name
        )

    def _local_update(self, pairs: Pairs) -> Operation:
        sums = [
            total.scatter_add(grad) if isinstance(grad, IndexedSlices) else total.assign_add(grad)
            for grad, total in ((g, self._getter.companions[v]) for g, v in pairs if g is not None)
        ]
        return ops.group(super()._local_update(pairs), *sums)

    def _meet(self, variables: list[Variable], global_step: Any) -> Operation:
        centres = [self._getter.centres[local] for local in variables]
        totals = [self._getter.companions[local] for local in variables]
        means = [total / ops.cast(self._period, total.dtype.base_dtype) for total in totals]
        with control_dependencies([self._opt.apply_gradients(list(zip(means, centres)))]):
            return self._counted([self._restart(variables)], global_step)

    def _restart(self, variables: list[Variable]) -> Operation:
        centres, totals = self._getter.centres, self._getter.companions
        return ops.group(
            *[local.assign(centres[local]) for local in variables],
            *[totals[local].assign(ops.zeros_like(local)) for local in variables],
        )

    def get_init_op(self, task_index: int) -> Operation:
        return self._restart(list(self._getter.centres))

    def make_session_run_hook(self, is_chief: bool, task_index: int) -> SessionRunHook:
        return InitializingHook(lambda: self.get_init_op(task_index))
