"""Server: one task of a cluster."""

import threading
from typing import Any

from evergraph.base import errors
from evergraph.base.messages import notice
from evergraph.cluster import addresses
from evergraph.cluster.settings import PREFIX, Settings
from evergraph.cluster.spec import ClusterSpec
from evergraph.formats import protos

# The others name TensorFlow's faster ways to move tensors, which gloo stands in for.
_PROTOCOLS = ("grpc", "grpc+verbs", "grpc+gdr", "grpc+mpi", "grpc++")


def _definition(given: Any, job: Any, index: Any, protocol: Any, config: Any) -> Any:
    definition = protos.ServerDef()
    if isinstance(given, protos.ServerDef):
        definition.CopyFrom(given)
    else:
        try:
            cluster = ClusterSpec(given)
        except TypeError as error:
            raise TypeError(
                "Could not convert `server_or_cluster_def` to a `tf.train.ServerDef` or "
                f"`tf.train.ClusterSpec`. {error}"
            ) from None
        job = _only(cluster.jobs, "job_name") if job is None else job
        index = _only(cluster.task_indices(job), "task_index") if index is None else index
        definition.cluster.CopyFrom(cluster.as_cluster_def())
    for field, value in (("job_name", job), ("task_index", index), ("protocol", protocol)):
        if value is not None:
            setattr(definition, field, value)
    definition.protocol = definition.protocol or "grpc"
    if config is not None:
        definition.default_session_config.MergeFrom(config)
    return definition


def _only(choices: list[Any], argument: str) -> Any:
    if len(choices) != 1:
        raise ValueError(f"Must specify an explicit `{argument}`: the cluster has {choices}.")
    return choices[0]


def _own_name(definition: Any) -> str:
    cluster, job, index = (
        ClusterSpec(definition.cluster),
        definition.job_name,
        definition.task_index,
    )
    if definition.protocol not in _PROTOCOLS:
        raise errors.NotFoundError.of(
            f'No server factory registered for the protocol "{definition.protocol}". Use "grpc".'
        )
    if job not in cluster.jobs:
        raise errors.InternalError.of(
            f'Job "{job}" was not defined in cluster, which has {cluster.jobs}.'
        )
    if index not in cluster.task_indices(job):
        raise errors.InvalidArgumentError.of(
            f'Task {index} was not defined in job "{job}", which has {cluster.task_indices(job)}.'
        )
    return addresses.task_name(job, index)


def _warn_if_unreachable(host: str, cluster: dict[str, str]) -> None:
    """Some systems give the machine's own name a loopback address."""
    hosts = {addresses.split(address)[0] for address in cluster.values()}
    number = addresses.numeric(host)
    if len(hosts) > 1 and addresses.is_loopback(number) and not addresses.is_loopback(host):
        notice(
            f"{host} means {number} on this machine, which other machines cannot reach; set "
            f"{PREFIX}LISTEN to the address that they know it by"
        )


class Server:
    """Serves until the process ends, whether or not the object is kept."""

    def __init__(
        self,
        server_or_cluster_def: Any,
        job_name: str | None = None,
        task_index: int | None = None,
        protocol: str | None = None,
        config: Any = None,
        start: bool = True,
    ) -> None:
        from evergraph.cluster import service, task, transport

        self._definition = _definition(
            server_or_cluster_def, job_name, task_index, protocol, config
        )
        name = _own_name(self._definition)
        cluster = addresses.addresses_by_task(ClusterSpec(self._definition.cluster))
        cluster = {each: addresses.joined(*addresses.split(at)) for each, at in cluster.items()}
        host, port = addresses.split(cluster[name])
        settings = Settings.from_environment()
        self._task = task.Task(name, cluster, self._definition.default_session_config, settings)
        converse = service.Service(self._task).converse
        try:
            own = addresses.joined(addresses.numeric(self._task.host), port)
            self._grpc, port = transport.listen(own, settings, converse)
        except (OSError, RuntimeError):
            raise errors.UnknownError.of(
                f"Could not start gRPC server for {name} on port {port} of {self._task.host}. "
                "Either another process has the port, or the address is not one of this machine's"
                f"{', or the TLS files are not valid' if settings.tls else ''}. Behind NAT or a "
                f"container's port map, set {PREFIX}LISTEN to the address to listen on."
            ) from None
        cluster[name] = addresses.joined(host, port)
        self._target = (
            f"grpc://{addresses.joined('localhost' if host == '127.0.0.1' else host, port)}"
        )
        self._started = False
        _warn_if_unreachable(self._task.host, cluster)
        if start:
            self.start()

    @property
    def server_def(self) -> Any:
        return self._definition

    @property
    def target(self) -> str:
        return self._target

    def start(self) -> None:
        from evergraph.cluster.task import IN_THIS_PROCESS

        if not self._started:
            self._started = True
            self._grpc.start()
            IN_THIS_PROCESS.append(self._task)

    def join(self) -> None:
        """Blocks until the process is ended, by Ctrl-C for one."""
        while self._started:
            threading.Event().wait(1)

    @staticmethod
    def create_local_server(config: Any = None, start: bool = True) -> "Server":
        return Server({"local": ["localhost:0"]}, protocol="grpc", config=config, start=start)
