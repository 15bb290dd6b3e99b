"""GradientTape, as graph-mode programs use it. The graph is already a record of every op."""

from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.gradients.backprop import UnconnectedGradients, gradients
from evergraph.gradients.matrices import batch_jacobian, jacobian
from evergraph.graph import Graph, GraphKeys, Operation, Tensor, get_default_graph


class GradientTape:
    """Differentiates through the ops that are built inside its `with` blocks, and no others."""

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watches_variables = persistent, watch_accessed_variables
        self._graph: Graph = get_default_graph()
        self._watched: list[Any] = []
        self._recorded: set[Operation] = set()
        self._start: int | None = None
        self._is_spent = False

    def __enter__(self) -> "GradientTape":
        if self._start is not None:
            raise ValueError("Tape is already recording.")
        self._graph = get_default_graph()
        self._start = self._graph.version
        return self

    def __exit__(self, *error: object) -> None:
        self._ops()
        self._start = None

    def _ops(self) -> set[Operation]:
        if self._start is not None:
            self._recorded.update(self._graph.all_operations()[self._start :])
        return self._recorded

    def watch(self, tensor: Any) -> None:
        self._watched += nest.flatten(tensor)

    def watched_variables(self) -> tuple[Any, ...]:
        found = [each for each in self._watched if not isinstance(each, Tensor)]
        if self._watches_variables:
            read = {tensor.op for op in self._ops() for tensor in op.inputs}
            trainable = self._graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
            found += [each for each in trainable if {each.op, each._snapshot.op} & read]
        return tuple(dict.fromkeys(found))

    def _spend(self) -> None:
        if self._is_spent:
            raise RuntimeError(
                "GradientTape.gradient can only be called once on non-persistent tapes. Make the "
                "tape with persistent=True."
            )
        self._is_spent = not self._persistent

    def _extent(self, targets: list[Any], sources: list[Any]) -> tuple[list[Tensor], list[bool]]:
        """The tensors that enter the record, and whether the tape follows each source."""
        self._spend()
        recorded, watched = self._ops(), {*self._watched, *self.watched_variables()}
        used = [*targets, *(tensor for op in recorded for tensor in op.inputs)]
        # A variable's `read` was built with the variable, and leads straight to it.
        edge = [t for t in used if t.op not in recorded and not t.op.attrs.get("_alias")]
        return edge, [source in watched or source.op in recorded for source in sources]

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        targets, flat = nest.flatten(target), nest.flatten(sources)
        edge, followed = self._extent(targets, flat)
        found = gradients(
            targets,
            flat,
            None if output_gradients is None else nest.flatten(output_gradients),
            stop_gradients=edge,
        )
        missing = gradients([], flat, unconnected_gradients=unconnected_gradients)
        return nest.pack_sequence_as(sources, list(map(_chosen, followed, found, missing)))

    def jacobian(
        self,
        target: Tensor,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: Any = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        flat = nest.flatten(sources)
        edge, followed = self._extent([target], flat)
        found = jacobian(target, flat, stop_gradients=edge)
        missing = [
            None if zero is None else ops.tensordot(ops.zeros_like(target), zero, 0)
            for zero in gradients([], flat, unconnected_gradients=unconnected_gradients)
        ]
        return nest.pack_sequence_as(sources, list(map(_chosen, followed, found, missing)))

    def batch_jacobian(
        self,
        target: Tensor,
        source: Tensor,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: Any = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor:
        """Zeros for an unconnected source, in either mode, as in TensorFlow."""
        edge, (is_followed,) = self._extent([target], [source])
        return batch_jacobian(target, source, stop_gradients=edge if is_followed else [target])


def _chosen(is_followed: bool, found: Any, missing: Any) -> Any:
    return found if is_followed and found is not None else missing
