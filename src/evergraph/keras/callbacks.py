"""tf.keras.callbacks: what a program runs between the batches and epochs of `fit`."""

import csv
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evergraph.base import gfile, logging
from evergraph.formats import protos
from evergraph.keras import backend, state
from evergraph.summaries import builders as summary
from evergraph.summaries.writer import FileWriter


def _nothing(self: Any, *args: Any, **kwargs: Any) -> None:
    """A hook for subclasses."""


class Callback:
    model: Any = None
    params: Any = None
    validation_data: Any = None

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def set_model(self, model: Any) -> None:
        self.model = model

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.on_batch_end(batch, logs)

    on_batch_begin: Any = _nothing
    on_batch_end: Any = _nothing
    on_epoch_begin: Any = _nothing
    on_epoch_end: Any = _nothing
    on_train_begin: Any = _nothing
    on_train_end: Any = _nothing
    on_test_begin = on_test_end = on_test_batch_begin = on_test_batch_end = _nothing
    on_predict_begin = on_predict_end = on_predict_batch_begin = on_predict_batch_end = _nothing


class CallbackList:
    """Passes each hook on to its callbacks."""

    def __init__(self, callbacks: Any = None) -> None:
        self.callbacks = list(callbacks or ())

    def append(self, callback: Callback) -> None:
        self.callbacks.append(callback)

    def __iter__(self) -> Iterator[Callback]:
        return iter(self.callbacks)

    def __getattr__(self, hook: str) -> Callable[..., None]:
        if not hook.startswith(("on_", "set_")):
            raise AttributeError(f"'CallbackList' object has no attribute {hook!r}")

        def tell(*args: Any, **kwargs: Any) -> None:
            # A hook is always given its logs, which follow the epoch or batch if there is one.
            if not kwargs and len(args) == ("epoch" in hook or "batch" in hook):
                args = (*args, {})
            for callback in self.callbacks:
                getattr(callback, hook)(*args, **kwargs)

        return tell


class History(Callback):
    def __init__(self) -> None:
        self.on_train_begin()

    def on_train_begin(self, logs: Any = None) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[Any]] = {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)


