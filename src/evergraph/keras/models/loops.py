"""The loops of `fit`, `evaluate` and `predict`, with their callbacks and progress lines."""

import itertools
from collections.abc import Container
from typing import Any

import numpy as np

from evergraph.base import logging
from evergraph.keras.callbacks import CallbackList, History
from evergraph.keras.models.batches import Batches
from evergraph.keras.models.feeding import sample_count
from evergraph.keras.progress import Progbar


class Loop:
    """Runs a model over batches in one mode: "train", "test" or "predict"."""

    def __init__(
        self, model: Any, mode: str, batches: Batches, callbacks: Any, verbose: int
    ) -> None:
        self.model, self.mode, self.batches, self.verbose = model, mode, batches, verbose
        self.callbacks = CallbackList(callbacks)
        self._bar: Any = None
        self._done = self._last_size = 0
        # Whether validation arrays are cut into batches as large as the epoch's last.
        self.sizes_validation = False

    def _tell(self, hook: str, *args: Any) -> None:
        getattr(self.callbacks, f"on_{hook}")(*args)

    def _introduce(self, names: list[str], epochs: int = 1, validates: bool = False) -> None:
        batches = self.batches
        self.callbacks.set_model(self.model)
        self.callbacks.set_params({
            "batch_size": batches.batch_size, "epochs": epochs, "steps": batches.steps,
            "samples": batches.samples or batches.steps, "verbose": self.verbose,
            "do_validation": validates,
            "metrics": names + [f"val_{name}" for name in names if validates],
        })  # fmt: skip

    def _sweep(self, feeds: Any) -> Any:
        """One pass. Gives the batches' predictions, or else the logs of the whole pass."""
        model, batches, predicts = self.model, self.batches, self.mode == "predict"
        unit = "sample" if batches.samples else "step"
        names = [] if predicts else model.metrics_names
        latest = [*names[1:], *(f"val_{name}" for name in names), "lr"]
        self._bar = Progbar(batches.samples or batches.steps, 30, self.verbose, 0.05, latest, unit)
        is_weighted = batches.samples or (self.mode in model._modes_by_size and batches.is_weighted)
        self._done, losses, results, predictions = 0, [], {}, []
        if not predicts:
            model.reset_metrics()
        for step, feed in enumerate(feeds):
            logs = {"batch": step, "size": sample_count(feed)}
            self._tell(f"{self.mode}_batch_begin", step, logs)
            values = model._step(self.mode, feed)
            self._last_size = logs["size"]
            self._done += logs["size"] if batches.samples else 1
            if predicts:
                predictions.append(values)
                told = {"outputs": values}
            else:
                results = dict(zip(names, values))
                losses.append((values[0], logs["size"] if is_weighted else 1))
                told = results | dict(zip(model._objective.of_batch, values[len(names) :]))
            self._tell(f"{self.mode}_batch_end", step, logs | told)
            if self._done != self._bar.target:
                self._bar.update(self._done, results.items())
            if self.mode == "train" and model.stop_training:
                break
        if losses:
            values, counts = np.array(losses, np.float64).T
            results["loss"] = np.average(values, weights=counts)
        return predictions if predicts else results

    def _end_line(self, logs: dict[str, Any]) -> None:
        self._bar.target = self._done
        self._bar.stateful_metrics.update(logs)
        self._bar.update(self._done, logs.items())

    def _feeds(self) -> Any:
        """An epoch's feeds, or None. Taking the first builds a model that waits for its data."""
        feeds = self.batches.epoch()
        first = next(feeds, None)
        return None if first is None else itertools.chain([first], feeds)

    def once(self, introduces: bool = True) -> Any:
        self.batches.rewind()
        if (feeds := self._feeds()) is None:
            raise ValueError("The data given to the model holds no batches.")
        if introduces:
            self._introduce([] if self.mode == "predict" else self.model.metrics_names)
        self._tell(f"{self.mode}_begin", None)
        result = self._sweep(feeds)
        self._end_line({} if self.mode == "predict" else result)
        self._tell(f"{self.mode}_end", None)
        return result

    def fit(self, epochs: range, validation: Batches | None, validation_freq: Any) -> History:
        model = self.model
        model.history, model.stop_training = History(), False
        self.callbacks.append(model.history)
        if self.verbose and self.batches.samples:
            checked = f", validate on {validation.samples} samples" if validation else ""
            print(f"Train on {self.batches.samples} samples{checked}")
        feeds = self._feeds() if epochs and model._objective is None else None
        self._introduce(model.metrics_names, epochs.stop, validation is not None)
        self._tell("train_begin", None)
        for epoch in epochs:
            if model.stop_training:
                break
            self._tell("epoch_begin", epoch, {})
            if self.verbose and epochs.stop > 1:
                print(f"Epoch {epoch + 1}/{epochs.stop}")
            logs, feeds = self._sweep(feeds or self.batches.epoch()), None
            if not model.stop_training and self._done < (self.batches.steps or 1):
                logging.warning(
                    "Your data ran out; interrupting training. It must give `steps_per_epoch * "
                    "epochs` batches: a dataset may need `repeat()`."
                )
                model.stop_training = True
                if not self._done:
                    break
            if validation and _is_due(validation_freq, epoch + 1) and not model.stop_training:
                if validation.samples and self.batches.samples and self.batches.order is None:
                    # Keras draws an order here too, and a seeded program's next epoch shows it.
                    np.random.permutation(validation.samples)
                if validation.samples and self.sizes_validation:
                    validation.batch_size = self._last_size
                scores = Loop(model, "test", validation, self.callbacks, 0).once(introduces=False)
                logs |= {f"val_{name}": value for name, value in scores.items()}
            shown = dict(logs)
            self._tell("epoch_end", epoch, logs)
            self._end_line(shown)
        self._tell("train_end", None)
        return model.history


def _is_due(frequency: Any, epoch: int) -> bool:
    if isinstance(frequency, Container):
        return epoch in frequency
    if frequency < 1:
        raise ValueError("`validation_freq` can not be less than 1.")
    return epoch % frequency == 0
