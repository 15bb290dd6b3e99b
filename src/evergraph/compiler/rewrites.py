"""Improves a dataflow: drops unused work, and folds maps into the routines beside them.

A rule looks at one map, with its operands in either order, and says if it took the map's place.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from evergraph.ir import views
from evergraph.ir.sizes import all_same, hint, hints, same
from evergraph.ir.tasks import Map, Reduce, Routine, Task, sole_writer
from evergraph.ir.views import Buffer, View

Folds = Mapping[str, Collection[str]]
Rule = Callable[["Editor", Task, View, View], bool]
_RULES: dict[str, list[Rule]] = defaultdict(list)
_COSTLY_TO_STORE = 1 << 15  # Elements.


def needed(tasks: list[Task], roots: Iterable[Task]) -> list[Task]:
    live = set(roots)
    for task in reversed(tasks):
        if task in live:
            live.update(task.predecessors())
    return [task for task in tasks if task in live]


def improve(tasks: list[Task], roots: list[Task], folds: Folds) -> list[Task]:
    """`folds` is the back end's."""
    tasks = needed(tasks, roots)
    editor = Editor(tasks, folds)
    for task in tasks:
        rules = _RULES.get(task.operation) if isinstance(task, Map) else None
        if rules and sole_writer(task.outputs[0]) is task:
            pairs = task.inputs, task.inputs[::-1]
            any(rule(editor, task, *pair) for pair in pairs for rule in rules)
    return needed(editor.result(), map(editor.current, roots))


class Editor:
    def __init__(self, tasks: list[Task], folds: Folds) -> None:
        self.folds = folds
        self._position: dict[Task, float] = {task: index for index, task in enumerate(tasks)}
        self._replaced: dict[Task, Task] = {}
        self.users: dict[Buffer, list[Task]] = defaultdict(list)
        for task in tasks:
            for view in task.reads():
                self.users[view.buffer].append(task)

    def current(self, task: Task) -> Task:
        return self._replaced.get(task, task)

    def result(self) -> list[Task]:
        kept = (task for task in self._position if task not in self._replaced)
        return sorted(kept, key=self._position.__getitem__)

    def source(self, view: View, user: Task, option: str) -> Routine | None:
        """The routine whose first result is `view`, if it takes the option and has no other use."""
        task = sole_writer(view)
        if not isinstance(task, Routine) or option not in self.folds.get(task.operation, ()):
            return None
        is_private = len(self.users[view.buffer]) == 1 and not view.buffer.external
        is_first = task.outputs[0].buffer is view.buffer and view.dtype == np.float32
        return task if is_private and is_first and task.when is user.when else None

    def scaled(self, view: View, factors: View, before: Task) -> View:
        """Adds the work of multiplying a view along its last axis."""
        return self._mapped("multiply", [view, views.broadcast(factors, view.shape)], before)

    def repeat_for(self, user: Task, task: Task) -> None:
        """Gives the user a result of its own in place of the map's."""
        shared, own = task.outputs[0].buffer, self._mapped(task.operation, task.inputs, task).buffer
        user.inputs = [x._replace(buffer=own) if x.buffer is shared else x for x in user.inputs]
        self.users[own] = [each for each in self.users[shared] if each is user]
        self.users[shared] = [each for each in self.users[shared] if each is not user]

    def _mapped(self, operation: str, inputs: list[View], before: Task) -> View:
        result = views.fresh(inputs[0].shape, inputs[0].dtype)
        task = Map(operation, inputs, [result])
        task.origin, task.when, result.buffer.writers = before.origin, before.when, [task]
        self._position[task] = self._position[before] - 0.25
        return result

    def fold(
        self, routine: Routine, task: Task, extra: Iterable[View] = (), **options: Any
    ) -> bool:
        """Makes the routine, with more options, give the task's result."""
        read = (each for each in (*extra, *options.values()) if isinstance(each, View))
        newest = [writer for view in read for writer in view.buffer.writers]
        latest = max(map(self._position.__getitem__, newest), default=-1)
        position = max(latest, self._position[routine])
        waiting = (user for view in routine.outputs[1:] for user in self.users[view.buffer])
        if any(self._position[user] <= position for user in waiting):
            return False
        if latest == position:
            self._position[routine] = (position + self._position[task]) / 2
        result = task.outputs[0]
        routine.outputs[0] = routine.outputs[0]._replace(buffer=result.buffer)
        routine.options |= options
        result.buffer.writers = [routine]
        self._replaced[task] = routine
        return True


