"""TensorArrays, which become Python lists with None for what is unwritten.

A TensorArray of a file has a handle and a flow. Its list travels as the flow.
"""

from typing import Any

from evergraph.base import dtypes
from evergraph.export.translation import Translator, rule
from evergraph.export.values import Unsupported, Value, literal, made
from evergraph.graph import Tensor

_LIST = Value("", dtypes.variant)


def _list(t: Translator, text: str) -> Value:
    return t.emit(text, _LIST, hint="items")


def _blank(t: Translator, sizes: Any) -> str:
    """The argument that says what an unwritten element reads as, if its shape is known."""
    if sizes is None or None in sizes:
        return ""
    return f", torch.zeros({literal(tuple(sizes))}, {made(t.op.outputs[0].dtype)})"


def _counts_up(t: Translator, indices: Tensor) -> Value | None:
    """The count, if the indices are 0, 1, 2 and so on."""
    if op := t.maker(indices, "Range"):
        start, stop, step = (t.values[each] for each in op.inputs)
        return stop if (start.scalar, step.scalar) == ("0", "1") else None
    value = t.values[indices]
    if value.constant is not None and value.fixed == list(range(len(value.fixed))):
        return t.constant(len(value.fixed), dtypes.int32)
    return None


def _is_length_of(t: Translator, count: Tensor, items: Value) -> bool:
    op = t.maker(count, "TensorArraySizeV3", "TensorListLength")
    return op is not None and t.values[op.inputs[-1]].text == items.text


def _rows(t: Translator, x: Value) -> Value:
    """A list with every element written. It has the sizes of the tensor that they came from."""
    return _list(t, f"{x}.unbind()").with_sizes(x.sizes or ())


rule("TensorListReserve")(lambda t, shape, count: _list(t, f"[None] * {t.number(count)}"))
rule("EmptyTensorList")(lambda t, shape, most: _list(t, "[]"))
rule("TensorListFromTensor")(lambda t, x, shape: _rows(t, x))
rule("TensorListResize")(lambda t, items, count: _list(t, f"resized({items}, {t.number(count)})"))
rule("TensorListPushBack")(lambda t, items, x: _list(t, f"put({items}, len({items}), {x})"))


@rule("TensorArrayV3")
def _(t: Translator, count: Value) -> list[Value]:
    return [Value("None", dtypes.resource), _list(t, f"[None] * {t.number(count)}")]


@rule("TensorListLength", "TensorArraySizeV3")
def _(t: Translator, *given: Value) -> Value:
    return t.from_number(t.let(f"len({given[-1]})", "length"))


@rule("TensorListSetItem")
def _put(t: Translator, items: Value, index: Value, x: Value) -> Value:
    return _list(t, f"put({items}, {t.number(index)}, {x})")


rule("TensorArrayWriteV3")(lambda t, handle, index, x, items: _put(t, items, index, x))


@rule("TensorListGetItem")
def _get(t: Translator, items: Value, index: Value, *shape: Value) -> Any:
    if items.sizes is not None:
        return t.emit(f"{items}[{t.number(index)}]").with_sizes(items.sizes[1:] or None)
    return f"item({items}, {t.number(index)}{_blank(t, t.op.outputs[0].shape.sizes)})"


rule("TensorArrayReadV3")(lambda t, handle, index, items: _get(t, items, index))


def _scatter(t: Translator, items: Tensor, x: Value, indices: Tensor) -> Value:
    made_by = t.maker(items, "TensorArrayV3", "TensorListReserve")
    if made_by is None or _counts_up(t, indices) is None:
        return _list(t, f"put_at({t.values[items]}, {t.values[indices]}, {x})")
    size = t.values[made_by.inputs[-1]]
    if t.is_same(t.number(size), t.size(x, 0)):
        return _rows(t, x)
    return _list(t, f"put_rows({t.values[items]}, {x})")


@rule("TensorListScatterIntoExistingList")
def _(t: Translator, items: Value, x: Value, indices: Value) -> Value:
    return _scatter(t, t.op.inputs[0], x, t.op.inputs[2])


@rule("TensorArrayScatterV3")
def _(t: Translator, handle: Value, indices: Value, x: Value, items: Value) -> Value:
    return _scatter(t, t.op.inputs[3], x, t.op.inputs[1])


@rule("TensorListSplit")
def _split(t: Translator, x: Value, *given: Value) -> Value:
    return _list(t, f"pieces({x}, {given[-1]})")


rule("TensorArraySplitV3")(lambda t, handle, x, lengths, items: _split(t, x, lengths))


@rule("TensorListStack")
def _stack(t: Translator, items: Value, *shape: Value) -> str:
    sizes = t.op.outputs[0].shape.sizes
    return f"stacked({items}{_blank(t, sizes and sizes[1:])})"


def _gather(t: Translator, items: Value, indices: Tensor) -> str:
    whole = t.maker(indices, "Range")
    if (count := _counts_up(t, indices)) is None:
        return f"{_stack(t, items)}[{t.values[indices]}]"
    if whole and _is_length_of(t, whole.inputs[1], items):
        return _stack(t, items)
    return f"{_stack(t, items)}[:{t.number(count)}]"


rule("TensorListGather")(lambda t, items, indices, shape: _gather(t, items, t.op.inputs[1]))
rule("TensorArrayGatherV3")(lambda t, handle, indices, items: _gather(t, items, t.op.inputs[1]))


@rule("TensorListConcatV2", "TensorArrayConcatV3")
def _(t: Translator, *given: Value) -> list[Any]:
    items = given[0 if t.op.definition.type == "TensorListConcatV2" else 1]
    if t.op.outputs[1] in t.demand.tensors:
        raise Unsupported("gives the lengths of a TensorArray's elements")
    sizes = t.op.outputs[0].shape.sizes
    return [f"joined({items}{_blank(t, sizes and (0, *sizes[1:]))})"]
