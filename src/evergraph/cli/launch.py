"""`evergraph launch`: a whole cluster on this machine, from one command."""

import argparse
import contextlib
import json
import os
import socket
import sys

from evergraph.base.threads import CORES
from evergraph.cli import run
from evergraph.cli.arguments import parse_up_to_program
from evergraph.cli.tasks import Task, supervise

_HOST = "127.0.0.1"
_FLAGS = {
    "job": ("job_name", "the task's job"),
    "index": ("task_index", "the task's index in its job"),
    "ps_hosts": ("ps_hosts", "the servers' addresses"),
    "worker_hosts": ("worker_hosts", "the workers' addresses"),
}
# Unlike `-m evergraph`, this leaves the working directory off the path while Evergraph loads.
_EVERGRAPH = "import sys; sys.path[0] = {!r}; from evergraph.cli.main import main; sys.exit(main())"


def make_parser() -> argparse.ArgumentParser:
    parser = run.make_parser()
    parser.prog = "evergraph launch"
    parser.usage = "evergraph launch [OPTIONS] (SCRIPT | -m MODULE) [ARGUMENTS]"
    parser.description = (
        "Runs a program once for each task of a local cluster. Each is told its place by flags and "
        "by TF_CONFIG. The servers are stopped when the other tasks have finished."
    )
    _add_cluster_options(parser.add_argument_group("the cluster"))
    return parser


def _add_cluster_options(group: argparse._ActionsContainer) -> None:
    group.add_argument("--ps", type=_count, default=1, metavar="N", help="servers (default: 1)")
    group.add_argument("--workers", type=_count, default=1, metavar="N", help="(default: 1)")
    group.add_argument("--chief", action="store_true", help="add an Estimator's chief task")
    group.add_argument("--evaluator", action="store_true", help="add an Estimator's evaluator")
    for key, (default, meaning) in _FLAGS.items():
        group.add_argument(
            f"--{key.replace('_', '-')}-flag",
            default=default,
            metavar="NAME",
            help=f"the program's flag for {meaning} (default: {default}; '' for none)",
        )
    group.add_argument(
        "--ranks",
        type=_count,
        metavar="N",
        help="in place of all the above: N ranks for Horovod or MultiWorkerMirroredStrategy",
    )
    group.add_argument("--no-flags", action="store_true", help="set only TF_CONFIG")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of tasks")
    return int(text)


def main(arguments: list[str]) -> int:
    parser = make_parser()
    options, program = parse_up_to_program(parser, arguments)
    if not options.workers and not options.chief:
        parser.error("a cluster needs a worker or a chief")
    if not (options.module or options.code or os.path.exists(program[0])):
        parser.error(f"there is no file {program[0]!r}")
    cluster_options = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    _add_cluster_options(cluster_options)
    given, run_options = cluster_options.parse_known_args(
        arguments[: len(arguments) - len(program)]
    )
    start = _EVERGRAPH.format(os.path.dirname(os.path.dirname(os.path.dirname(run.__file__))))
    command = [sys.executable, "-c", start, "run", *run_options, *program]
    if options.ranks is not None:
        if not options.ranks or given != cluster_options.parse_args([f"--ranks={given.ranks}"]):
            parser.error("--ranks takes 1 or more, and none of the cluster's other options")
        return supervise(_ranks(command, options.ranks))

    cluster = on_free_ports(chief=int(options.chief), ps=options.ps, worker=options.workers)
    places = [(job, index) for job, hosts in cluster.items() for index in range(len(hosts))]
    places += [("evaluator", 0)] * options.evaluator
    return supervise([_task(command, options, cluster, job, index) for job, index in places])


def on_free_ports(**sizes: int) -> dict[str, list[str]]:
    with contextlib.ExitStack() as held:  # All at once, so that no port is given twice.

        def address() -> str:
            port = held.enter_context(socket.create_server((_HOST, 0))).getsockname()[1]
            return f"{_HOST}:{port}"

        return {job: [address() for _ in range(size)] for job, size in sizes.items() if size}


def _ranks(command: list[str], size: int) -> list[Task]:
    """Each is told its place as torchrun would tell it."""
    host, _, port = on_free_ports(hub=1)["hub"][0].partition(":")
    shared = {"OMP_NUM_THREADS": str(max(CORES // size, 1))} | dict(os.environ)
    shared |= {"MASTER_ADDR": host, "MASTER_PORT": port, "PYTHONUNBUFFERED": "1"}
    shared |= dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(size))
    return [
        Task(f"rank {rank}", command, shared | dict.fromkeys(["RANK", "LOCAL_RANK"], rank), False)
        for rank in map(str, range(size))
    ]


def _task(
    command: list[str],
    options: argparse.Namespace,
    cluster: dict[str, list[str]],
    job: str,
    index: int,
) -> Task:
    values = {
        "job": job,
        "index": index,
        "ps_hosts": ",".join(cluster.get("ps", ())),
        "worker_hosts": ",".join(cluster.get("worker", ())),
    }
    names = {key: getattr(options, f"{key}_flag").lstrip("-") for key in values}
    flags = [f"--{names[key]}={values[key]}" for key in values if names[key]]
    config = {"cluster": cluster, "task": {"type": job, "index": index}}
    return Task(
        name=f"{job} {index}",
        command=command if options.no_flags else command + flags,
        environment=os.environ | {"TF_CONFIG": json.dumps(config), "PYTHONUNBUFFERED": "1"},
        is_server=job == "ps",
    )
