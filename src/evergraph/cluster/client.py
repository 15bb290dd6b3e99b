"""The engine behind a Session whose target is "grpc://host:port"."""

import functools
import secrets
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from evergraph.base import dtypes, errors
from evergraph.cluster import addresses, everywhere
from evergraph.cluster.links import raise_if_failed, reach, unavailable
from evergraph.cluster.misplaced import MisplacedVariables
from evergraph.cluster.placement import Assignment, Placer
from evergraph.cluster.rounds import LocalPiece
from evergraph.cluster.settings import Settings
from evergraph.cluster.spec import ClusterSpec
from evergraph.cluster.task import Task, local_task
from evergraph.cluster.task_session import BARE_CLIENT, SessionName, TaskSession
from evergraph.cluster.transport import Disconnected
from evergraph.formats import protos
from evergraph.graph import DeviceSpec, Operation, Tensor
from evergraph.runtime.planner import plan
from evergraph.runtime.program import Program
from evergraph.session.engine import Runnable

_INNER_PLANS_KEPT = 256


def _address_of(target: str) -> str:
    return addresses.joined(*addresses.split(target.removeprefix("grpc://").rstrip("/")))


class ClusterEngine:
    """Nothing is contacted until a run needs it, and then only the tasks that it needs."""

    def __init__(self, target: str, config: Any) -> None:
        self._config = config
        address = _address_of(target)
        task, gateway = local_task(address), None
        if task is None:
            settings = Settings.from_environment()
            task, gateway = (
                Task(BARE_CLIENT, {BARE_CLIENT: "localhost:0"}, config, settings),
                address,
            )
        session = SessionName(secrets.token_hex(16), task.name, config.isolate_session_state)
        self._session = TaskSession(task, session, trusted=True, gateway=gateway)
        self._session.context.run = self._run_inner
        self._prepare_inner = functools.lru_cache(_INNER_PLANS_KEPT)(self._prepare_elements)
        self._placer: Placer | None = None
        self._cluster: list[str] = []
        self._visible: list[str] = []
        self._logged: set[str] = set()

    def _placed(self) -> Placer:
        if self._placer is None:
            session, config = self._session, self._config
            facts = (session.gateway or session).facts()
            wanted = addresses.addresses_by_task(ClusterSpec(config.cluster_def))
            if wanted and wanted != facts["cluster"]:
                raise errors.UnimplementedError.of(
                    "ConfigProto.cluster_def differs from the target's ClusterSpec. A server calls "
                    "only the tasks that it was started with: give each the whole cluster."
                )
            self._cluster = list(facts["cluster"])
            # As in TensorFlow, the target's config gives whatever the session's leaves unset.
            defaults = protos.ConfigProto.FromString(bytes.fromhex(facts["config"]))
            filters = config.device_filters or defaults.device_filters
            defaults.MergeFrom(config)
            self._config = config = defaults
            self._visible = addresses.visible_tasks(self._cluster, filters, facts["name"])
            has_folders = functools.cache(lambda task: session.facts_of(task)["has_folders"])
            self._placer = Placer(
                self._visible,
                facts["name"],
                session.task.name,
                config.allow_soft_placement,
                has_folders,
            )
        return self._placer

    def prepare(
        self, fetches: list[Tensor], targets: list[Operation], feeds: list[Tensor]
    ) -> Runnable:
        return self.link(plan(fetches, targets, feeds))

    def link(self, program: Program) -> Runnable:
        return _ClusterRunnable(program, self._cut, self._time_limit)

    def _time_limit(self) -> float | None:
        return self._config.operation_timeout_in_ms / 1000 or None

    def _cut(self, program: Program, timeout: float | None) -> LocalPiece:
        with self._session.time_limit(timeout):
            placer = self._placed()
        with self._session.time_limit(timeout or self._time_limit()):
            assignment = placer.assign(program)
        if self._config.log_device_placement:
            self._log(assignment)
        run = self._session.prepare(program, assignment)
        if len(self._cluster) == 1:
            return run
        return MisplacedVariables(program, placer.task_of, self._find_initialized).around(run)

    def _log(self, assignment: Assignment) -> None:
        for step, task in assignment.items():
            if step.op.name not in self._logged:
                self._logged.add(step.op.name)
                spec = DeviceSpec.from_string(step.op.device)
                device = f"{task}/device:{spec.device_type or 'CPU'}:{spec.device_index or 0}"
                print(f"{step.op.name}: ({step.op.type}): {device}", file=sys.stderr)

    def _find_initialized(self, names: list[str]) -> dict[str, Any]:
        if gateway := self._session.gateway:
            request = {"do": "initialized anywhere", "tasks": self._cluster, "names": names}
            return gateway.request(request).reply()[0]["found"]
        return everywhere.find_initialized(self._session.task, self._cluster, names)

    def _prepare_elements(self, fetches: tuple[Any, ...], feeds: tuple[Tensor, ...]) -> Runnable:
        tensors = [each for each in fetches if isinstance(each, Tensor)]
        return self.prepare(tensors, [x for x in fetches if isinstance(x, Operation)], list(feeds))

    def _run_inner(self, fetches: list, feeds: dict) -> list:
        runnable = self._prepare_inner(tuple(fetches), tuple(feeds))
        return list(runnable.run(list(feeds.values()), None, None))

    def list_devices(self) -> list[Any]:
        with self._session.time_limit(self._time_limit()):
            home = self._placed().home
            tasks = sorted(self._visible, key=lambda task: task != home)
            found = [each for task in tasks for each in self._session.facts_of(task)["devices"]]
        return [protos.DeviceAttributes(name=name, device_type=kind) for name, kind in found]

    def close(self) -> None:
        self._session.close()
        self._prepare_inner.cache_clear()


class _ClusterRunnable:
    """Cut at its first run, where the wait for other tasks has a timeout and holds no one up."""

    def __init__(
        self,
        program: Program,
        cut: Callable[[Program, float | None], LocalPiece],
        time_limit: Callable[[], float | None],
    ) -> None:
        self._program, self._cut, self._time_limit = program, cut, time_limit
        self._run: LocalPiece | None = None
        self._cutting = threading.Lock()
        self.keeps_feeds = any(
            step.waits or any(tensor.dtype is dtypes.resource for tensor in step.op.inputs)
            for step in program.all_steps()
        )

    def run(self, feeds: list[Any], timeout: float | None, metadata: Any) -> Sequence[Any]:
        if self._run is None:
            with self._cutting:
                self._run = self._run or self._cut(self._program, timeout)
        return self._run(feeds, timeout or self._time_limit(), metadata)


def reset(target: str, containers: list[str], config: Any) -> None:
    address, filters = _address_of(target), list(config.device_filters)
    timeout = config.operation_timeout_in_ms / 1000 or None
    deadline = timeout and time.monotonic() + timeout
    if task := local_task(address):
        everywhere.reset(task, containers, filters, deadline)
        return
    name, greeting = "the target", {"do": "initialized", "names": []}
    stream, _ = reach(name, address, Settings.from_environment(), greeting, lambda: None, deadline)
    try:
        request = {"containers": containers, "filters": filters, "timeout": timeout}
        stream.send({"do": "reset everywhere", **request})
        raise_if_failed(stream.receive()[0])
    except Disconnected as error:
        raise unavailable(name, address, error) from None
    finally:
        stream.close()
