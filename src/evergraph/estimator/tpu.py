"""TPUEstimator as programs use it without a TPU: `use_tpu=False`."""

from collections import namedtuple
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import logging
from evergraph.estimator import run_config
from evergraph.estimator.estimator import Estimator
from evergraph.estimator.specs import EstimatorSpec, ModeKeys, parameters_of
from evergraph.train.hooks import SessionRunArgs, SessionRunHook, StepCounterHook


class InputPipelineConfig:
    PER_SHARD_V1, PER_HOST_V1, PER_HOST_V2, BROADCAST, SLICED = range(1, 6)


# These settings bear only on a TPU.
TPUConfig = namedtuple(
    "TPUConfig",
    """iterations_per_loop num_shards num_cores_per_replica per_host_input_for_training
    tpu_job_name initial_infeed_sleep_secs input_partition_dims eval_training_input_configuration
    experimental_host_call_every_n_steps""",
    defaults=(2, None, None, True, None, None, None, InputPipelineConfig.PER_HOST_V1, 1),
)


class RunConfig(run_config.RunConfig):
    def __init__(
        self,
        tpu_config: Any = None,
        evaluation_master: str | None = None,
        master: str | None = None,
        cluster: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if cluster is not None and cluster.master():
            raise NotImplementedError("Evergraph cannot use a TPU cluster. Pass cluster=None.")
        self._tpu_config, self._cluster = tpu_config or TPUConfig(), cluster
        if master is not None:
            self._master = master
        if evaluation_master is not None:
            self._evaluation_master = evaluation_master
        elif master and self.task_type != "evaluator":
            self._evaluation_master = master

    tpu_config = property(lambda self: self._tpu_config)
    cluster = property(lambda self: self._cluster)

    def replace(self, **kwargs: Any) -> Any:
        tpu_config = kwargs.pop("tpu_config", self._tpu_config)
        changed = super().replace(**kwargs)
        changed._tpu_config = tpu_config
        return changed


class _AlsoRun(SessionRunHook):
    def __init__(self, fetches: Any) -> None:
        self._fetches = fetches

    def before_run(self, run_context: Any) -> SessionRunArgs:
        return SessionRunArgs(self._fetches)


def _apply(call: Any, label: str) -> Any:
    if not isinstance(call, tuple | list) or len(call) != 2 or not callable(call[0]):
        raise ValueError(f"{label} should be a pair of a function and its tensors, not {call!r}.")
    function, tensors = call
    return function(**tensors) if isinstance(tensors, dict) else function(*tensors)


class TPUEstimatorSpec(NamedTuple):
    mode: Any
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metrics: Any = None
    export_outputs: Any = None
    scaffold_fn: Any = None
    host_call: Any = None
    training_hooks: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None

    def as_estimator_spec(self) -> EstimatorSpec:
        metrics = self.eval_metrics and _apply(self.eval_metrics, "eval_metrics")
        hosted = self.host_call and _apply(self.host_call, "host_call")
        more = [] if hosted is None else [_AlsoRun(ops.group(hosted))]
        hooks = {
            name: [*(getattr(self, name) or ()), *more]
            for name in ("training_hooks", "evaluation_hooks", "prediction_hooks")
        }
        return EstimatorSpec(
            self.mode, self.predictions, self.loss, self.train_op, metrics, self.export_outputs,
            scaffold=self.scaffold_fn and self.scaffold_fn(), **hooks,
        )  # fmt: skip


class _ExampleCounter(StepCounterHook):
    def __init__(self, batch_size: int, every_n_steps: int) -> None:
        super().__init__(every_n_steps)
        self._batch_size = batch_size

    def _log_and_record(self, elapsed_steps: int, elapsed_time: float, global_step: Any) -> None:
        logging.info("examples/sec: %g", self._batch_size * elapsed_steps / elapsed_time)


class TPUEstimator(Estimator):
    """Gives the mode's batch size to the user's functions as `params["batch_size"]`."""

    def __init__(
        self,
        model_fn: Any = None,
        model_dir: Any = None,
        config: Any = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: Any = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: Any = None,
    ) -> None:
        if use_tpu:
            raise NotImplementedError("Evergraph cannot use a TPU. Pass use_tpu=False.")
        if not isinstance(config, RunConfig):
            raise ValueError("`config` must be provided with type `tpu_config.RunConfig`")
        if not export_to_cpu:
            raise ValueError("export_to_cpu must be True, since there is no TPU to export to.")
        if params is not None and "batch_size" in params:
            raise ValueError(f"['batch_size'] are reserved keys but existed in params {params}.")
        super().__init__(model_fn, model_dir, config, params, warm_start_from)
        self._batch_sizes = {
            ModeKeys.TRAIN: train_batch_size,
            ModeKeys.EVAL: eval_batch_size,
            ModeKeys.PREDICT: predict_batch_size,
        }

    def _params_for(self, mode: str) -> Any:
        params, added = self.params, {"use_tpu": False}
        if (size := self._batch_sizes[mode]) is not None:
            added["batch_size"] = size  # type: ignore[assignment]
        for key, value in added.items():
            if isinstance(params, dict):
                params[key] = value
            else:
                (params.set_hparam if key in params else params.add_hparam)(key, value)
        return params

    def _inputs(self, input_fn: Any, mode: str) -> tuple[Any, Any, list[Any]]:
        if callable(input_fn) and "params" not in parameters_of(input_fn):
            raise ValueError(
                f"input_fn ({input_fn}) does not include params argument, required by TPUEstimator "
                'to pass batch size as params["batch_size"]'
            )
        return super()._inputs(input_fn, mode)

    def _model(self, features: Any, labels: Any, mode: str, config: Any) -> Any:
        spec = super()._model(features, labels, mode, config)
        return spec.as_estimator_spec() if isinstance(spec, TPUEstimatorSpec) else spec

    def _logging_hooks(self, spec: EstimatorSpec) -> list[Any]:
        size, period = self._batch_sizes[ModeKeys.TRAIN], self._config.log_step_count_steps
        counters = [_ExampleCounter(size, period)] if size and period else []
        return super()._logging_hooks(spec) + counters
