"""What `compile` builds: a model's targets, total loss and metrics."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import Tensor, name_scope
from evergraph.keras import confusion, losses, metrics  # noqa: F401  Its metrics go by name.
from evergraph.keras.layers.calls import downstream
from evergraph.variables import variables_initializer

_SPARSE = losses.sparse_categorical_crossentropy
_BY_OUTPUT = {
    "acc": (
        metrics.binary_accuracy,
        metrics.sparse_categorical_accuracy,
        metrics.categorical_accuracy,
    ),
    "ce": (losses.binary_crossentropy, _SPARSE, losses.categorical_crossentropy),
}
_SHORT = {"accuracy": "acc", "crossentropy": "ce"}


@dataclasses.dataclass
class Settings:
    """The arguments of `compile`."""

    loss: Any
    metrics: Any
    loss_weights: Any
    sample_weight_mode: Any
    weighted_metrics: Any
    target_tensors: Any


def per_output(value: Any, names: list[str], argument: str) -> list[Any]:
    """One entry an output, from a list, a dict by name, or one value for all."""
    if isinstance(value, Mapping):
        if unknown := value.keys() - set(names):
            raise ValueError(
                f"Unknown entries in {argument} dictionary: {list(unknown)}. Only expected "
                f"following keys: {names}"
            )
        return [value.get(name) for name in names]
    if not isinstance(value, list | tuple) or not value:
        return [None if isinstance(value, list | tuple) else value] * len(names)
    if len(value) != len(names):
        raise ValueError(
            f"When passing a list as {argument}, it should have one entry per model output. The "
            f"model has {len(names)} outputs, but you passed {argument}={value}"
        )
    return list(value)


def _metrics_per_output(given: Any, names: list[str]) -> list[list[Any]]:
    if isinstance(given, list | tuple) and not any(isinstance(x, list | tuple) for x in given):
        # The outputs cannot share one metric's variables.
        def own(metric: Any) -> Any:
            is_shared = isinstance(metric, metrics.Metric) and len(names) > 1
            return metric.from_config(metric.get_config()) if is_shared else metric

        return [list(map(own, given)) for _ in names]
    return [nest.flatten(each or []) for each in per_output(given, names, "metrics")]


class Target:
    """One output that has a loss, with the tensors that its labels and weights are fed to."""

    def __init__(self, name: str, output: Tensor, loss: Any, mode: Any, given: Any) -> None:
        if mode not in (None, "temporal", "samplewise"):
            raise ValueError(f'sample_weight_mode must be None or "temporal", not {mode!r}.')
        self.name, self.output, self.mask = name, output, getattr(output, "_keras_mask", None)
        loss = losses.get(loss)
        if not isinstance(loss, losses.Loss):
            loss = losses.LossFunctionWrapper(loss, name=getattr(loss, "__name__", None))
        self.loss, self.function = loss, getattr(loss, "fn", None)
        self.is_fed, self.holder, self.truth = (
            given is None or given.op.type == "Placeholder",
            given,
            given,
        )
        if given is None:
            # Fed unchecked, as a program's own loss may take labels of any shape.
            self.holder = ops.placeholder(output.dtype, name=f"{name}_target")
            self.truth = ops.identity(self.holder)
            self.truth.set_shape(None if output.shape.rank is None else [None] * output.shape.rank)
        rank = 2 if mode == "temporal" else 1
        ones = ops.ones([1] * rank, output.dtype if output.dtype.is_floating else "float32")
        self.sample_weights = ops.placeholder_with_default(
            ones, [None] * rank, f"{name}_sample_weights"
        )

    @functools.cached_property
    def weights(self) -> Tensor:
        if self.mask is None:
            return self.sample_weights
        mask = ops.cast(self.mask, self.sample_weights.dtype)
        return mask * losses.weights_for(mask, self.sample_weights)

    def metric(self, given: Any) -> metrics.Metric:
        name = _SHORT.get(given, given) if isinstance(given, str) else None
        if name in _BY_OUTPUT:
            is_binary = (
                self.output.shape[-1].value == 1 or self.function is losses.binary_crossentropy
            )
            function = _BY_OUTPUT[name][0 if is_binary else 1 if self.function is _SPARSE else 2]
            return metrics.MeanMetricWrapper(function, name)
        found = metrics.get(given)
        if isinstance(found, metrics.Metric):
            return found
        name = getattr(found, "name", None) or getattr(found, "__name__", type(found).__name__)
        return metrics.MeanMetricWrapper(found, name)


class Objective:
    """`results` holds the loss of a batch, then each metric's value over the batches so far."""

    def __init__(
        self, model: Any, inputs: list[Any], outputs: list[Tensor], given: Settings,
        towers: int = 1,
    ) -> None:  # fmt: skip
        self._towers, self._new_mean = towers, functools.partial(model._running_mean, outputs[0])
        self.names = names = model.output_names
        self.targets: list[Target | None] = [
            None if loss is None else Target(name, output, loss, mode, tensor)
            for name, output, loss, mode, tensor in zip(
                names, outputs, per_output(given.loss, names, "loss"),
                per_output(given.sample_weight_mode, names, "sample_weight_mode"),
                per_output(given.target_tensors, names, "target_tensors"),
            )
        ]  # fmt: skip
        self.metrics: list[metrics.Metric] = []
        self.results: dict[str, Tensor] = {}
        # The metrics that tell callbacks a batch's own value. These are fetched after the results.
        self.of_batch: dict[str, Tensor] = {}
        with name_scope("loss"):
            self._add_losses(model, inputs, per_output(given.loss_weights, names, "loss_weights"))
        with name_scope("metrics"):
            self._add_output_metrics(model, given)
            self._add_layer_metrics(model, inputs)
        # A program may add to both after `compile`, and before the first step.
        self.metrics_names = list(self.results)
        self.metrics_tensors: list[Tensor] = []

    @property
    def fed_targets(self) -> list[Target]:
        return [each for each in self.targets if each and each.is_fed]

    @functools.cached_property
    def fetches(self) -> list[Tensor]:
        with self.results["loss"].graph.as_default():
            for name, tensor in zip(self.metrics_names[len(self.results) :], self.metrics_tensors):
                self._track(name, self._new_mean(), tensor)
            plain = [m for m in self.metrics if type(m).reset_states is metrics.Metric.reset_states]
            self._self_resetting = [each for each in self.metrics if each not in plain]
            self._reset = plain and variables_initializer([v for m in plain for v in m.weights])
        return [*self.results.values(), *self.of_batch.values()]

    def _add_losses(self, model: Any, inputs: list[Any], scales: list[Any]) -> None:
        own = [
            (each, each.loss(each.truth, each.output, model._loss_weights_of(each)), scale)
            for each, scale in zip(self.targets, scales)
            if each
        ]
        terms = [loss if scale is None else loss * scale for _, loss, scale in own]
        terms += model.get_losses_for(None)
        terms += [x / self._towers if self._towers > 1 else x for x in model.get_losses_for(inputs)]
        if not terms:
            raise ValueError("The model cannot be compiled because it has no loss to optimize.")
        means = [ops.cast(ops.reduce_mean(term), terms[0].dtype) for term in terms]
        self.results["loss"] = ops.add_n(means)
        for target, loss, _ in own if len(self.targets) > 1 else ():
            self._track(f"{target.name}_loss", self._new_mean(), loss)

    def _add_output_metrics(self, model: Any, given: Settings) -> None:
        chosen = (
            _metrics_per_output(x, self.names) for x in (given.metrics, given.weighted_metrics)
        )
        for target, plain, weighted in zip(self.targets, *chosen):
            if target is None:
                continue
            owner = f"{target.name}_" if len(self.targets) > 1 else ""
            for listed, kind in (plain, ""), (weighted, "weighted_"):
                for metric, weights in (model._metric_of(target, x, bool(kind)) for x in listed):
                    self._track(
                        owner + kind + metric.name,
                        metric,
                        target.truth,
                        target.output,
                        sample_weight=weights,
                    )

    def _add_layer_metrics(self, model: Any, inputs: list[Any]) -> None:
        reached = downstream(inputs)
        for name, value in (x for layer in model._family() for x in layer._own_metrics):
            if value.op in reached and (metric := getattr(value, "_metric_obj", None)):
                self.metrics.append(metric)
                self.results[metric.name] = value
            elif value.op in reached:
                self._track(name, metrics.Mean(name), value)

    def _track(self, name: str, metric: metrics.Metric, *args: Any, **kwargs: Any) -> None:
        unique, count = name, 0
        while unique in self.results:
            unique = f"{name}_{(count := count + 1)}"
        self.metrics.append(metric)
        self.results[unique] = metric(*args, **kwargs)
        if hasattr(metric, "_of_batch"):
            self.of_batch[unique] = metric._of_batch

    def reset(self, session: Any) -> None:
        if self.fetches and self._reset:
            session.run(self._reset)
        for metric in self._self_resetting:
            metric.reset_states()
