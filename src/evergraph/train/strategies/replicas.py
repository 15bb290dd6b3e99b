"""Builds a function once for each device. The replicas share one copy of each variable.

The caller builds replica 0, and a thread each other, so that all can stop at a `merge_call`.
Only one runs at a time, in order, so the graph is the same every time.
"""

import contextlib
import enum
import functools
import queue
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.cluster.collectives import mapped
from evergraph.graph import GraphKeys, IndexedSlices, convert_to_tensor, get_default_graph
from evergraph.variables import VariableAggregation, get_variable_scope, options
from evergraph.variables.scopes import pure_variable_scope
from evergraph.variables.state import variable_store


class ReduceOp(enum.Enum):
    SUM = "SUM"
    MEAN = "MEAN"


class PerReplica:
    def __init__(self, values: Any) -> None:
        self.values = tuple(values)

    def __repr__(self) -> str:
        return f"PerReplica{self.values}"


def regrouped(results: list[Any]) -> Any:
    """The replicas' structures as one, with a PerReplica wherever they differ."""

    def leaf(*each: Any) -> Any:
        return each[0] if all(x is each[0] for x in each) else PerReplica(each)

    return nest.map_structure(leaf, *results) if len(results) > 1 else results[0]


def selected(index: int, structure: Any) -> Any:
    return nest.map_structure(lambda x: x.values[index] if type(x) is PerReplica else x, structure)


class _Abandoned(BaseException):
    """Ends a replica's thread after another replica has failed."""