def _rewrites(operation: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES[operation].append(rule)
        return rule

    return register


def _is_unfinished(routine: Task) -> bool:
    """Whether a term added to its result would come before everything folded in so far."""
    return not routine.options.keys() & {"bias", "addend", "relu"}


def _per_column(routine: Task, view: View) -> View | None:
    """The view as a vector, if it varies only along the last axis of the routine's result."""
    shape = routine.outputs[0].shape
    strides = views.strides_for(view.shape, view.strides, shape)
    if not strides or not same(strides[-1], 1) or any(strides[:-1]):
        return None
    return view._replace(shape=shape[-1:], strides=(1,))


@_rewrites("maximum")
def fold_relu(editor: Editor, task: Task, x: View, floor: View) -> bool:
    routine = editor.source(x, task, "relu") if floor.number == 0 else None
    if routine is None or routine.operation.endswith("_gradient"):
        return False
    return editor.fold(routine, task, relu=True)


@_rewrites("minimum")
def fold_ceiling(editor: Editor, task: Task, x: View, ceiling: View) -> bool:
    """The top of a relu6."""
    routine = editor.source(x, task, "ceiling") if ceiling.number else None
    if routine is None or "relu" not in routine.options or "ceiling" in routine.options:
        return False
    return ceiling.number > 0 and editor.fold(routine, task, ceiling=float(ceiling.number))


@_rewrites("add")
def fold_bias(editor: Editor, task: Task, x: View, bias: View) -> bool:
    if not (routine := editor.source(x, task, "bias")) or not _is_unfinished(routine):
        return False
    vector = _per_column(routine, bias)
    return vector is not None and editor.fold(routine, task, bias=vector)


@_rewrites("multiply")
def fold_scale(editor: Editor, task: Task, x: View, factors: View) -> bool:
    """A batch norm's scale goes into a convolution's filter, if that is much the smaller."""
    routine = editor.source(x, task, "scale")
    if routine is None or routine.options.keys() & {"exact", "relu"}:
        return False
    vector, w = _per_column(routine, factors), routine.inputs[1]
    if vector is None or 4 * hint(w.size) > hint(x.size):
        return False
    routine.inputs[1] = editor.scaled(w, vector, task)
    if "bias" in routine.options:
        routine.options["bias"] = editor.scaled(routine.options["bias"], vector, task)
    return editor.fold(routine, task, routine.reads())


@_rewrites("add")
def fold_addend(editor: Editor, task: Task, x: View, addend: View) -> bool:
    routine = editor.source(x, task, "addend")
    if not (routine and _is_unfinished(routine) and views.is_whole(addend)):
        return False
    return editor.fold(routine, task, addend=addend.reshaped(*routine.outputs[0].shape))


@_rewrites("add")
def join_products(editor: Editor, task: Task, first: View, second: View) -> bool:
    """A weight's gradients from many time steps become one deep product."""
    if not (routine := editor.source(first, task, "terms")) or not _is_unfinished(routine):
        return False
    if second.number == 0:
        return editor.fold(routine, task)
    other = editor.source(second, task, "terms")
    if other is None or other.options or routine.options:
        return False
    (a, b), (c, d) = routine.inputs[:2], other.inputs[:2]
    if not (len(a.shape) == len(b.shape) == 2 and all_same(a.shape + b.shape, c.shape + d.shape)):
        return False
    if hint(a.shape[1]) > min(hints(routine.outputs[0].shape)):
        return False  # Each product is deep enough as it is.
    editor.fold(routine, task, other.inputs)
    routine.operation, routine.inputs = "matmul_sum", routine.inputs + other.inputs
    return True


def _made_by(view: View, operation: str) -> Task | None:
    task = sole_writer(view)
    return task if isinstance(task, Map) and task.operation == operation else None


def _masking(mask: View) -> tuple[View | None, float | None]:
    """x, if the mask is `(x > 0).to(float)` over all of x; and c, if it also asks for `x < c`."""
    if not (conversion := _made_by(mask, "convert")):
        return None, None
    both = _made_by(conversion.inputs[0], "and")
    above, *below = (_made_by(each, "less") for each in (both or conversion).inputs)
    if not (above and above.inputs[0].number == 0 and views.is_whole(x := above.inputs[1])):
        return None, None
    if not below:
        return x, None
    ceiling = below[0].inputs[1].number if below[0] and below[0].inputs[0] == x else None
    return (x, float(ceiling)) if ceiling else (None, None)


@_rewrites("multiply")
def fold_relu_gradient_after(editor: Editor, task: Task, gradient: View, mask: View) -> bool:
    """A pool's gradient goes on through the relu that made the pool's input."""
    (activation, ceiling), routine = _masking(mask), editor.source(gradient, task, "relu")
    if ceiling or not (activation and routine and routine.operation.endswith("_gradient")):
        return False
    x = routine.inputs[0]
    return (
        x.buffer is activation.buffer
        and views.is_whole(x)
        and editor.fold(routine, task, relu=True)
    )


@_rewrites("multiply")
def fold_relu_gradient_before(editor: Editor, task: Task, gradient: View, mask: View) -> bool:
    """A batch norm's gradient masks its own incoming gradient."""
    (activation, ceiling), result = _masking(mask), task.outputs[0].buffer
    user, *others = editor.users[result] or [task]
    if not activation or others or result.external:
        return False
    if "relu_output" not in editor.folds.get(user.operation, ()) or user.when is not task.when:
        return False
    if "relu_output" in user.options:
        return False
    incoming = user.inputs[1]
    if incoming.buffer is not result or not (views.is_whole(incoming) and views.is_whole(gradient)):
        return False
    user.inputs[1] = incoming._replace(buffer=gradient.buffer)
    user.options["relu_output"] = incoming._replace(buffer=activation.buffer)
    user.options |= {"ceiling": ceiling} if ceiling else {}
    editor.users[activation.buffer].append(user)
    return True


@_rewrites("subtract")
def centre_for_each_use(editor: Editor, task: Task, x: View, mean: View) -> bool:
    """`x` is kept until its mean is known, so subtracting again costs less than storing."""
    result = task.outputs[0].buffer
    users = list(dict.fromkeys(editor.users[result]))
    if all(mean.strides) or hint(x.size) < _COSTLY_TO_STORE or result.external or task.after:
        return False
    is_kept = any(isinstance(user, Reduce) for user in editor.users[x.buffer])
    reads = (view for user in users for view in user.inputs if view.buffer is result)
    in_loops = not any(isinstance(user, Routine) for user in users)
    if not (is_kept and in_loops and all(sole_writer(view) is task for view in reads)):
        return False
    for user in users[1:]:
        editor.repeat_for(user, task)
    return True
