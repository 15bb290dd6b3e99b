"""How an Estimator runs, and which task of a cluster it is, as TF_CONFIG says."""

import copy
import json
import os
from typing import Any

from evergraph.base import logging
from evergraph.base.messages import did_you_mean
from evergraph.base.text import path_to_str
from evergraph.cluster.spec import ClusterSpec
from evergraph.formats import protos
from evergraph.train.monitored_session import USE_DEFAULT
from evergraph.train.strategies.strategies import MultiWorkerMirroredStrategy, Strategy

_LEADERS = "chief", "master"
_AT_LEAST_ZERO = (
    "save_summary_steps", "save_checkpoints_steps", "save_checkpoints_secs", "keep_checkpoint_max",
)  # fmt: skip
_POSITIVE = "keep_checkpoint_every_n_hours", "log_step_count_steps", "session_creation_timeout_secs"
_STRATEGIES = "train_distribute", "eval_distribute", "experimental_distribute"
_SETTINGS = (
    *_AT_LEAST_ZERO, *_POSITIVE, *_STRATEGIES, "model_dir", "tf_random_seed", "session_config",
    "device_fn", "protocol", "experimental_max_worker_delay_secs",
)  # fmt: skip
_FROM_CLUSTER = (
    "cluster_spec", "evaluation_master", "global_id_in_cluster", "is_chief", "master", "service",
    "num_ps_replicas", "num_worker_replicas", "task_id", "task_type",
)  # fmt: skip


class RunConfig:
    """Every setting is a read-only property; `replace` gives a changed copy."""

    _session_config: Any

    def __init__(
        self,
        model_dir: Any = None,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_steps: Any = USE_DEFAULT,
        save_checkpoints_secs: Any = USE_DEFAULT,
        session_config: Any = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        train_distribute: Any = None,
        device_fn: Any = None,
        protocol: str | None = None,
        eval_distribute: Any = None,
        experimental_distribute: Any = None,
        experimental_max_worker_delay_secs: float | None = None,
        session_creation_timeout_secs: float = 7200,
    ) -> None:
        if save_checkpoints_secs is USE_DEFAULT:
            save_checkpoints_secs = 600 if save_checkpoints_steps is USE_DEFAULT else None
        if save_checkpoints_steps is USE_DEFAULT:
            save_checkpoints_steps = None
        environment = _tf_config()
        shared_dir, model_dir = environment.get("model_dir"), path_to_str(model_dir)
        if model_dir and shared_dir and model_dir != shared_dir:
            raise ValueError(
                "`model_dir` provided in RunConfig construct, if set, must have the same value as "
                f"the model_dir in TF_CONFIG: {model_dir} and {shared_dir}"
            )
        model_dir = shared_dir if model_dir is None else model_dir
        given = locals()
        self._change({name: given[name] for name in _SETTINGS})
        self._join_cluster(environment)

    def __getattr__(self, name: str) -> Any:
        if name in _SETTINGS or name in _FROM_CLUSTER:
            return getattr(self, f"_{name}")
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTINGS or name in _FROM_CLUSTER:
            raise AttributeError(f"can't set attribute '{name}': use config.replace({name}=...)")
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_SETTINGS, *_FROM_CLUSTER]

    def replace(self, **kwargs: Any) -> "RunConfig":
        changed = copy.copy(self)
        changed._change(kwargs)
        if isinstance(kwargs.get("train_distribute"), MultiWorkerMirroredStrategy):
            changed._join_cluster(_tf_config())
        return changed

    def _change(self, settings: dict[str, Any]) -> None:
        for name, value in settings.items():
            _check(name, value)
            setattr(self, f"_{name}", path_to_str(value) if name == "model_dir" else value)
        by_steps, by_time = (settings.get(f"save_checkpoints_{each}") for each in ("steps", "secs"))
        if by_steps is not None and by_time is not None:
            raise ValueError(
                "`save_checkpoints_steps` and `save_checkpoints_secs` cannot be both set."
            )
        if by_steps is not None or by_time is not None:
            self._save_checkpoints_steps, self._save_checkpoints_secs = by_steps, by_time

    def _join_cluster(self, environment: dict[str, Any]) -> None:
        cluster, task = ClusterSpec(environment.get("cluster", {})), environment.get("task", {})
        self._service = environment.get("service")
        self._task_type, self._task_id = task.get("type", "worker"), int(task.get("index", 0))
        self._cluster_spec = ClusterSpec({})
        self._master = self._evaluation_master = ""
        self._global_id_in_cluster: int | None = 0
        self._is_chief, self._num_ps_replicas, self._num_worker_replicas = True, 0, 1
        if isinstance(strategy := self._train_distribute, MultiWorkerMirroredStrategy):
            self._cluster_spec, self._global_id_in_cluster = cluster, strategy.rank
            self._is_chief = strategy.rank == 0 and self._task_type != "evaluator"
            self._num_worker_replicas = strategy.workers
            return
        if not cluster:
            if (self._task_type, self._task_id) != ("worker", 0):
                raise ValueError(
                    'If "cluster" is not set in TF_CONFIG, the task must be "worker" 0.'
                )
            return
        leader = _leader_of(cluster, task)
        self._is_chief = self._task_type == leader
        if self._task_type == "evaluator":
            self._num_worker_replicas, self._global_id_in_cluster = 0, None
            self._evaluation_master = environment.get("eval_session_master", "")
            return
        sizes = {job: cluster.num_tasks(job) for job in cluster.jobs}
        order = sorted(sizes, key=lambda job: (job != leader, job == "ps", job))
        earlier = order[: order.index(self._task_type)]
        self._global_id_in_cluster = sum(sizes[job] for job in earlier) + self._task_id
        self._cluster_spec = cluster
        self._num_ps_replicas = sizes.get("ps", 0)
        self._num_worker_replicas = sizes.get("worker", 0) + 1
        if sum(sizes.values()) > 1:
            self._master = f"grpc://{cluster.task_address(self._task_type, self._task_id)}"
        self._master = environment.get("session_master", self._master)
        if self._session_config is None:
            # A worker needs no other worker to be alive.
            own = f"/job:worker/task:{self._task_id}" if not self._is_chief else f"/job:{leader}"
            others = (
                ["/job:worker", "/job:chief", "/job:master"] if self._task_type == "ps" else [own]
            )
            self._session_config = protos.ConfigProto(
                allow_soft_placement=True, device_filters=["/job:ps", *others]
            )


