"""Model: a Network that trains, evaluates, predicts and saves itself."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.graph import Tensor, convert_to_tensor, get_default_graph, is_tensor, name_scope
from evergraph.keras import metrics, optimizers, state
from evergraph.keras.layers.calls import downstream
from evergraph.keras.models import feeding, hdf5, saved_models, towers
from evergraph.keras.models.batches import Batches, batches_of, is_stream
from evergraph.keras.models.loops import Loop
from evergraph.keras.models.network import Network
from evergraph.keras.models.objective import Objective, Settings
from evergraph.keras.models.topology import unwrapped
from evergraph.saving import object_checkpoints
from evergraph.train.strategies.inputs import check_sharded_here


def _fetchable(output: Any) -> Any:
    return output if is_tensor(output) else convert_to_tensor(output)


class View:
    """A model's tensors for training, or for inference."""

    def __init__(self, inputs: list[Any], outputs: list[Tensor]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.objective: Any = None
        self.fetches: dict[str, Any] = {}
        # What `compile` found trainable. Later changes take effect at the next `compile`.
        self.trained: list[Any] = []
        self.updates: list[Any] = []
        self.share: Any = None  # Under a strategy, this worker's part in a training step.


class Model(Network):
    """`workers`, `use_multiprocessing` and `max_queue_size` change no result."""

    optimizer: Any = None
    history: Any = None
    stop_training = False
    _settings: Any = None
    _strategy: Any = None
    _run_settings = state.RunSettings()
    _restoration: Any = None
    # In which modes a generator's batches count by their sizes.
    _modes_by_size: tuple[str, ...] = ("train",)
    # Whether a class's weight counts for an example that has a weight of its own.
    _multiplies_weights = True
    # By whether they train. A model with a `call` method is called once for each.
    _views: Mapping[bool, View] = {}

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, metrics: Any = None,
        loss_weights: Any = None, sample_weight_mode: Any = None, weighted_metrics: Any = None,
        target_tensors: Any = None, distribute: Any = None, *, run_eagerly: Any = None,
        experimental_run_tf_function: Any = None, **session_kwargs: Any,
    ) -> None:  # fmt: skip
        if run_eagerly:
            raise ValueError("You can only set `run_eagerly=True` if eager execution is enabled.")
        self._run_settings = state.RunSettings(**session_kwargs)
        self._strategy = distribute or towers.strategy_of(self)
        self.optimizer, self.loss, self.loss_weights = optimizers.get(optimizer), loss, loss_weights
        self._settings = Settings(
            loss, metrics, loss_weights, sample_weight_mode, weighted_metrics, target_tensors
        )
        if self._steps is not None:
            self._views = {}
        if self._views or self._steps is not None:
            self._build_objectives()

    def _view(self, training: bool = False) -> View:
        if not self._views:
            self._views = dict.fromkeys((False, True), View(self.inputs, self.outputs))
            if self._strategy and len(self._strategy.devices) > 1:
                copies = towers.copies_of(self.inputs)
                outputs = towers.call(self._strategy, self, unwrapped(copies))
                self._views = {False: self._views[False], True: View(copies, outputs)}
        return self._views[training]

    def _build_objectives(self) -> None:
        with self._view().outputs[0].graph.as_default():
            for view in dict.fromkeys(self._views.values()):
                copies = 1 if view is self._view() else len(self._strategy.devices)
                view.objective = Objective(self, view.inputs, view.outputs, self._settings, copies)
                view.fetches = {}
                view.trained, view.updates = self.trainable_weights, self._updates_of(view, False)

    def _updates_of(self, view: View, stateful_only: bool) -> list[Any]:
        reached = downstream(view.inputs)
        return [
            update
            for update, conditional in self._update_entries(stateful_only)
            if not conditional or getattr(update, "op", update) in reached
        ]

    def _build_for(self, x: Any) -> None:
        """Calls a model that has no inputs yet on placeholders shaped like `x`."""
        is_many = isinstance(x, list | tuple) and all(getattr(each, "ndim", 0) for each in x)
        named = (
            dict(sorted(x.items()))
            if isinstance(x, Mapping)
            else {f"input_{n + 1}": each for n, each in enumerate(x if is_many else [x])}
        )
        views = {}
        for training in (False, True):
            holders = []
            for name, array in zip(named, map(feeding.as_array, named.values())):
                dtype = state.floatx() if array.dtype.kind == "f" else dtypes.as_dtype(array.dtype)
                holders.append(ops.placeholder(dtype, [None, *(array.shape[1:] or [1])], name))
            given = dict(zip(named, holders)) if isinstance(x, Mapping) else unwrapped(holders)
            with state.learning_phase_scope(int(training)):
                spreads = training and self._strategy
                outputs = towers.call(self._strategy, self, given) if spreads else self(given)
                views[training] = View(holders, nest.flatten(outputs))
        self._views, self._input_names = views, list(named)
        self.inputs, self.outputs = views[False].inputs, views[False].outputs
        if self._settings:
            self._build_objectives()

    def _run(self, inputs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outputs = super()._run(inputs, args, kwargs)
        self._restore_new_variables()
        return outputs

    @property
    def _objective(self) -> Any:
        return self._views[False].objective if self._views else None

    metrics_names = property(lambda self: self._objective.metrics_names if self._objective else [])
    metrics = property(lambda self: self._objective.metrics if self._objective else [])
    total_loss = property(lambda self: self._objective.results["loss"])
    targets = property(lambda self: [each.holder for each in self._objective.targets if each])
    sample_weights = property(
        lambda self: [each.sample_weights for each in self._objective.targets if each]
    )

    # Private in Keras, but libraries and recipes build a `K.function` of the loss from them.
    _is_compiled = property(lambda self: self._settings is not None)
    _feed_inputs = property(lambda self: list(filter(feeding.is_fed, self.inputs)))
    _feed_targets = property(lambda self: [each.holder for each in self._objective.fed_targets])
    _feed_sample_weights = property(
        lambda self: [each.sample_weights for each in self._objective.fed_targets]
    )

    def _standardize_user_data(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None
    ) -> tuple[list[Any], list[Any], list[Any]]:
        feed = self._feed("predict" if y is None else "test", x, y, sample_weight, class_weight)
        fed = [] if y is None else self._objective.fed_targets
        labels = [feed[each.holder] for each in fed]
        weights = [
            feed.get(each.sample_weights, np.ones(rows.shape[: each.sample_weights.shape.rank]))
            for each, rows in zip(fed, labels)
        ]
        return [feed[each] for each in self.inputs if each in feed], labels, weights

    def reset_metrics(self) -> None:
        for view in dict.fromkeys(self._views.values()):
            if view.objective:
                view.objective.reset(state.get_session(view.outputs))

    def _feed(
        self, mode: str, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None
    ) -> feeding.Feed:
        if mode != "predict" and self._settings is None:
            raise RuntimeError(
                "You must compile your model before training/testing. Use "
                "`model.compile(optimizer, loss)`."
            )
        if self.inputs is None:
            with towers.scope_of(self._strategy):
                self._build_for(x)
        view = self._view(mode == "train")
        feed = feeding.input_feed(view.inputs, self.input_names, x)
        if mode != "predict":
            feed |= feeding.target_feed(
                view.objective, y, sample_weight, class_weight, self._multiplies_weights
            )
            feeding.sample_count(feed)
        return feed

    def _fetches(self, mode: str) -> Any:
        view = self._view(mode == "train")
        if mode not in view.fetches:
            wanted = (
                list(map(_fetchable, view.outputs)) if mode == "predict" else view.objective.fetches
            )
            with wanted[0].graph.as_default(), name_scope("training" if mode == "train" else mode):
                if mode != "train":
                    updates = self._updates_of(view, True)
                elif self._strategy.num_replicas_in_sync == 1:
                    updates = self._training_updates(view, wanted[0]) + view.updates
                else:
                    wanted, updates = self._shared_training(view, wanted)
                view.fetches[mode] = wanted, [getattr(each, "op", each) for each in updates]
            self._restore_new_variables()
        return view.fetches[mode]

    def _loss_weights_of(self, target: Any) -> Tensor:
        return target.weights

    def _running_mean(self, batch: Tensor) -> Any:
        return metrics.Mean()

    def _metric_of(self, target: Any, given: Any, is_weighted: bool) -> tuple[Any, Any]:
        """The metric that an entry of `compile` stands for, and the weights to call it with."""
        return target.metric(given), target.weights if is_weighted else target.mask

    def _optimizer_steps(self, loss: Tensor, params: list[Any]) -> list[Any]:
        return self.optimizer.get_updates(loss=loss, params=params)

    def _training_updates(self, view: View, loss: Tensor) -> list[Any]:
        steps = self._optimizer_steps(loss, view.trained) if view.trained else []
        return [ops.assign(*x) if isinstance(x, tuple) else x for x in steps]

    def _shared_training(self, view: View, results: list[Any]) -> tuple[list[Any], list[Any]]:
        share = view.share = towers.WorkersShare(self._strategy)
        steps = view.trained and self._training_updates(
            view, share.stand_in(results[0], view.trained)
        )
        return share.averaged(results), steps + share.agreeing(
            self.non_trainable_weights, view.updates
        )

    def _make_train_function(self) -> None:
        self._fetches("train")

    def _make_predict_function(self) -> None:
        self._fetches("predict")

    def _step(self, mode: str, feed: feeding.Feed) -> list[Any]:
        fetches, share = self._fetches(mode), mode == "train" and self._view(True).share
        values = feeding.for_session(share.of(feed) if share else feed)
        phase = state.graph_state(fetches[0][0].graph).phase
        if mode == "train" and isinstance(phase, Tensor):
            values[phase] = True
        return self._run_settings.run(state.get_session(fetches[0]), fetches, values)[0]

    def _on_batch(self, mode: str, reset_metrics: bool, *data: Any) -> Any:
        values = self._step(mode, self._feed(mode, *data))
        if reset_metrics:
            self.reset_metrics()
        return unwrapped(values if mode == "predict" else values[: len(self.metrics_names)])

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None,
        reset_metrics: bool = True,
    ) -> Any:  # fmt: skip
        return self._on_batch("train", reset_metrics, x, y, sample_weight, class_weight)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, reset_metrics: bool = True
    ) -> Any:
        return self._on_batch("test", reset_metrics, x, y, sample_weight)

    def predict_on_batch(self, x: Any) -> Any:
        return self._on_batch("predict", False, x)

    def _batches(
        self, mode: str, data: Any, batch_size: Any, steps: Any, workers: int, shuffle: Any = False,
        class_weight: Any = None,
    ) -> Batches:  # fmt: skip
        def to_feed(x: Any, y: Any = None, sample_weight: Any = None) -> feeding.Feed:
            return self._feed(mode, x, y, sample_weight, class_weight)

        def size() -> int:
            fixed = self.inputs[0].shape[0].value if self.inputs[0].shape.rank else None
            return batch_size or fixed or 32

        with (self.outputs[0].graph if self.outputs else get_default_graph()).as_default():
            return batches_of(data, to_feed, size, steps, shuffle, workers > 0)

    def fit(
        self, x: Any = None, y: Any = None, batch_size: Any = None, epochs: int = 1,
        verbose: int = 1, callbacks: Any = None, validation_split: float = 0.0,
        validation_data: Any = None, shuffle: Any = True, class_weight: Any = None,
        sample_weight: Any = None, initial_epoch: int = 0, steps_per_epoch: Any = None,
        validation_steps: Any = None, validation_freq: Any = 1, max_queue_size: int = 10,
        workers: int = 1, use_multiprocessing: bool = False, nb_epoch: int | None = None,
    ) -> Any:  # fmt: skip
        data, validation, of_held_out = [x, y, sample_weight], None, None
        if self._strategy:
            check_sharded_here(self._strategy, x)
        if validation_data is None and 0 < validation_split < 1:
            if is_stream(x):
                raise ValueError("`validation_split` needs arrays, not a dataset or generator.")
            data, validation_data = feeding.split_off(data, validation_split)
            of_held_out = class_weight
        training = self._batches(
            "train", data, batch_size, _whole(steps_per_epoch), workers, shuffle, class_weight
        )
        if validation_data is not None or validation_steps:
            if is_stream(validation_data) or validation_data is None:
                validation_data = [validation_data]
            elif len(validation_data) not in (2, 3):
                raise ValueError("`validation_data` must be (x, y) or (x, y, sample_weight).")
            elif is_stream(x) and not isinstance(validation_data[0], Tensor):
                validation_steps = None
            validation = self._batches(
                "test",
                validation_data,
                batch_size,
                _whole(validation_steps),
                workers,
                False,
                of_held_out,
            )
        chosen = range(initial_epoch, epochs if nb_epoch is None else nb_epoch)
        callbacks = towers.own_callbacks(self._strategy, callbacks)
        loop = Loop(self, "train", training, callbacks, verbose)
        loop.sizes_validation = is_stream(x) and training.is_weighted and batch_size is None
        return self._run_fit(loop, chosen, validation, validation_freq)

    def _run_fit(self, loop: Loop, epochs: range, validation: Any, frequency: Any) -> Any:
        return loop.fit(epochs, validation, frequency)

    def evaluate(
        self, x: Any = None, y: Any = None, batch_size: Any = None, verbose: int = 1,
        sample_weight: Any = None, steps: Any = None, callbacks: Any = None,
        max_queue_size: int = 10, workers: int = 1, use_multiprocessing: bool = False,
    ) -> Any:  # fmt: skip
        batches = self._batches("test", (x, y, sample_weight), batch_size, _whole(steps), workers)
        return unwrapped(list(Loop(self, "test", batches, callbacks, verbose).once().values()))

    def predict(
        self, x: Any, batch_size: Any = None, verbose: int = 0, steps: Any = None,
        callbacks: Any = None, max_queue_size: int = 10, workers: int = 1,
        use_multiprocessing: bool = False,
    ) -> Any:  # fmt: skip
        batches = self._batches("predict", [x], batch_size, _whole(steps), workers)
        parts = Loop(self, "predict", batches, callbacks, verbose).once()
        return unwrapped([np.concatenate(list(map(np.atleast_1d, each))) for each in zip(*parts)])

    def fit_generator(
        self, generator: Any, steps_per_epoch: Any = None, epochs: int = 1, verbose: int = 1,
        callbacks: Any = None, validation_data: Any = None, validation_steps: Any = None,
        validation_freq: Any = 1, class_weight: Any = None, max_queue_size: int = 10,
        workers: int = 1, use_multiprocessing: bool = False, shuffle: bool = True,
        initial_epoch: int = 0,
    ) -> Any:  # fmt: skip
        return self.fit(
            generator, None, None, epochs, verbose, callbacks, 0.0, validation_data, shuffle,
            class_weight, None, initial_epoch, steps_per_epoch, validation_steps, validation_freq,
            workers=workers,
        )  # fmt: skip

    def evaluate_generator(
        self, generator: Any, steps: Any = None, callbacks: Any = None, max_queue_size: int = 10,
        workers: int = 1, use_multiprocessing: bool = False, verbose: int = 0,
    ) -> Any:  # fmt: skip
        return self.evaluate(
            generator, verbose=verbose, steps=steps, callbacks=callbacks, workers=workers
        )

    def predict_generator(
        self, generator: Any, steps: Any = None, callbacks: Any = None, max_queue_size: int = 10,
        workers: int = 1, use_multiprocessing: bool = False, verbose: int = 0,
    ) -> Any:  # fmt: skip
        return self.predict(generator, None, verbose, steps, callbacks, workers=workers)

    def save(
        self, filepath: Any, overwrite: bool = True, include_optimizer: bool = True,
        save_format: str | None = None, signatures: Any = None,
    ) -> None:  # fmt: skip
        if save_format not in (None, "h5", "hdf5", "keras", "tf"):
            raise ValueError(
                f'Unknown format "{save_format}". Was expecting one of {{"tf", "h5"}}.'
            )
        if signatures is not None:
            raise NotImplementedError(
                "`signatures` are functions, which need tf.function. For other signatures than "
                "the model's own, use tf.saved_model.simple_save with the backend's session."
            )
        _check_free(filepath, overwrite)
        if save_format == "tf" and not os.fspath(filepath).endswith(hdf5.SUFFIXES):
            saved_models.save(self, os.fspath(filepath), include_optimizer)
        else:
            hdf5.save_model(self, filepath, include_optimizer)

    def save_weights(
        self, filepath: Any, overwrite: bool = True, save_format: str | None = None
    ) -> None:
        if save_format not in (None, "h5", "hdf5", "keras", "tf", "tensorflow"):
            raise ValueError(
                f'Unknown format "{save_format}". Was expecting one of {{"tf", "h5"}}.'
            )
        path = os.fspath(filepath)
        if save_format in ("tf", "tensorflow") or not (save_format or path.endswith(hdf5.SUFFIXES)):
            _check_free(f"{path}.index", overwrite)
            object_checkpoints.save(self, path, state.get_session(self.weights))
        else:
            _check_free(path, overwrite)
            hdf5.save_weights(self, path)

    def load_weights(self, filepath: Any, by_name: bool = False) -> Any:
        path = os.fspath(filepath)
        if not os.path.exists(f"{path}.index"):
            return hdf5.load_weights(self, path, by_name)
        if by_name:
            raise NotImplementedError(
                "`by_name` needs an HDF5 file; a checkpoint goes by structure."
            )
        restoration = object_checkpoints.Restoration(self, path).assert_nontrivial_match()
        state.batch_set_value(restoration.take_new())
        self._restoration = restoration
        return restoration

    def _restore_new_variables(self) -> None:
        """A checkpoint also fills the variables that are made after it was loaded."""
        if self._restoration and (pairs := self._restoration.take_new()):
            state.batch_set_value(pairs)


def _whole(steps: Any) -> int | None:
    """Programs pass `len(x) / batch_size`."""
    return None if steps is None else int(np.ceil(steps))


def _check_free(path: Any, overwrite: bool) -> None:
    if not overwrite and os.path.exists(path):
        raise FileExistsError(f"{path} already exists, and overwrite=False.")
