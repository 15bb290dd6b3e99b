"""Gathers maps and reductions over the same number of elements into shared loops.

First, going backward, a map joins the one group that uses it. Then, going forward, a group joins an
earlier loop that made or read its inputs, if nothing that it needs comes after that loop.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from evergraph.runtime.compiler import views
from evergraph.runtime.compiler.dataflow import (
    Map,
    Reduce,
    Routine,
    Task,
    reads,
    sole_writer,
    storage_of,
)
from evergraph.runtime.compiler.loops import cuts_of, loop_calls, loop_shape
from evergraph.runtime.native.calls import Buffer, Call, View
from evergraph.runtime.native.jit import LANES

# Past these a loop runs out of registers and prefetchers, and takes long to compile.
_MOST_TASKS = 48
_MOST_AXES = 5


class Group:
    """One routine, or the tasks of one loop."""

    def __init__(self, task: Task) -> None:
        self.tasks = [task]
        self.is_loop = not isinstance(task, Routine) and task.outputs[0].size > 0
        self.size = task.outputs[0].size if self.is_loop else 0
        self.cuts = cuts_of(task) if self.is_loop else frozenset()
        self.position = -1

    def can_take(self, other: "Group") -> bool:
        if not (self.is_loop and other.is_loop) or self.size != other.size:
            return False
        if len(self.tasks) + len(other.tasks) > _MOST_TASKS:
            return False
        if self.cuts == other.cuts:
            return True
        shape = loop_shape(self.cuts | other.cuts)
        # Rows that are shorter than a vector would slow the work that had no need of them.
        return (
            shape is not None
            and len(shape) <= _MOST_AXES
            and (shape[-1] >= LANES or self.size <= 64 * LANES)
        )

    def take(self, other: "Group") -> None:
        self.tasks += other.tasks
        self.cuts |= other.cuts


def _in_register(view: View) -> bool:
    """Whether a loop that makes this value can hand it on without storing it."""
    return isinstance(sole_writer(view), Map)


def _overwrites(task: Task) -> bool:
    """Whether it changes a variable in place."""
    return bool(task.outputs) and not storage_of(task.outputs[0]).writers


class Fusion:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._order = {task: index for index, task in enumerate(tasks)}
        self._users: dict[Buffer, list[tuple[Task, View]]] = defaultdict(list)
        for task in tasks:
            for view in reads(task):
                self._users[view.buffer].append((task, view))
        self._group_of: dict[Task, Group] = {}
        self.groups: list[Group] = []
        self._last_reader: dict[Buffer, Group] = {}
        for tree in self._trees(tasks):
            self._place(tree)

    def _trees(self, tasks: Sequence[Task]) -> list[Group]:
        trees = []
        for task in reversed(tasks):
            group = Group(task)
            uses = (
                self._users[task.outputs[0].buffer]
                if isinstance(task, Map) and not _overwrites(task)
                else []
            )
            hosts = {self._group_of[user] for user, _ in uses}
            host = hosts.pop() if len(hosts) == 1 else None
            if (
                host
                and all(_in_register(view) for _, view in uses)
                and not _overwrites(host.tasks[0])
                and host.can_take(group)
            ):
                host.take(group)
                group = host
            else:
                trees.append(group)
            self._group_of[task] = group
        return trees[::-1]

    def _bounds(self, tree: Group) -> Iterator[tuple[Group, bool]]:
        """The groups that must not come after it, and whether it may share a loop with each."""
        for task in tree.tasks:
            for earlier in task.after:
                if earlier in self._group_of:
                    yield self._group_of[earlier], False
            for view in reads(task):
                for writer in storage_of(view).writers:
                    if writer in self._group_of:
                        yield self._group_of[writer], _in_register(view)
            if _overwrites(task):
                for user, view in self._users[task.outputs[0].buffer]:
                    yield self._group_of[user], views.same_elements(view, task.outputs[0])

    def _place(self, tree: Group) -> None:
        bounds = [(group, shares) for group, shares in self._bounds(tree) if group is not tree]
        earliest = max((group.position + (not shares) for group, shares in bounds), default=0)
        loaded = [
            v.buffer for task in tree.tasks for v in task.inputs if all(v.strides) or tree.size == 1
        ]
        candidates = [group for group, _ in bounds] + [
            self._last_reader.get(buffer) for buffer in loaded
        ]
        host = next(
            (g for g in candidates if g and g.position >= earliest and g.can_take(tree)), None
        )
        if host is None:
            host, tree.position = tree, len(self.groups)
            self.groups.append(tree)
        else:
            host.take(tree)
            self._group_of.update(dict.fromkeys(tree.tasks, host))
        if host.is_loop:
            self._last_reader.update(dict.fromkeys(loaded, host))

    def calls(self, group: Group) -> list[Call]:
        first = group.tasks[0]
        if isinstance(first, Routine):
            return first.calls()
        tasks = sorted(group.tasks, key=self._order.__getitem__)
        return loop_calls(
            tasks, {task for task in tasks if self._is_stored(task, group)}, group.cuts
        )

    def _is_stored(self, task: Task, group: Group) -> bool:
        storage = storage_of(task.outputs[0])
        if isinstance(task, Reduce) or storage.external:
            return True
        return any(self._group_of[user] is not group for user, _ in self._users[storage])
