"""Running tensors in a session of their own, with variables, tables and queues made ready."""

from collections.abc import Iterable
from typing import Any

from evergraph import variables
from evergraph.base import nest
from evergraph.data.coordinator import Coordinator
from evergraph.data.queue_runner import start_queue_runners
from evergraph.graph import graph_of
from evergraph.saving.saver import Saver
from evergraph.session.session import Session
from evergraph.train.scaffold import Scaffold


def run_feeds(
    output_dict: Any, feed_dicts: Iterable[Any], restore_checkpoint_path: str | None = None
) -> list[Any]:
    if not output_dict or not feed_dicts:
        raise ValueError("Both output_dict and feed_dicts must hold something.")
    with graph_of(nest.flatten(output_dict)).as_default(), Session() as session:
        if restore_checkpoint_path and variables.global_variables():
            Saver().restore(session, restore_checkpoint_path)
        else:
            session.run(variables.global_variables_initializer())
        session.run(Scaffold.default_local_init_op())
        coordinator = Coordinator()
        threads = start_queue_runners(session, coordinator)
        try:
            return [session.run(output_dict, each) for each in feed_dicts]
        finally:
            coordinator.request_stop()
            coordinator.join(threads)


def run_n(
    output_dict: Any, feed_dict: Any = None, restore_checkpoint_path: str | None = None, n: int = 1
) -> list[Any]:
    return run_feeds(output_dict, (feed_dict for _ in range(n)), restore_checkpoint_path)


def infer(restore_checkpoint_path: str | None, output_dict: Any, feed_dict: Any = None) -> Any:
    return run_n(output_dict, feed_dict, restore_checkpoint_path)[0]
