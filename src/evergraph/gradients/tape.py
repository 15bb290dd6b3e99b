"""GradientTape, as graph-mode programs use it. The graph is already a record of every op."""

from typing import Any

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
            found += [each for each in trainable if {each.op, each.value().op} & read]
        return tuple(dict.fromkeys(found))

    def _spend(self) -> None:
        if self._is_spent:
            raise RuntimeError(
                "GradientTape.gradient can only be called once on non-persistent tapes. Make the "
                "tape with persistent=True."
            )
        self._is_spent = not self._persistent

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        self._spend()
        recorded, watched = self._ops(), {*self._watched, *self.watched_variables()}
        targets, flat = nest.flatten(target), nest.flatten(sources)
        used = [*targets, *(tensor for op in recorded for tensor in op.inputs)]
        # A variable's `read` was built with the variable, and leads straight to it.
        edge = [t for t in used if t.op not in recorded and not t.op.attrs.get("_alias")]
        found = gradients(
            targets,
            flat,
            None if output_gradients is None else nest.flatten(output_gradients),
            stop_gradients=edge,
        )
        reached = [
            grad if source in watched or source.op in recorded else None
            for source, grad in zip(flat, found, strict=True)
        ]
        missing = gradients([], flat, unconnected_gradients=unconnected_gradients)
        filled = [other if grad is None else grad for grad, other in zip(reached, missing)]
        return nest.pack_sequence_as(sources, filled)

    def jacobian(self, target: Tensor, sources: Any) -> Any:
        self._spend()
        return nest.map_structure(lambda source: jacobian(target, source), sources)

    def batch_jacobian(self, target: Tensor, source: Tensor) -> Tensor:
        self._spend()
        return batch_jacobian(target, source)
