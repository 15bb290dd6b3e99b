"""Program: the steps that one kind of run takes, in order, over numbered slots."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from evergraph.graph import Operation, Tensor
from evergraph.runtime.transfers import HOST

UNUSED = 0  # The slot that takes outputs which nothing reads.


class Kind(enum.Enum):
    NOTHING = enum.auto()  # Only orders other steps.
    CONSTANT = enum.auto()
    KERNEL = enum.auto()
    READ = enum.auto()  # Gives a variable's value as it is now.
    INSPECT = enum.auto()  # A kernel that looks at a variable's cell.
    WRITE = enum.auto()  # A kernel that changes cells. Its output is the first one's new value.
    IF = enum.auto()
    WHILE = enum.auto()
    START = enum.auto()  # Begins a blocking kernel on another thread...
    JOIN = enum.auto()  # ...and waits for it.
    REGION = enum.auto()  # Steps that the compiler has taken over.
    KEPT = enum.auto()  # Stands for the step in its `value`, which is not to be compiled.
    COPY = enum.auto()  # Gives its input on its `device`.


@dataclass(eq=False, slots=True)
class Step:
    kind: Kind
    op: Operation
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    # The variables whose cells come before `inputs`; for an If or While, all that it touches.
    variables: list[Operation] = field(default_factory=list)
    written: list[Operation] = field(default_factory=list)
    # Steps that must come first although they give it no input.
    after: list["Step"] = field(default_factory=list)
    # If: then and else, which take `inputs[1:]`. While: condition and body, which take `inputs`.
    programs: tuple["Program", ...] = ()
    waits: bool = False
    value: Any = None  # A CONSTANT's array, or a REGION's inputs whose values it is compiled for.
    # Where its work belongs. Constants and arithmetic on shapes belong nowhere in particular.
    device: torch.device | None = None
    on_host: bool = False  # Whether its ordinary kernel needs the host all the same.

    @property
    def kernel_device(self) -> torch.device:
        return HOST if self.on_host or self.device is None else self.device

    def with_inner_steps(self) -> Iterator["Step"]:
        yield self
        for program in self.programs:
            yield from program.all_steps()


@dataclass(eq=False)
class Program:
    steps: list[Step]
    inputs: list[int]
    outputs: list[int]
    slot_count: int
    tensors: dict[int, Tensor]  # What each slot holds.

    def all_steps(self) -> Iterator[Step]:
        """Its steps, and those of the branches and loops among them."""
        for step in self.steps:
            yield from step.with_inner_steps()

    def tensors_of(self, step: Step) -> list[Tensor]:
        """What the step takes and gives."""
        return [self.tensors[s] for s in (*step.inputs, *step.outputs) if s in self.tensors]

    def has_fixed_shapes(self, step: Step) -> bool:
        shapes = (tensor.shape for tensor in self.tensors_of(step))
        return not step.programs and all(shape.is_fully_defined() for shape in shapes)

    def predecessors(self) -> dict[Step, list[Step]]:
        """For each step, those that give it an input or must come first."""
        producer = {slot: step for step in self.steps for slot in step.outputs if slot != UNUSED}
        return {
            step: [producer[slot] for slot in step.inputs if slot in producer] + step.after
            for step in self.steps
        }
