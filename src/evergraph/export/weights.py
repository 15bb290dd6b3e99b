"""Finds a model's weights: its variables, the constants that freezing made of them, its tables."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from evergraph.base import errors
from evergraph.export.program import Weight
from evergraph.export.state import written_by
from evergraph.graph import GraphKeys, Operation, Tensor
from evergraph.ops.inputs import table_ops
from evergraph.ops.values import from_numpy

_FEWEST_ELEMENTS = 7
_STATISTICS = re.compile(r"(moving|running|pop)_?(mean|var|std)|/(mean|var|variance)$", re.I)
_FILLERS = ("InitializeTable", "LookupTableImport")
_LAYER_OPS = ("Conv", "DepthwiseConv", "MatMul", "BiasAdd", "FusedBatchNorm")


def _readers(tensor: Tensor) -> Iterator[tuple[Operation, int]]:
    pending = [tensor]
    while pending:
        for op in (tensor := pending.pop()).consumers():
            yield op, op.inputs.index(tensor)
            pending += op.outputs if op.definition.type == "Identity" else ()


def _was_variable(op: Operation) -> bool:
    names = (each.name for each in op.outputs[0].consumers())
    return any(name == f"{op.name}/read" or "ReadVariableOp" in name for name in names)


def _is_frozen(op: Operation, has_variables: bool) -> bool:
    if not op.outputs or not op.outputs[0].dtype.is_floating:
        return False
    if op.type == "Dequantize":
        return all(each.op.type == "Const" for each in op.inputs)
    if op.type != "Const" or not (array := op.attrs["value"]).size:
        return False
    if _was_variable(op) or array.size >= _FEWEST_ELEMENTS and array.min() != array.max():
        return True
    readers = _readers(op.outputs[0])
    return not has_variables and any(at and op.type.startswith(_LAYER_OPS) for op, at in readers)


def _is_statistic(op: Operation) -> bool:
    readers = _readers(op.outputs[0])
    is_fused = any(at > 2 and each.type.startswith("FusedBatchNorm") for each, at in readers)
    return is_fused or _STATISTICS.search(op.name) is not None


def _entries(session: Any, table: Operation) -> dict[Tensor, Weight]:
    """A fixed table of numbers, in the order of its keys, as the results of an op that lists it."""
    key_type, value_type = table.attrs["key_dtype"], table.attrs["value_dtype"]
    if "s" in (key_type.kind, value_type.kind):
        return {}
    with table.graph.as_default():
        listing = table_ops.EXPORT(table.outputs[0], Tkeys=key_type, Tvalues=value_type)
    readers = table.outputs[0].consumers()
    try:  # Only a SavedModel has filled its tables by now.
        session.run([op for op in readers if op.type.startswith(_FILLERS)])
        arrays = session.run(listing)
    except errors.OpError:
        return {}
    order = arrays[0].argsort()
    return {
        x: Weight(f"{table.name}/{name}", from_numpy(array[order], x.dtype))
        for name, x, array in zip(("keys", "values"), listing, arrays)
        if array.size
    }


def find_weights(session: Any, needed: Sequence[Operation]) -> dict[Tensor, Weight]:
    variables = [op for op in needed if op.definition.type == "VariableV2"]
    frozen = [op for op in needed if _is_frozen(op, bool(variables))]
    listed = session.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
    learners = {each.op for each in listed} or {
        op
        for op in variables or list(filter(_was_variable, frozen)) or frozen
        if not _is_statistic(op)
    }
    learners -= {tensor.op for op in needed for tensor in written_by(op)}
    stored = [op for op in variables + frozen if op.outputs[0].dtype.kind not in "so"]
    arrays = {op.name: op.attrs["value"] for op in stored if op.type == "Const"}
    try:
        arrays |= session.run({op.name: op.outputs[0] for op in stored if op.name not in arrays})
    except errors.FailedPreconditionError as error:
        raise ValueError(
            "The file has the model's variables but not their values: export its checkpoint or "
            f"SavedModel, or freeze it. {error.message.splitlines()[0]}"
        ) from None
    found = {}
    for op in stored:
        tensor = op.outputs[0]
        value = from_numpy(arrays[op.name], tensor.dtype)
        found[tensor] = Weight(op.name, value, op in learners and tensor.dtype.kind in "fc")
    for op in needed:
        found |= _entries(session, op) if op.definition is table_ops.HASH_TABLE else {}
    return found