def _tf_config() -> dict[str, Any]:
    try:
        found = json.loads(os.environ.get("TF_CONFIG") or "{}")
    except ValueError as error:
        raise ValueError(f"The environment variable TF_CONFIG is not JSON: {error}") from None
    if found:
        logging.info("TF_CONFIG environment variable: %s", found)
    return found


def _leader_of(cluster: ClusterSpec, task: dict[str, Any]) -> str:
    """The chief's job, once the cluster and this task's place in it are found to be sound."""
    leaders = [job for job in _LEADERS if job in cluster.jobs]
    if not leaders:
        raise ValueError('If "cluster" is set in TF_CONFIG, it must have one "chief" node.')
    if len(leaders) > 1 or cluster.num_tasks(leaders[0]) > 1:
        raise ValueError('The "cluster" in TF_CONFIG must have only one "chief" or "master" node.')
    for key in ("type", "index"):
        if task.get(key) is None:
            raise ValueError(f'If "cluster" is set in TF_CONFIG, task {key} must be set.')
    job, index = task["type"], int(task["index"])
    if job != "evaluator":
        if job not in cluster.jobs:
            raise ValueError(f"{job} is not a valid task_type in the cluster_spec: {cluster}")
        if index not in cluster.task_indices(job):
            raise ValueError(f"{index} is not a valid task_id for task_type {job} in {cluster}")
    return leaders[0]


def _check(name: str, value: Any) -> None:
    if name not in _SETTINGS:
        raise ValueError(f"Replacing {name} is not supported.{did_you_mean(name, _SETTINGS)}")
    if value is None:
        return
    rules = {
        **dict.fromkeys(_STRATEGIES, (lambda: isinstance(value, Strategy), "must be a strategy")),
        **dict.fromkeys(_AT_LEAST_ZERO, (lambda: value >= 0, "should be >= 0")),
        **dict.fromkeys(_POSITIVE, (lambda: value > 0, "should be > 0")),
        "model_dir": (lambda: bool(value), "should be non-empty"),
        "tf_random_seed": (lambda: hasattr(value, "__index__"), "must be integer"),
        "session_config": (lambda: isinstance(value, protos.ConfigProto), "must be a ConfigProto"),
        "device_fn": (lambda: callable(value), "must be callable with one argument, the op"),
        "protocol": (lambda: value in ("grpc", "grpc+verbs"), "should be grpc or grpc+verbs"),
    }
    if name in rules and not rules[name][0]():
        raise ValueError(f"{name} {rules[name][1]}, but is {value!r}")
