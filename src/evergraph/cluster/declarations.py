"""Catches two graphs that declare one variable of a server with different shapes or types."""

import weakref
from typing import NamedTuple

from evergraph.base import errors
from evergraph.base.dtypes import DType
from evergraph.graph import Operation, TensorShape
from evergraph.ops.state.cell import Cell
from evergraph.runtime.context import RunContext
from evergraph.runtime.failures import locate
from evergraph.runtime.program import Program


class _Declaration(NamedTuple):
    dtype: DType
    shape: TensorShape
    client: str

    def __str__(self) -> str:
        return f"{self.dtype.name} with shape {self.shape.bracketed()}"


_initialized_as: "weakref.WeakKeyDictionary[Cell, _Declaration]" = weakref.WeakKeyDictionary()


class Declarations:
    """A piece's variables. Each is checked before every run until it has been seen with a value."""

    def __init__(self, program: Program, context: RunContext, client: str) -> None:
        steps = list(program.all_steps())
        self._task, self._client = context.placement.task, client
        self._unchecked = {v: context.cell(v) for step in steps for v in step.variables}
        assigns = [step for step in steps if step.op.definition.type == "Assign"]
        self._assigned = {step.written[0] for step in assigns}
        self._reshaped = {s.written[0] for s in assigns if not s.op.attrs["validate_shape"]}

    def check(self) -> None:
        if self._unchecked:
            pending = self._unchecked.items()
            self._unchecked = {v: cell for v, cell in pending if not self._settled(v, cell)}

    def _settled(self, variable: Operation, cell: Cell) -> bool:
        output = variable.outputs[0]
        mine = _Declaration(output.dtype.base_dtype, output.shape, self._client)
        with cell.lock:
            if not cell.is_initialized:
                if variable in self._assigned:
                    _initialized_as[cell] = mine
                return False
            theirs = _initialized_as.setdefault(cell, mine)
            if mine.dtype is theirs.dtype and variable in self._reshaped:
                _initialized_as[cell] = mine
            elif mine.dtype is not theirs.dtype or not mine.shape.is_compatible_with(theirs.shape):
                raise locate(self._conflict(variable, mine, theirs), variable)
        return True

    def _conflict(
        self, variable: Operation, mine: _Declaration, theirs: _Declaration
    ) -> errors.OpError:
        what, phrase = "types" if mine.dtype is not theirs.dtype else "shapes", ""
        if what == "shapes" and variable in self._assigned:
            phrase = (
                "Assign requires shapes of both tensors to match. "
                f"lhs shape= {theirs.shape.bracketed()} rhs shape= {mine.shape.bracketed()}. "
            )
        return errors.InvalidArgumentError.of(
            f"{phrase}Variable {variable.name} on {self._task} is declared with different {what}: "
            f"{theirs.client} initialized it as {theirs}, and {mine.client} declares it as {mine}. "
            "Variables with one name and device are one variable, and it outlives sessions: build "
            "the same model in each task, rename one, or clear it with tf.Session.reset."
        )