class LambdaCallback(Callback):
    def __init__(
        self, on_epoch_begin: Any = None, on_epoch_end: Any = None, on_batch_begin: Any = None,
        on_batch_end: Any = None, on_train_begin: Any = None, on_train_end: Any = None,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        hooks = {name: hook for name, hook in locals().items() if name.startswith("on_") and hook}
        vars(self).update(hooks | kwargs)


class TerminateOnNaN(Callback):
    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        if not np.isfinite((logs or {}).get("loss", 0)):
            print(f"Batch {batch}: Invalid loss, terminating training")
            self.model.stop_training = True


class _Watcher(Callback):
    """Follows one logged value. In mode "auto", only an accuracy is better when higher."""

    def __init__(self, monitor: str, mode: str, verbose: int, min_delta: float = 0) -> None:
        self.monitor, self.verbose, self.min_delta = monitor, verbose, abs(min_delta)
        if mode not in ("auto", "min", "max"):
            logging.warning(f"{type(self).__name__} mode {mode} is unknown, fallback to auto mode.")
        self._rises = mode == "max" or (mode != "min" and "acc" in monitor)
        self.best = self._worst = -np.inf if self._rises else np.inf
        self.wait = 0

    def get_monitor_value(self, logs: Any) -> Any:
        if self.monitor not in (logs or {}):
            logging.warning(
                f"{type(self).__name__} is conditioned on metric `{self.monitor}` which is not "
                f"available. Available metrics are: {','.join(logs or {})}"
            )
        return (logs or {}).get(self.monitor)

    def _is_new_best(self, value: Any) -> bool:
        if (value - self.best if self._rises else self.best - value) > self.min_delta:
            self.best, self.wait = value, 0
            return True
        return False

    def _say(self, epoch: int, text: str) -> None:
        if self.verbose:
            print(f"\nEpoch {epoch + 1:05}: {text}")


class EarlyStopping(_Watcher):
    def __init__(
        self, monitor: str = "val_loss", min_delta: float = 0, patience: int = 0, verbose: int = 0,
        mode: str = "auto", baseline: Any = None, restore_best_weights: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(monitor, mode, verbose, min_delta)
        self.patience, self.baseline = patience, baseline
        self.restore_best_weights = restore_best_weights
        self.on_train_begin()

    def on_train_begin(self, logs: Any = None) -> None:
        self.wait = self.stopped_epoch = 0
        self.best_weights = None
        self.best = self._worst if self.baseline is None else self.baseline

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if (value := self.get_monitor_value(logs)) is None:
            return
        if self._is_new_best(value):
            self.best_weights = self.model.get_weights() if self.restore_best_weights else None
            return
        self.wait += 1
        if self.wait >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True
            if self.best_weights is not None:
                self.model.set_weights(self.best_weights)

    def on_train_end(self, logs: Any = None) -> None:
        if self.stopped_epoch and self.verbose:
            print(f"Epoch {self.stopped_epoch + 1:05}: early stopping")


class ModelCheckpoint(_Watcher):
    def __init__(
        self, filepath: Any, monitor: str = "val_loss", verbose: int = 0,
        save_best_only: bool = False, save_weights_only: bool = False, mode: str = "auto",
        save_freq: Any = "epoch", period: int = 1,
    ) -> None:  # fmt: skip
        super().__init__(monitor, mode, verbose)
        if save_freq != "epoch" and not isinstance(save_freq, int):
            raise ValueError(f"Unrecognized save_freq: {save_freq}")
        self.filepath, self.save_freq, self.period = os.fspath(filepath), save_freq, period
        self.save_best_only, self.save_weights_only = save_best_only, save_weights_only
        self.epochs_since_last_save = self._samples = self._epoch = 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        self._samples += (logs or {}).get("size", 1)
        if self.save_freq != "epoch" and self._samples >= self.save_freq:
            self._save_model(self._epoch, logs or {})

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.epochs_since_last_save += 1
        if self.save_freq == "epoch" and self.epochs_since_last_save >= self.period:
            self._save_model(epoch, logs or {})

    def _save_model(self, epoch: int, logs: dict[str, Any]) -> None:
        self.epochs_since_last_save = self._samples = 0
        path, news, before = self.filepath.format(epoch=epoch + 1, **logs), "", self.best
        if self.save_best_only:
            if (value := self.get_monitor_value(logs)) is None:
                return
            if not self._is_new_best(value):
                return self._say(epoch, f"{self.monitor} did not improve from {before:0.5f}")
            news = f"{self.monitor} improved from {before:0.5f} to {value:0.5f}, "
        self._say(epoch, f"{news}saving model to {path}")
        is_whole = not self.save_weights_only and self.model._has_config
        (self.model.save if is_whole else self.model.save_weights)(path)


def _rate_variable(model: Any) -> Any:
    if not hasattr(getattr(model.optimizer, "lr", None), "load"):
        raise ValueError('Optimizer must have a "lr" attribute that is a variable.')
    return model.optimizer.lr


class LearningRateScheduler(Callback):
    def __init__(self, schedule: Callable[..., float], verbose: int = 0) -> None:
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        variable = _rate_variable(self.model)
        try:
            rate = self.schedule(epoch, float(backend.get_value(variable)))
        except TypeError:  # A schedule may take the epoch alone.
            rate = self.schedule(epoch)
        backend.set_value(variable, rate := backend.get_value(rate))
        if self.verbose:
            print(
                f"\nEpoch {epoch + 1:05}: LearningRateScheduler reducing learning rate to {rate}."
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        (logs or {})["lr"] = backend.get_value(_rate_variable(self.model))


class ReduceLROnPlateau(_Watcher):
    def __init__(
        self, monitor: str = "val_loss", factor: float = 0.1, patience: int = 10, verbose: int = 0,
        mode: str = "auto", min_delta: float = 1e-4, cooldown: int = 0, min_lr: float = 0,
        epsilon: float | None = None,
    ) -> None:  # fmt: skip
        if factor >= 1:
            raise ValueError("ReduceLROnPlateau does not support a factor >= 1.0.")
        super().__init__(monitor, mode, verbose, min_delta if epsilon is None else epsilon)
        self.factor, self.patience, self.cooldown, self.min_lr = factor, patience, cooldown, min_lr
        self.on_train_begin()

    def on_train_begin(self, logs: Any = None) -> None:
        self.best, self.wait, self.cooldown_counter = self._worst, 0, 0

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        variable = _rate_variable(self.model)
        rate = (logs or {})["lr"] = backend.get_value(variable)
        if (value := self.get_monitor_value(logs)) is None:
            return
        if self.cooldown_counter:
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._is_new_best(value) or self.cooldown_counter:
            return
        self.wait += 1
        if self.wait >= self.patience and float(rate) > self.min_lr:
            backend.set_value(variable, rate := max(float(rate) * self.factor, self.min_lr))
            self._say(epoch, f"ReduceLROnPlateau reducing learning rate to {rate}.")
            self.cooldown_counter, self.wait = self.cooldown, 0


class CSVLogger(Callback):
    def __init__(self, filename: Any, separator: str = ",", append: bool = False) -> None:
        self.filename, self.sep, self.append = filename, separator, append
        self.keys: list[str] = []

    def on_train_begin(self, logs: Any = None) -> None:
        with open(self.filename, "a" if self.append else "w"):
            pass

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.keys = self.keys or sorted(logs or {})
        with open(self.filename, "a", newline="") as file:
            writer = csv.writer(file, delimiter=self.sep)
            if not file.tell():
                writer.writerow(["epoch", *self.keys])
            writer.writerow([epoch, *((logs or {}).get(key, "NA") for key in self.keys)])


class TensorBoard(Callback):
    """Writes the logged values, the graph and histograms of the weights."""

    def __init__(
        self, log_dir: Any = "./logs", histogram_freq: int = 0, batch_size: int = 32,
        write_graph: bool = True, write_grads: bool = False, write_images: bool = False,
        embeddings_freq: int = 0, embeddings_layer_names: Any = None,
        embeddings_metadata: Any = None, embeddings_data: Any = None, update_freq: Any = "epoch",
        profile_batch: int = 2,
    ) -> None:  # fmt: skip
        if write_grads or write_images or embeddings_freq:
            logging.warning(
                "Evergraph's TensorBoard callback omits gradients, images and embeddings."
            )
        self.log_dir, self.histogram_freq, self.write_graph = log_dir, histogram_freq, write_graph
        self.update_freq = 1 if update_freq == "batch" else update_freq
        self._samples = self._batches = 0

    def set_model(self, model: Any) -> None:
        self.model, self.sess = model, state.get_session(model.outputs or ())
        gfile.makedirs(self.log_dir)
        self.writer = FileWriter(self.log_dir, self.sess.graph if self.write_graph else None)
        weights = model.weights if self.histogram_freq else ()
        self._histograms = [summary.histogram(x.name.replace(":", "_"), x, []) for x in weights]

    def _write(self, prefix: str, logs: Any, step: int) -> None:
        values = [
            {"tag": prefix + name, "simple_value": np.mean(value)}
            for name, value in (logs or {}).items()
            if name not in ("batch", "size")
        ]
        self.writer.add_summary(protos.Summary(value=values), step)

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        self._samples += (logs or {}).get("size", 1)
        if self.update_freq != "epoch" and self._samples >= self.update_freq:
            self._write("batch_", logs, self._batches)
            self._samples = 0
        self._batches += 1

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._write("epoch_", logs, epoch)
        if self.histogram_freq and epoch % self.histogram_freq == 0:
            for each in self.sess.run(self._histograms):
                self.writer.add_summary(each, epoch)
        self.writer.flush()

    def on_train_end(self, logs: Any = None) -> None:
        self.writer.close()
