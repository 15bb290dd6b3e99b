"""Checks a checkpoint against a restore op before it runs, so that a failure changes nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.formats.checkpoint_base import CheckpointReader, decode_name
from evergraph.graph import Operation, Tensor, TensorShape
from evergraph.ops.static import static_ints, static_value

_READ_OPS = {"RestoreV2", "RestoreSlice", "Restore"}
_MORE_LISTED = 10
LARGE_BYTES = 32 << 20


@dataclass
class Read:
    name: str
    spec: str
    tensor: Tensor

    @property
    def variable(self) -> Operation | None:
        """The variable that gets this value as it is, if it is plain numbers of a known shape."""
        op, *others = self.tensor.consumers() or [self.tensor.op]
        if others or op.type != "Assign" or not op.attrs["validate_shape"]:
            return None
        target, dtype = op.inputs[0], self.tensor.dtype
        is_plain = dtype.kind in "bfiu" and dtype is not dtypes.bfloat16
        is_known = target.op.type == "VariableV2" and target.shape.num_elements()
        return target.op if is_plain and is_known else None


def _are_best_read_in_place(reads: list[Read]) -> bool:
    """An op reads all its tensors or none, so it can be left out only if all can be."""
    variables = [read.variable for read in reads]
    refs = [variable.outputs[0] for variable in variables if variable]
    size = sum(math.prod(ref.shape.as_list()) * ref.dtype.size for ref in refs)
    return len(refs) == len(reads) and size > LARGE_BYTES


def _needed_by(root: Operation) -> dict[Operation, None]:
    needed, pending = {root: None}, [root]
    while pending:
        op = pending.pop()
        for other in (*(tensor.op for tensor in op.inputs), *op.control_inputs):
            if other not in needed:
                needed[other] = None
                pending.append(other)
    return needed


def _reads(needed: dict[Operation, None], filename: Tensor) -> Iterator[Read]:
    for op in needed:
        if op.type in _READ_OPS and op.inputs[0] is filename:
            names = static_value(op.inputs[1])
            specs = static_value(op.inputs[2]) if len(op.inputs) > 2 else b""
            if names is not None and specs is not None:
                texts = (map(decode_name, np.asarray(x, object).flat) for x in (names, specs))
                yield from map(Read, *texts, op.outputs)


def _check_use(read: Read, shape: tuple[int, ...], needed: dict[Operation, None]) -> None:
    saved, pending = TensorShape(shape), [read.tensor]
    while pending:
        for op in pending.pop().consumers():
            if op not in needed:
                continue
            if op.type == "Identity":
                pending += op.outputs
            elif op.type == "Assign" and op.attrs["validate_shape"]:
                variable = op.inputs[0]
                if not variable.shape.is_compatible_with(saved):
                    raise errors.InvalidArgumentError.of(
                        "Assign requires shapes of both tensors to match. lhs shape= "
                        f"{variable.shape.bracketed()} rhs shape= {saved.bracketed()}\n"
                        f"The first is that of the variable {variable.op.name}, the second that of "
                        f"{read.name} in the checkpoint. The variable was made at:\n"
                        f"{variable.op.call_site}"
                    )
            elif op.type == "Reshape":
                sizes = static_ints(op.inputs[1])
                known = sizes is not None and all(n is not None and n >= 0 for n in sizes)
                if known and (wanted := math.prod(sizes or ())) != math.prod(shape):
                    raise errors.InvalidArgumentError.of(
                        f"Input to reshape is a tensor with {math.prod(shape)} values, but the "
                        f"requested shape has {wanted}: {read.name} in the checkpoint"
                    )


def check_restore(reader: CheckpointReader, restore_op: Operation, filename: Tensor) -> list[Read]:
    """Raises whatever error the restore would meet in the checkpoint.

    Gives the reads that are so large that they should go straight into their variables.
    """
    needed = _needed_by(restore_op)
    reads = sorted(_reads(needed, filename), key=lambda read: read.name)
    if missing := sorted({read.name for read in reads} - reader.tensors.keys()):
        _refuse_missing(reader, missing)
    reads = [read for read in reads if read.tensor.dtype is not dtypes.variant]
    for read in reads:
        _check_use(read, reader.check(read.name, read.spec, read.tensor.dtype), needed)
    by_op: dict[Operation, list[Read]] = {}
    for read in reads:
        by_op.setdefault(read.tensor.op, []).append(read)
    large = [read for group in by_op.values() if _are_best_read_in_place(group) for read in group]
    # A single read op checks all its bytes before any is assigned. Otherwise a first pass does.
    if len(by_op) > 1 or large:
        for read in reads:
            reader.check(read.name, read.spec, contents=True)
    return large


def _refuse_missing(reader: CheckpointReader, missing: list[str]) -> None:
    first, *others = missing
    try:
        reader.describe(first)
    except errors.NotFoundError as error:
        listed = ", ".join(others[:_MORE_LISTED]) + ", ..." * (len(others) > _MORE_LISTED)
        also = f"\nIt also lacks {len(others)} more: {listed}" * bool(others)
        raise errors.NotFoundError.of(
            f"{error.message}{also}\nTo restore only some variables, or under other names, give "
            "the Saver a var_list."
        ) from None
