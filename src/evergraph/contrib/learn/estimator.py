"""The Estimator that came before tf.estimator: `fit`, arrays for inputs, and monitors."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from evergraph import ops
from evergraph.base import nest
from evergraph.contrib.layers.columns import infer_real_valued_columns
from evergraph.contrib.learn.monitors import replace_monitors_with_hooks
from evergraph.estimator import estimator as core, inputs as feeding, run_config, signatures
from evergraph.estimator.specs import EstimatorSpec, parameters_of
from evergraph.formats import protos
from evergraph.graph import Graph
from evergraph.train.hooks import FeedFnHook
from evergraph.train.monitored_session import USE_DEFAULT


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"


class PredictionKey:
    CLASSES = "classes"
    GENERIC = "output"
    LOGISTIC = "logistic"
    LOGITS = "logits"
    PROBABILITIES = "probabilities"
    SCORES = "scores"
    TOP_K = "top_k"


class NotFittedError(ValueError, AttributeError):
    pass


class RunConfig(run_config.RunConfig):
    def __init__(
        self, master: str | None = None, num_cores: int = 0, log_device_placement: bool = False,
        gpu_memory_fraction: float = 1, tf_random_seed: int | None = None,
        save_summary_steps: int = 100, save_checkpoints_secs: Any = USE_DEFAULT,
        save_checkpoints_steps: int | None = None, keep_checkpoint_max: int = 5,
        keep_checkpoint_every_n_hours: float = 10000, log_step_count_steps: int = 100,
        protocol: str | None = None, evaluation_master: str = "", model_dir: Any = None,
        session_config: Any = None, session_creation_timeout_secs: float = 7200,
    ) -> None:  # fmt: skip
        super().__init__(
            model_dir, tf_random_seed, save_summary_steps, save_checkpoints_steps or USE_DEFAULT,
            None if save_checkpoints_steps else save_checkpoints_secs, session_config,
            keep_checkpoint_max, keep_checkpoint_every_n_hours, log_step_count_steps,
            protocol=protocol, session_creation_timeout_secs=session_creation_timeout_secs,
        )  # fmt: skip
        self._master = self._master if master is None else master
        self._evaluation_master = evaluation_master
        self.tf_config = protos.ConfigProto(
            log_device_placement=log_device_placement,
            inter_op_parallelism_threads=num_cores,
            intra_op_parallelism_threads=num_cores,
            allow_soft_placement=True,
            gpu_options={"per_process_gpu_memory_fraction": gpu_memory_fraction},
        )
        if self._session_config is None:
            self._session_config = self.tf_config


class ModelFnOps(NamedTuple):
    mode: Any
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metric_ops: Any = None
    output_alternatives: Any = None
    training_chief_hooks: Any = None
    training_hooks: Any = None
    scaffold: Any = None

    def estimator_spec(self, default_serving_output_alternative_key: Any = None) -> EstimatorSpec:
        outputs = {
            key or signatures.DEFAULT_KEY: signatures.PredictOutput(tensors)
            for key, (_, tensors) in (self.output_alternatives or {}).items()
        }
        if default_serving_output_alternative_key is not None:
            outputs[signatures.DEFAULT_KEY] = outputs[default_serving_output_alternative_key]
        fields = self._asdict()
        del fields["output_alternatives"]
        return EstimatorSpec(**fields, export_outputs=outputs or None)


class MetricSpec:
    def __init__(
        self, metric_fn: Callable[..., Any], prediction_key: Any = None, label_key: Any = None,
        weight_key: Any = None,
    ) -> None:  # fmt: skip
        self.metric_fn, self.prediction_key = metric_fn, prediction_key
        self.label_key, self.weight_key = label_key, weight_key

    def create_metric_ops(self, inputs: Any, labels: Any, predictions: Any) -> Any:
        given = [
            _entry(predictions, self.prediction_key, "prediction"),
            _entry(labels, self.label_key, "label"),
        ]
        names = parameters_of(self.metric_fn)
        if names[0] in ("labels", "label", "targets", "target"):
            given.reverse()
        if self.weight_key is None:
            return self.metric_fn(*given)
        weights = {"weight" if "weight" in names else "weights": inputs[self.weight_key]}
        return self.metric_fn(*given, **weights)


def _entry(value: Any, key: Any, what: str) -> Any:
    if not isinstance(value, dict) and key is None:
        return value
    if isinstance(value, dict) and (key in value or (key is None and len(value) == 1)):
        return value[next(iter(value)) if key is None else key]
    raise ValueError(f"MetricSpec's {what}_key is {key!r}, but the {what}s are {value}.")


def _arrays(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _arrays(value) for key, value in data.items()}
    array = np.asarray(list(data) if isinstance(data, Iterator) else data)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def _input_fn(x: Any, y: Any, input_fn: Any, batch_size: int | None, training: bool) -> Any:
    if input_fn is not None:
        if not (x is None and y is None and batch_size is None):
            raise ValueError("Can not provide both input_fn and x, y or batch_size.")
        return input_fn
    if x is None:
        raise ValueError("Either x or input_fn must be provided.")
    x, y = _arrays(x), None if y is None else _arrays(y)
    count = len(next(iter(x.values())) if isinstance(x, dict) else x)
    size = min(batch_size or count, count)
    epochs = None if training else 1
    return feeding.numpy_input_fn(x, y, size, epochs, training, max(1000, 2 * size))


def infer_real_valued_columns_from_input_fn(input_fn: Callable[[], Any]) -> list[Any]:
    with Graph().as_default():
        given = input_fn()
        return infer_real_valued_columns(given[0] if isinstance(given, tuple) else given)


def infer_real_valued_columns_from_input(x: Any) -> list[Any]:
    return infer_real_valued_columns_from_input_fn(_input_fn(x, None, None, None, False))


numpy_input_fn = functools.partial(feeding.numpy_input_fn, shuffle=True)
pandas_input_fn = functools.partial(feeding.pandas_input_fn, shuffle=True)


def _stacked(rows: Any) -> Any:
    rows = list(rows)
    if rows and isinstance(rows[0], dict):
        return {key: np.array([row[key] for row in rows]) for key in rows[0]}
    return np.array(rows)


class InputFnOps(NamedTuple):
    features: Any
    labels: Any
    default_inputs: Any


def build_parsing_serving_input_fn(
    feature_spec: Any, default_batch_size: int | None = None
) -> Callable[[], InputFnOps]:
    def input_fn() -> InputFnOps:
        made = signatures.build_parsing_serving_input_receiver_fn(feature_spec, default_batch_size)
        features, fed, _ = made()
        return InputFnOps(features, None, fed)

    return input_fn


@dataclasses.dataclass
class _Like:
    dtype: Any
    shape: Any

    def placeholder(self) -> Any:
        shape = [None, *self.shape[1:]] if self.shape.rank else None
        return ops.placeholder(self.dtype.base_dtype, shape)


class Estimator:
    def __init__(
        self, model_fn: Any = None, model_dir: Any = None, config: Any = None, params: Any = None,
        feature_engineering_fn: Any = None,
    ) -> None:  # fmt: skip
        if model_fn is None:
            raise ValueError("model_fn must be provided to Estimator.")
        if params is not None and "params" not in parameters_of(model_fn):
            raise ValueError(f"model_fn ({model_fn}) has no params argument, but params is given.")
        self._model_fn, self.params = model_fn, params
        self._feature_engineering_fn = feature_engineering_fn
        self._metrics: dict[Any, Any] = {}
        self._output_key: Any = None
        self._labels_like: Any = None
        self._core = core.Estimator(self._spec, model_dir, config or RunConfig())

    model_dir = property(lambda self: self._core.model_dir)
    config = property(lambda self: self._core.config)

    def _spec(self, features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        if labels is not None:
            self._labels_like = nest.map_structure(lambda x: _Like(x.dtype, x.shape), labels)
        elif mode == ModeKeys.INFER and self._labels_like is not None:
            # A model function with no mode builds its loss even to predict.
            labels = nest.map_structure(_Like.placeholder, self._labels_like)
        if self._feature_engineering_fn:
            features, labels = self._feature_engineering_fn(features, labels)
        offered = {"mode": mode, "params": self.params, "config": config}
        offered["model_dir"] = self.model_dir
        wanted = {name: offered[name] for name in parameters_of(self._model_fn) if name in offered}
        made = self._model_fn(features, labels, **wanted)
        if not isinstance(made, ModelFnOps | EstimatorSpec):
            if not isinstance(made, tuple | list) or len(made) not in (2, 3):
                raise ValueError("model_fn returns a ModelFnOps, or (predictions, loss, train_op).")
            made = ModelFnOps(mode, *made)
        spec = made.estimator_spec(self._output_key) if isinstance(made, ModelFnOps) else made
        if mode != ModeKeys.EVAL:
            return spec
        metrics = {key: x for key, x in spec.eval_metric_ops.items() if key != "loss"}
        for key, metric in self._metrics.items():
            name, source = key if isinstance(key, tuple) else (key, None)
            metric = metric if isinstance(metric, MetricSpec) else MetricSpec(metric, source)
            metrics[name] = metric.create_metric_ops(features, labels, spec.predictions)
        return spec._replace(eval_metric_ops=metrics)

    def _checkpoint(self, given: Any = None) -> Any:
        if not (found := given or self._core.latest_checkpoint()):
            raise NotFittedError(f"Couldn't find trained model at {self.model_dir}.")
        return found

    def fit(
        self, x: Any = None, y: Any = None, input_fn: Any = None, steps: int | None = None,
        batch_size: int | None = None, monitors: Any = None, max_steps: int | None = None,
    ) -> "Estimator":  # fmt: skip
        hooks = replace_monitors_with_hooks(monitors, self)
        self._core.train(_input_fn(x, y, input_fn, batch_size, True), hooks, steps, max_steps)
        return self

    def partial_fit(
        self, x: Any = None, y: Any = None, input_fn: Any = None, steps: int = 1,
        batch_size: int | None = None, monitors: Any = None,
    ) -> "Estimator":  # fmt: skip
        return self.fit(x, y, input_fn, steps, batch_size, monitors)

    def evaluate(
        self, x: Any = None, y: Any = None, input_fn: Any = None, feed_fn: Any = None,
        batch_size: int | None = None, steps: int | None = None, metrics: Any = None,
        name: str | None = None, checkpoint_path: Any = None, hooks: Any = None,
        log_progress: bool = True,
    ) -> dict[str, Any]:  # fmt: skip
        if not isinstance(metrics, dict | None):
            raise ValueError(f"Metrics argument should be None or dict. Got {metrics}.")
        self._metrics = metrics or {}
        hooks = [*(hooks or ()), *([FeedFnHook(feed_fn)] if feed_fn else ())]
        source = _input_fn(x, y, input_fn, batch_size, False)
        return self._core.evaluate(source, steps, hooks, self._checkpoint(checkpoint_path), name)

    def predict(
        self, x: Any = None, input_fn: Any = None, batch_size: int | None = None,
        outputs: Any = None, as_iterable: bool = True, iterate_batches: bool = False,
    ) -> Any:  # fmt: skip
        source = _input_fn(x, None, input_fn, batch_size, False)
        if x is not None and not as_iterable:
            return _stacked(self._core.predict(source, outputs, None, self._checkpoint()))
        batches = self._core.predict(source, outputs, None, self._checkpoint(), False)
        if not as_iterable:
            return next(batches)
        batches = self._at_most_one_if_constant(batches, source)
        return batches if iterate_batches else (row for x in batches for row in core.rows(x))

    def _at_most_one_if_constant(self, batches: Iterator[Any], input_fn: Any) -> Iterator[Any]:
        """Constant features never run out, so they are predicted once."""
        with Graph().as_default() as graph:
            self._core._inputs(input_fn, ModeKeys.INFER)
        if any(op.op_def.is_stateful for op in graph.get_operations()):
            yield from batches
        else:
            yield next(batches)

    def get_variable_names(self) -> list[str]:
        return self._core.get_variable_names()

    def get_variable_value(self, name: str) -> Any:
        return self._core.get_variable_value(name)

    def export_savedmodel(
        self, export_dir_base: Any, serving_input_fn: Callable[[], Any],
        default_output_alternative_key: Any = None, assets_extra: Any = None,
        as_text: bool = False, checkpoint_path: Any = None, strip_default_attrs: bool = False,
    ) -> bytes:  # fmt: skip
        def receiver() -> Any:
            made = serving_input_fn()
            if not isinstance(made, InputFnOps):
                return made
            return signatures.ServingInputReceiver(made.features, made.default_inputs)

        self._output_key = default_output_alternative_key
        return self._core.export_savedmodel(
            export_dir_base, receiver, assets_extra, as_text, self._checkpoint(checkpoint_path),
            strip_default_attrs,
        )  # fmt: skip


class SKCompat:
    """Takes and gives whole arrays, as scikit-learn's estimators do."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator

    def fit(
        self, x: Any, y: Any, batch_size: int = 128, steps: int | None = None,
        max_steps: int | None = None, monitors: Any = None,
    ) -> "SKCompat":  # fmt: skip
        self._estimator.fit(x, y, None, steps, batch_size, monitors, max_steps)
        return self

    def score(
        self, x: Any, y: Any, batch_size: int = 128, steps: int | None = None, metrics: Any = None,
        name: str | None = None,
    ) -> dict[str, Any]:  # fmt: skip
        return self._estimator.evaluate(x, y, None, None, batch_size, steps, metrics, name)

    def predict(self, x: Any, batch_size: int = 128, outputs: Any = None) -> Any:
        return Estimator.predict(self._estimator, x, None, batch_size, outputs, as_iterable=False)
