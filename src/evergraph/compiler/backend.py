"""What the compiler asks of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from evergraph.ir.tasks import Procedure
from evergraph.ir.views import Shape, View


class Sizing(NamedTuple):
    """One run's sizes: the values of a procedure's symbols, and the shapes of its outputs."""

    values: tuple[int, ...]
    shapes: list[tuple[int, ...]]


class Code(ABC):
    """A procedure made runnable. Any number of threads may use it at once.

    Inputs are contiguous tensors, in the procedure's order. Variables are on the back end's device;
    the others are wherever their producers left them. `deadline` is a `time.monotonic()` after
    which a run may give up as if a check had failed.
    """

    def __init__(self, procedure: Procedure) -> None:
        self._symbols, self._measured = procedure.symbols, procedure.measured

    def measure(self, values: tuple[int, ...]) -> list[int] | None:
        """The procedure's `measured` sizes for these values of its symbols, or None if the values
        fail a guard."""
        value = self._symbols.evaluator(values)
        return None if value is None else list(map(value, self._measured))

    @abstractmethod
    def run(
        self, inputs: Sequence[torch.Tensor], sizing: Sizing, deadline: float | None
    ) -> list[torch.Tensor] | None:
        """New tensors for the outputs; or None, with no input changed, if a check failed."""

    def repeat(
        self, inputs: Sequence[torch.Tensor], sizing: Sizing, deadline: float | None, turns: int
    ) -> tuple[int, bool | None]:
        """For a back end that `takes_turns`: runs until `goes_on` is false, at most `turns` times.

        Gives the turns done, and whether more follow; None if the next one failed a check.
        """
        raise NotImplementedError


class Backend(ABC):
    """One session's way of running the IR on one device."""

    name: str
    device: torch.device
    # Whether it runs a loop's turns: tasks with `when`, and tables longer than their views.
    takes_turns = False
    pairs_bfloat16 = False
    extras: Collection[str] = ()  # Those that it has of `primitives.EXTRAS`.
    wants_long_rows = False  # Whether its loops are slow along a last axis of a few elements.
    # Whether convolutions pad both ends alike, and give a filter's gradient `outputs_first`.
    convolves_as_torch = False
    # For each routine, the ways to fold float32 maps into it that are worth using here: its
    # options, `terms` for a sum of products, and `scale` for a factor that moves into a filter.
    folds: Mapping[str, Collection[str]] = {}

    @abstractmethod
    def can_fuse(self, tasks: int, shape: Shape | None) -> bool:
        """Whether that many maps and reductions should share a loop. `shape` is the nest that they
        would need, or None if each needs the same one already."""

    def multiplies(self, dtype: np.dtype) -> bool:
        return True

    def is_operand(self, view: View) -> bool:
        """Whether a product can take the matrix as it lies."""
        strides = view.strides
        return all(n >= 0 for n in strides) and (1 in strides[-2:] or 1 in view.shape[-2:])

    @abstractmethod
    def compile(self, procedure: Procedure, is_timed: bool) -> Code:
        """With `is_timed`, runs report their statements to `runtime.timing.record_native`."""
