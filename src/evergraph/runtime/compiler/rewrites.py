"""Improves a dataflow: drops unused work, and folds neighbours into library routines."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from evergraph.runtime.compiler import views
from evergraph.runtime.compiler.dataflow import Map, Routine, Task, reads, sole_writer, storage_of
from evergraph.runtime.native import convolutions, normalization, pooling, products, response_norm
from evergraph.runtime.native.calls import Buffer, Call, View

_TAKE_BIAS = (products.matmul, convolutions.conv2d)
_TAKE_RELU = (*_TAKE_BIAS, normalization.batch_norm)
_UNDO_RELU = (pooling.max_pool_gradient, response_norm.lrn_gradient)
_USES_WORTH_PACKING = 3


def needed(tasks: list[Task], roots: Iterable[Task]) -> list[Task]:
    live = set(roots)
    for task in reversed(tasks):
        if task in live:
            live.update(task.predecessors())
    return [task for task in tasks if task in live]


def improve(tasks: list[Task], roots: list[Task]) -> list[Task]:
    tasks = needed(tasks, roots)
    rewriter = _Rewriter(tasks)
    for task in tasks:
        if isinstance(task, Map):
            rewriter.absorb(task)
    return _pack_shared_operands(needed(rewriter.result(), map(rewriter.current, roots)))


def _is_zero(view: View) -> bool:
    contents = storage_of(view).contents
    return contents is not None and contents.size == 1 and contents.item() == 0


def _made_by(view: View, operation: str) -> Task | None:
    task = sole_writer(view)
    return task if isinstance(task, Map) and task.operation == operation else None


def _relu_input(task: Task | None) -> View | None:
    return (
        task.inputs[0]
        if task and task.operation == "maximum" and _is_zero(task.inputs[1])
        else None
    )


def _positive_part(mask: View) -> View | None:
    """x, if the mask is `(x > 0).to(float)`."""
    conversion = _made_by(mask, "convert")
    comparison = conversion and _made_by(conversion.inputs[0], "less")
    return comparison.inputs[1] if comparison and _is_zero(comparison.inputs[0]) else None


def _product_sum(*operands: View) -> list[Call]:
    return products.matmul_sum(list(zip(operands[:-1:2], operands[1::2])), operands[-1])


class _Rewriter:
    def __init__(self, tasks: list[Task]) -> None:
        self._position = {task: index for index, task in enumerate(tasks)}
        self._replaced: dict[Task, Task] = {}
        self._users: dict[Buffer, list[Task]] = defaultdict(list)
        for task in tasks:
            for view in reads(task):
                self._users[view.buffer].append(task)

    def current(self, task: Task) -> Task:
        return self._replaced.get(task, task)

    def result(self) -> list[Task]:
        return sorted(
            (task for task in self._position if task not in self._replaced),
            key=self._position.__getitem__,
        )

    def _private(self, view: View, *operations: Callable[..., Any]) -> Routine | None:
        """The routine whose first result is `view`, if only one task reads that."""
        task = sole_writer(view)
        if (
            not isinstance(task, Routine)
            or task.operation not in operations
            or task.outputs[0].buffer is not view.buffer
        ):
            return None
        return (
            task if len(self._users[view.buffer]) == 1 and not storage_of(view).external else None
        )

    def _fold(
        self, routine: Routine, task: Task, extra: Iterable[View] = (), **options: Any
    ) -> bool:
        """Makes the routine, with more options, give the task's result."""
        newest = [
            w
            for view in (*extra, *options.values())
            if isinstance(view, View)
            for w in storage_of(view).writers
        ]
        position = max(self._position[each] for each in (routine, *newest))
        waiting = (user for view in routine.outputs[1:] for user in self._users[view.buffer])
        if any(self._position[user] <= position for user in waiting):
            return False
        if position > self._position[routine]:
            self._position[routine] = position + 0.5 * (self._position[task] - position)  # type: ignore[assignment]
        result = task.outputs[0]
        routine.outputs = [routine.outputs[0]._replace(buffer=result.buffer), *routine.outputs[1:]]
        routine.options = routine.options | options
        storage_of(result).writers = [routine]
        self._replaced[task] = routine
        return True

    def absorb(self, task: Map) -> None:
        if sole_writer(task.outputs[0]) is not task:
            return
        if (source := _relu_input(task)) and (routine := self._private(source, *_TAKE_RELU)):
            self._fold(routine, task, relu=True)
        elif task.operation in ("add", "multiply"):
            absorb = self._absorb_sum if task.operation == "add" else self._absorb_mask
            any(absorb(task, *pair) for pair in (task.inputs, task.inputs[::-1]))

    def _absorb_sum(self, task: Task, first: View, second: View) -> bool:
        routine = self._private(first, *_TAKE_RELU, _product_sum)
        if routine is None or routine.options.keys() & {"bias", "relu", "addend"}:
            return False
        shape = routine.outputs[0].shape
        if routine.operation is normalization.batch_norm:
            return views.is_whole(second) and self._fold(
                routine,
                task,
                addend=second._replace(shape=shape, strides=routine.outputs[0].strides),
            )
        strides = views.strides_for(second.shape, second.strides, shape)
        if (
            routine.operation in _TAKE_BIAS
            and strides
            and strides[-1] == 1
            and not any(strides[:-1])
        ):
            return self._fold(routine, task, bias=second._replace(shape=shape[-1:], strides=(1,)))
        return self._join_products(task, routine, second)

    def _join_products(self, task: Task, routine: Routine, second: View) -> bool:
        """A weight's gradients from many time steps become one deep product."""
        if _is_zero(second) and routine.operation in (products.matmul, _product_sum):
            return self._fold(routine, task)
        other = self._private(second, products.matmul, _product_sum)
        if other is None or other.options or routine.options:
            return False
        shapes = [view.shape for view in routine.inputs[:2]]
        if (
            len(shapes[0]) != 2
            or len(shapes[1]) != 2
            or shapes != [view.shape for view in other.inputs[:2]]
        ):
            return False
        if shapes[0][1] > min(routine.outputs[0].shape):
            return False  # Each product is deep enough as it is.
        self._fold(routine, task, other.inputs)
        routine.operation, routine.inputs = _product_sum, routine.inputs + other.inputs
        return True

    def _absorb_mask(self, task: Task, gradient: View, mask: View) -> bool:
        """The gradient of a relu, taken by the routine on either side of it."""
        activation = _positive_part(mask)
        if activation is None or not views.is_whole(activation):
            return False
        routine = self._private(gradient, *_UNDO_RELU)
        if (
            routine
            and routine.inputs[0].buffer is activation.buffer
            and views.is_whole(routine.inputs[0])
        ):
            return self._fold(routine, task, relu=True)
        result = task.outputs[0]
        user, *others = self._users[result.buffer] or [task]
        if (
            others
            or user.operation is not normalization.batch_norm_gradient
            or storage_of(result).external
        ):
            return False
        incoming = user.inputs[1]
        if incoming.buffer is not result.buffer or not (
            views.is_whole(incoming) and views.is_whole(gradient)
        ):
            return False
        user.inputs[1] = incoming._replace(buffer=gradient.buffer)
        user.options = user.options | {"relu_output": incoming._replace(buffer=activation.buffer)}  # type: ignore[attr-defined]
        self._users[activation.buffer].append(user)
        return True


def _pack_shared_operands(tasks: list[Task]) -> list[Task]:
    """Products by one matrix, as a recurrent layer makes, share one rearranged copy of it."""
    sharing: dict[View, list[Routine]] = defaultdict(list)
    for task in tasks:
        if (
            isinstance(task, Routine)
            and task.operation is products.matmul
            and len(task.inputs[1].shape) == 2
        ):
            sharing[task.inputs[1]].append(task)
    for operand, users in sharing.items():
        if len(users) >= _USES_WORTH_PACKING and operand.size:
            calls, packed = products.pack(operand)
            for user in users:
                user.operation = _packed_product(calls if user is users[0] else [], packed)
    return tasks


def _packed_product(first: list[Call], packed: products.Packed) -> Callable[..., list[Call]]:
    return lambda a, b, out, **options: [*first, *products.matmul(a, packed, out, **options)]