class ReplicaContext:
    """What a function sees of its replica. While it is built, this is `graph.state.replica`."""

    def __init__(self, team: "Team", index: int) -> None:
        self._team, self._index, self.strategy = team, index, team.strategy
        self.num_replicas_in_sync = team.strategy.num_replicas_in_sync
        self.devices = (team.devices[index],)
        self._resumed: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._stopped: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._answer: Any = None

    @staticmethod
    def alone(strategy: Any) -> "ReplicaContext":
        return Team(strategy)._replicas[0]

    @property
    def replica_id_in_sync_group(self) -> Any:
        return ops.constant(self.strategy.rank * len(self._team.devices) + self._index)

    def merge_call(self, merge_fn: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Calls replica 0's `merge_fn(strategy, ...)` once, on all the replicas' arguments."""
        state = self._team.graph.state
        if state.block is not self._team.outer.get("block") and len(self._team.devices) > 1:
            raise RuntimeError(
                "Replicas cannot meet inside a cond or a while_loop, as an optimizer or a "
                "merge_call needs them to. Move that call out of the branch or loop."
            )
        call = (tuple(args), kwargs or {}), state.control_inputs
        if self._index == 0:
            return self._team.merge(merge_fn, call)
        self._stopped.put(("merge", call))
        return self._wait()

    def _wait(self) -> Any:
        if (answer := self._resumed.get()) is _Abandoned:
            raise _Abandoned
        return answer

    def all_reduce(self, reduce_op: Any, value: Any) -> Any:
        def reduced(strategy: Any, parts: Any) -> Any:
            return strategy.extended.batch_reduce_to(reduce_op, [(x, None) for x in parts])

        totals = self.merge_call(reduced, [nest.flatten(value)])
        totals = [mapped(ops.identity, each) for each in totals]
        return nest.pack_sequence_as(value, totals) if nest.is_sequence(value) else totals[0]

    def scaled_loss(self, loss: Any) -> Any:
        """For optimizers, whose gradients are then added up."""
        factor = self._team.loss_factor()
        return loss if factor == 1 else loss * factor

    def apply_once(self, apply: Callable[..., Any], pairs: Any, *rest: Any) -> Any:
        """For optimizers: one update, from the sum of every replica's gradients."""
        variables = [variable for _, variable in pairs]

        def merged(strategy: Any, grads: Any) -> Any:
            totals = strategy.extended.batch_reduce_to(ReduceOp.SUM, zip(grads, variables))
            return apply(list(zip(totals, variables)), *rest)

        return self.merge_call(merged, [[grad for grad, _ in pairs]])

    def share_of(self, ref: Any, delta: Any) -> Any:
        """The part of an `assign_add` that this replica makes, as the variable's aggregation says.

        With none, moving averages and other floats take the mean, and counters count once.
        """
        variable = variable_store(self._team.graph).by_op.get(getattr(ref, "op", None))  # type: ignore[arg-type]
        count = len(self._team.devices)
        if variable is None or count == 1 or variable.aggregation is VariableAggregation.SUM:
            return delta
        delta = convert_to_tensor(delta, variable.dtype.base_dtype)
        only_first = variable.aggregation is VariableAggregation.ONLY_FIRST_REPLICA
        if variable.dtype.is_floating and not only_first:
            return delta / count
        return ops.zeros_like(delta) if self._index else delta

    def aggregated(self, variable: Any, value: Any) -> Any:
        """What `variable.assign(value)` assigns."""
        value = convert_to_tensor(value, variable.dtype.base_dtype)
        if variable.aggregation is VariableAggregation.ONLY_FIRST_REPLICA:
            return self.merge_call(lambda strategy, each: selected(0, each), [value])
        return self.all_reduce(variable.aggregation.name, value)


class Team:
    """One call of a function on all of a worker's devices."""

    def __init__(self, strategy: Any, loss_factor: Callable[[], float] = lambda: 1) -> None:
        self.strategy, self.devices, self.loss_factor = strategy, strategy.devices, loss_factor
        self.graph = get_default_graph()
        self.outer = dict(vars(self.graph.state))
        self._creators, self._scope = options.CREATORS.outermost_first, get_variable_scope()
        self._taken = set(variable_store().scopes.taken)
        self._made: dict[str, list[Any]] = defaultdict(list)
        self._replicas = [ReplicaContext(self, index) for index in range(len(self.devices))]

    def run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
        """Each replica's result."""
        first, *others = self._replicas

        def call(replica: ReplicaContext) -> Any:
            own_args, own_kwargs = selected(replica._index, (args, kwargs))
            with self._inside(replica):
                return function(*own_args, **own_kwargs)

        for each in others:
            threading.Thread(target=self._build_other, args=(each, call), daemon=True).start()
        try:
            return [call(first), *self._advance_others("done")]
        finally:
            for each in others:
                each._resumed.put(_Abandoned)

    def _build_other(self, replica: ReplicaContext, call: Callable[..., Any]) -> None:
        try:
            replica._wait()
            vars(self.graph.state).update(self.outer)
            options.CREATORS.outermost_first = self._creators
            variable_store(self.graph).scopes.taken = set(self._taken)
            with (
                self.graph.as_default(),
                pure_variable_scope(self._scope, reuse=True),
                self.graph.name_scope(f"replica_{replica._index}"),
            ):
                replica._stopped.put(("done", call(replica)))
        except BaseException as error:
            replica._stopped.put(("failed", error))

    @contextlib.contextmanager
    def _inside(self, replica: ReplicaContext) -> Iterator[None]:
        creator = functools.partial(self._variable, replica._index, defaultdict(int))
        with (
            self.graph.state.changed(replica=replica),
            self.graph.device(replica.devices[0]),
            options.variable_creator_scope(creator),
        ):
            yield

    def _variable(self, index: int, counts: dict[str, int], create: Any, **kwargs: Any) -> Any:
        """The nth variable of a name in a later replica is the nth of that name in replica 0."""
        name = f"{self.graph.get_name_scope()}/{kwargs['name'] or 'Variable'}".lstrip("/")
        key = re.sub(r"_\d+(?=/|$)", "", name).replace("replica/", "")
        if index == 0:
            with self.graph.state.changed(replica=None):
                self._made[key].append(create(**kwargs))
            return self._made[key][-1]
        counts[key] += 1
        if counts[key] > len(self._made[key]):
            raise RuntimeError(f"Replica {index} makes a variable that replica 0 did not: {name}")
        return self._made[key][counts[key] - 1]

    def _advance_others(self, expected: str) -> list[Any]:
        found, summaries = [], self.graph.get_collection_ref(GraphKeys.SUMMARIES)
        kept = len(summaries)
        for replica in self._replicas[1:]:
            replica._resumed.put(replica._answer)
            kind, value = replica._stopped.get()
            if kind == "failed":
                raise value
            if kind != expected:
                raise RuntimeError(
                    "Some replicas made a different number of merge_call() calls, which include "
                    "an optimizer's updates."
                )
            found.append(value)
        del summaries[kept:]  # As in TensorFlow, replica 0 speaks for all.
        return found

    def merge(self, merge_fn: Any, first: Any) -> Any:
        arguments, controls = zip(first, *self._advance_others("merge"))
        args, kwargs = regrouped(list(arguments))
        creators, options.CREATORS.outermost_first = (
            options.CREATORS.outermost_first,
            self._creators,
        )
        try:
            with self.graph.state.changed(replica=None, control_inputs=sum(controls, ())):
                result = merge_fn(self.strategy, *args, **kwargs)
        finally:
            options.CREATORS.outermost_first = creators
        for replica in self._replicas:
            replica._answer = selected(replica._index, result)
        return self._replicas[0]._answer


def local_sum(parts: Any) -> Any:
    """Of tensors, or of IndexedSlices, which stay sparse."""
    if len(present := [each for each in parts if each is not None]) < 2:
        return present[0] if present else None
    if all(hasattr(each, "indices") for each in present):
        rows, indices = (
            ops.concat([getattr(x, f) for x in present], 0) for f in ("values", "indices")
        )
        return IndexedSlices(rows, indices, present[0].dense_shape)
    return ops.add_n(list(map(convert_to_tensor, present)))
