"""The IR's statements, and the procedures that they make up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from evergraph.ir import views
from evergraph.ir.sizes import Symbols
from evergraph.ir.views import Shape, View


class Task:
    """`operation` is a name in `primitives.py`."""

    __slots__ = ("after", "inputs", "operation", "options", "origin", "outputs", "when")

    def __init__(
        self, operation: str, inputs: Sequence[View], outputs: Sequence[View], **options: Any
    ) -> None:
        self.operation, self.inputs, self.outputs = operation, list(inputs), list(outputs)
        self.options = options
        self.after: Sequence[Task] = ()
        self.when: View | None = None  # A boolean scalar. The task is skipped if that is false.
        self.origin: Any = None  # The op that it is charged to in a profile.

    def reads(self) -> list[View]:
        if self.when is None and not self.options:
            return self.inputs
        others = (self.when, *self.options.values())
        return [*self.inputs, *(each for each in others if isinstance(each, View))]

    def predecessors(self) -> list["Task"]:
        return [*self.after, *(task for view in self.reads() for task in view.buffer.writers)]

    @property
    def overwrites(self) -> bool:
        """Whether it changes an input of the procedure in place."""
        return bool(self.outputs) and not self.outputs[0].buffer.writers


class Map(Task):
    """An elementwise operation. Its inputs and its output have one shape."""

    __slots__ = ()


class Reduce(Task):
    """Its output has the input's shape, with a stride of zero along the reduced axes."""

    __slots__ = ()


class Routine(Task):
    """Work that a back end has a kernel for. Options may be views to read."""

    __slots__ = ()


class Loop(NamedTuple):
    """Maps and reductions that share one nest of loops. Every view of theirs can take its shape.

    The results of the `stored` tasks go to memory, and the others are needed only inside the loop.
    """

    tasks: Sequence[Task]
    stored: frozenset[Task]
    shape: Shape


Statement = Loop | Routine


def tasks_of(statement: Statement) -> Sequence[Task]:
    return statement.tasks if isinstance(statement, Loop) else [statement]


@dataclass(eq=False)
class Procedure:
    """What a back end is given. Every task that overwrites an input follows every check."""

    statements: list[Statement]
    inputs: list[View]
    outputs: list[View]
    symbols: Symbols = field(default_factory=Symbols)
    measured: list[Any] = field(default_factory=list)  # Sizes whose values the caller wants.
    goes_on: View | None = None  # For one turn of a loop: whether another follows.

    def tasks(self) -> Iterator[Task]:
        return (task for statement in self.statements for task in tasks_of(statement))


def sole_writer(view: View) -> Task | None:
    """The task whose whole result the view is, in order."""
    writers = view.buffer.writers
    if len(writers) != 1 or not views.is_whole(view):
        return None
    (task,) = writers
    return task if not isinstance(task, Map) or views.is_whole(task.outputs[0]) else None


def neutral(operation: str, dtype: np.dtype) -> Any:
    """The value that a reduction starts from."""
    if operation in ("add", "multiply"):
        return int(operation == "multiply")
    low, high = (
        (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return low if operation == "maximum" else high
