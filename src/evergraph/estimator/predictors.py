"""A trained model as a function from a dict of arrays to a dict of arrays."""

from collections.abc import Callable
from typing import Any

from evergraph.estimator.estimator import Estimator
from evergraph.estimator.signatures import signature_defs
from evergraph.estimator.specs import ModeKeys
from evergraph.graph import Graph
from evergraph.saving.saved_model import loader, signatures
from evergraph.saving.saved_model.constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY, SERVING
from evergraph.session.session import Session
from evergraph.train.global_step import get_or_create_global_step
from evergraph.train.monitored_session import MonitoredSession
from evergraph.train.scaffold import ChiefSessionCreator


class Predictor:
    def __init__(self, session: Any, graph: Graph, feeds: Any, fetches: Any) -> None:
        self.session, self.graph = session, graph
        self.feed_tensors, self.fetch_tensors = feeds, fetches

    def __repr__(self) -> str:
        return f"Predictor with feeds {self.feed_tensors} and fetches {self.fetch_tensors}"

    def __call__(self, input_dict: dict[str, Any]) -> dict[str, Any]:
        if unknown := input_dict.keys() - self.feed_tensors.keys():
            raise ValueError(
                f"Got unexpected keys in input_dict: {unknown}\nexpected: {set(self.feed_tensors)}"
            )
        feeds = {self.feed_tensors[key]: x for key, x in input_dict.items() if x is not None}
        return self.session.run(self.fetch_tensors, feeds)


def _chosen(offered: Any, key: str | None) -> Any:
    if (key := key or DEFAULT_SERVING_SIGNATURE_DEF_KEY) not in offered:
        raise ValueError(f'Got signature_def_key "{key}". Available signatures are {list(offered)}')
    return offered[key]


def _of_signature(session: Any, graph: Graph, signature: Any) -> Predictor:
    feeds, fetches = (
        {key: signatures.get_tensor_from_tensor_info(info, graph) for key, info in side.items()}
        for side in (signature.inputs, signature.outputs)
    )
    return Predictor(session, graph, feeds, fetches)


def from_saved_model(
    export_dir: Any, signature_def_key: str | None = None, signature_def: Any = None,
    input_names: Any = None, output_names: Any = None, tags: str | None = None,
    graph: Graph | None = None, config: Any = None,
) -> Predictor:  # fmt: skip
    if (input_names is None) != (output_names is None):
        raise ValueError("Give both `input_names` and `output_names`, or neither.")
    if sum(each is not None for each in (signature_def_key, signature_def, input_names)) > 1:
        raise ValueError("Give at most one of signature_def_key, signature_def and input_names.")
    with (graph := graph or Graph()).as_default():
        session = Session(config=config)
        meta = loader.load(session, (tags or SERVING).split(","), export_dir)
    if input_names is None:
        signature = signature_def or _chosen(meta.signature_def, signature_def_key)
        return _of_signature(session, graph, signature)
    feeds, fetches = (
        {key: graph.get_tensor_by_name(name) for key, name in side.items()}
        for side in (input_names, output_names)
    )
    return Predictor(session, graph, feeds, fetches)


def from_estimator(
    estimator: Estimator, serving_input_receiver_fn: Callable[[], Any],
    output_key: str | None = None, graph: Graph | None = None, config: Any = None,
) -> Predictor:  # fmt: skip
    with (graph := graph or Graph()).as_default():
        get_or_create_global_step()
        receiver = serving_input_receiver_fn()
        spec = estimator.model_fn(receiver.features, None, ModeKeys.PREDICT, estimator.config)
        signature = _chosen(signature_defs(receiver, spec.export_outputs), output_key)
        creator = ChiefSessionCreator(config=config, checkpoint_dir=estimator.model_dir)
        return _of_signature(MonitoredSession(creator), graph, signature)
