"""Gathers maps and reductions over the same number of elements into shared loops.

First, going backward, a map joins the one group that uses it. Then, going forward, a group joins an
earlier loop that made or read its inputs, if nothing that it needs comes after that loop.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from evergraph.compiler.backend import Backend
from evergraph.ir import views
from evergraph.ir.nesting import cuts_of, loop_shape
from evergraph.ir.sizes import same
from evergraph.ir.tasks import Loop, Map, Reduce, Routine, Statement, Task, sole_writer
from evergraph.ir.views import Buffer, View


def fuse(tasks: Sequence[Task], backend: Backend) -> list[Statement]:
    return list(_Fusion(tasks, backend).statements())


class _Group:
    """One routine, or the tasks of one loop."""

    def __init__(self, task: Task) -> None:
        self.tasks = [task]
        self.is_loop = not isinstance(task, Routine) and task.outputs[0].size > 0
        self.size = task.outputs[0].size if self.is_loop else 0
        self.cuts = cuts_of(task) if self.is_loop else frozenset()
        self.position = -1

    def take(self, other: "_Group") -> None:
        self.tasks += other.tasks
        self.cuts |= other.cuts


def _in_register(view: View) -> bool:
    """Whether a loop that makes this value can hand it on without storing it."""
    return isinstance(sole_writer(view), Map)


class _Fusion:
    def __init__(self, tasks: Sequence[Task], backend: Backend) -> None:
        self._backend = backend
        self._order = {task: index for index, task in enumerate(tasks)}
        self._users: dict[Buffer, list[tuple[Task, View]]] = defaultdict(list)
        for task in tasks:
            for view in task.reads():
                self._users[view.buffer].append((task, view))
        self._group_of: dict[Task, _Group] = {}
        self._groups: list[_Group] = []
        self._last_reader: dict[Buffer, _Group] = {}
        for tree in self._trees(tasks):
            self._place(tree)

    def _can_join(self, first: _Group, second: _Group) -> bool:
        if not (first.is_loop and second.is_loop and same(first.size, second.size)):
            return False
        if first.tasks[0].when is not second.tasks[0].when:
            return False
        count = len(first.tasks) + len(second.tasks)
        if first.cuts == second.cuts:
            return self._backend.can_fuse(count, None)
        shape = loop_shape(first.cuts | second.cuts)
        return shape is not None and self._backend.can_fuse(count, shape)

    def _trees(self, tasks: Sequence[Task]) -> list[_Group]:
        trees = []
        for task in reversed(tasks):
            group = _Group(task)
            is_value = isinstance(task, Map) and not task.overwrites
            uses = self._users[task.outputs[0].buffer] if is_value else []
            hosts = {self._group_of[user] for user, _ in uses}
            host = hosts.pop() if len(hosts) == 1 else None
            if (
                host
                and all(_in_register(view) for _, view in uses)
                and not host.tasks[0].overwrites
                and self._can_join(host, group)
            ):
                host.take(group)
                group = host
            else:
                trees.append(group)
            self._group_of[task] = group
        return trees[::-1]

    def _bounds(self, tree: _Group) -> Iterator[tuple[_Group, bool]]:
        """The groups that must not come after it, and whether it may share a loop with each."""
        for task in tree.tasks:
            for earlier in task.after:
                if earlier in self._group_of:
                    yield self._group_of[earlier], False
            for view in task.reads():
                for writer in view.buffer.writers:
                    if writer in self._group_of:
                        yield self._group_of[writer], _in_register(view)
            if task.overwrites:
                for user, view in self._users[task.outputs[0].buffer]:
                    shares = view is not user.when and views.same_elements(view, task.outputs[0])
                    yield self._group_of[user], shares

    def _place(self, tree: _Group) -> None:
        bounds = [(group, shares) for group, shares in self._bounds(tree) if group is not tree]
        earliest = max((group.position + (not shares) for group, shares in bounds), default=0)
        inputs = (view for task in tree.tasks for view in task.inputs)
        loaded = [view.buffer for view in inputs if all(view.strides) or same(tree.size, 1)]
        candidates = [*(group for group, _ in bounds), *map(self._last_reader.get, loaded)]
        host = next(
            (g for g in candidates if g and g.position >= earliest and self._can_join(g, tree)),
            None,
        )
        if host is None:
            host, tree.position = tree, len(self._groups)
            self._groups.append(tree)
        else:
            host.take(tree)
            self._group_of.update(dict.fromkeys(tree.tasks, host))
        if host.is_loop:
            self._last_reader.update(dict.fromkeys(loaded, host))

    def statements(self) -> Iterator[Statement]:
        for group in self._groups:
            first = group.tasks[0]
            if group.is_loop and (shape := loop_shape(group.cuts)):
                tasks = sorted(group.tasks, key=self._order.__getitem__)
                yield Loop(tasks, frozenset(t for t in tasks if self._is_stored(t, group)), shape)
            elif isinstance(first, Routine) and (
                not first.outputs or any(view.size for view in first.outputs)
            ):
                yield first

    def _is_stored(self, task: Task, group: _Group) -> bool:
        buffer = task.outputs[0].buffer
        if isinstance(task, Reduce) or buffer.external:
            return True
        return any(self._group_of[user] is not group for user, _ in self._users[buffer])
