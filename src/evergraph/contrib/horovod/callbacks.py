"""horovod.keras.callbacks"""

from typing import Any

import numpy as np

from evergraph.contrib.horovod import job, tensorflow as hvd
from evergraph.graph import device as placed_on
from evergraph.keras import state
from evergraph.keras.callbacks import Callback


class BroadcastGlobalVariablesCallback(Callback):
    """Before the first step, gives every rank the root's weights and optimizer state."""

    def __init__(self, root_rank: int, device: str = "") -> None:
        super().__init__()
        self.root_rank, self.device, self.broadcast_done = root_rank, device, False

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self.broadcast_done:
            self.model._make_train_function()  # It makes the optimizer's variables.
            optimizer = self.model.optimizer
            rates = [each for each in optimizer._hyper.values() if hasattr(each, "assign")]
            wrapped = getattr(optimizer, "optimizer", optimizer).variables()
            variables = list(dict.fromkeys([*self.model.weights, *wrapped, *rates]))
            session = state.get_session(variables)
            with session.graph.as_default(), placed_on(self.device):
                session.run(hvd.broadcast_variables(variables, self.root_rank))
            self.broadcast_done = True


class MetricAverageCallback(Callback):
    """Averages an epoch's logs over the ranks, for the callbacks that come after it."""

    def __init__(self, device: str = "") -> None:
        super().__init__()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        values = {
            name: np.asarray(value, np.float64) for name, value in sorted((logs or {}).items())
        }
        means = hvd.evaluated(lambda: hvd.grouped_allreduce(list(values.values())))
        for name, mean in zip(values, means):
            logs[name] = mean


class LearningRateScheduleCallback(Callback):
    """From `start_epoch` to `end_epoch`, the rate is `initial_lr * multiplier(epoch)`."""

    def __init__(
        self, multiplier: Any, start_epoch: int = 0, end_epoch: int | None = None,
        staircase: bool = True, momentum_correction: bool = True,
        steps_per_epoch: int | None = None, initial_lr: float | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.multiplier = multiplier if callable(multiplier) else lambda epoch: multiplier
        self.start_epoch, self.end_epoch = start_epoch, end_epoch
        self.staircase = staircase or not callable(multiplier)
        self.momentum_correction, self.steps_per_epoch = momentum_correction, steps_per_epoch
        self.initial_lr, self.current_epoch = initial_lr, 0
        self._usual_momentum = None

    def _setting(self, name: str) -> Any:
        return state.batch_get_value([getattr(self.model.optimizer, name)])[0]

    def _set(self, name: str, value: Any) -> None:
        state.batch_set_value([(getattr(self.model.optimizer, name), value)])

    def on_train_begin(self, logs: Any = None) -> None:
        if self.initial_lr is None:
            self.initial_lr = self._setting("lr")
        samples, size = self.params["samples"], self.params["batch_size"]
        counted = self.params["steps"] or (samples and size and -(-samples // size))
        self.steps_per_epoch = self.steps_per_epoch or counted
        if not (self.staircase or self.steps_per_epoch):
            raise ValueError(f"Give {type(self).__name__} the number of steps_per_epoch.")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.current_epoch = epoch

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        epoch = self.current_epoch
        has_ended = self.end_epoch is not None and epoch >= self.end_epoch
        if epoch < self.start_epoch or has_ended or (self.staircase and batch):
            return
        progress = epoch if self.staircase else epoch + batch / self.steps_per_epoch  # type: ignore[operator]
        old, new = self._setting("lr"), self.initial_lr * self.multiplier(progress)
        self._set("lr", new)
        # Keras folds the rate into the velocity, which must change with it for this one step.
        if self.momentum_correction and old and hasattr(self.model.optimizer, "momentum"):
            self._usual_momentum = self._setting("momentum")
            self._set("momentum", self._usual_momentum * new / old)

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._usual_momentum is not None:
            self._set("momentum", self._usual_momentum)
            self._usual_momentum = None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs is not None:
            logs["lr"] = self._setting("lr")


class LearningRateWarmupCallback(LearningRateScheduleCallback):
    """Raises the rate step by step from `initial_lr / size()` to `initial_lr`."""

    def __init__(
        self, warmup_epochs: float = 5, momentum_correction: bool = True,
        steps_per_epoch: int | None = None, verbose: int = 0, initial_lr: float | None = None,
    ) -> None:  # fmt: skip
        def multiplier(epoch: float) -> float:
            done = (epoch + 1 / self.steps_per_epoch) / warmup_epochs  # type: ignore[operator]
            return (1 + done * (job.size() - 1)) / job.size()

        ending: Any = warmup_epochs
        super().__init__(
            multiplier, 0, ending, False, momentum_correction, steps_per_epoch, initial_lr
        )
        self.verbose = verbose

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.verbose and epoch + 1 == self.end_epoch:
            rate = self._setting("lr")
            print(f"\nEpoch {epoch + 1}: finished gradual learning rate warmup to {rate:g}.")
