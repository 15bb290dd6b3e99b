"""Convolutions and pooling, which PyTorch does with the channels first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from evergraph.export.program import LAYER, Layer, Stored
from evergraph.export.rules.products import typed
from evergraph.export.translation import Translator, rule
from evergraph.export.values import (
    Number,
    Order,
    Unsupported,
    Value,
    channels_first,
    listed,
    literal,
    permutation,
)
from evergraph.graph import Operation

Pairs = Sequence[Sequence[Number]]
_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")


def order_of(op: Operation, rank: int) -> Order:
    is_first = op.attrs.get("data_format", "NHWC").startswith("NC")
    return tuple(range(rank)) if is_first else channels_first(rank)


def padded(text: str, pairs: Pairs, option: str = "") -> str:
    """`pairs` are for the last axes."""
    sides = [side for pair in reversed(pairs) for side in pair]
    while sides[-2:] == [0, 0]:
        del sides[-2:]
    return f"F.pad({text}, {literal(tuple(sides))}{option and ', '}{option})" if sides else text


def _short(numbers: Sequence[int]) -> Any:
    return numbers[0] if len(set(numbers)) == 1 else tuple(numbers)


def _keywords(arguments: dict[str, Any]) -> str:
    return "".join(f", {name}={literal(value)}" for name, value in arguments.items())


@dataclass
class _Window:
    """A window that slides over `x`. `padding` is None if it is SAME."""

    x: Value
    order: Order
    kernel: Sequence[Any]
    stride: Sequence[int]
    dilation: Sequence[int]
    padding: Pairs | None

    @classmethod
    def of(cls, op: Operation, x: Value, kernel: Sequence[Any], strides: Any = None) -> "_Window":
        order = order_of(op, len(kernel) + 2)
        strides = strides or op.attrs["strides"]
        dilations = op.attrs.get("dilations") or op.attrs.get("rates") or [1] * len(order)
        if None in kernel:
            raise Unsupported("has a filter of unknown size")
        if any(each[axis] != 1 for each in (strides, dilations) for axis in order[:2]):
            raise Unsupported("strides over the batch or the channels")
        sides = op.attrs.get("explicit_paddings") or [0] * 2 * len(order)
        pairs = [sides[2 * axis : 2 * axis + 2] for axis in order[2:]]
        stride, dilation = ([each[axis] for axis in order[2:]] for each in (strides, dilations))
        padding = None if op.attrs["padding"] == "SAME" else pairs
        return cls(x, order, kernel, stride, dilation, padding)

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * rate + 1 for size, rate in zip(self.kernel, self.dilation)]

    def pairs(self) -> Pairs | None:
        """The padding, unless it depends on sizes that are open."""
        if self.padding is not None:
            return self.padding
        pairs = []
        for axis, span, stride in zip(self.order[2:], self.spans, self.stride):
            if (size := 1 if stride == 1 or span == 1 else self.x.size(axis)) is None:
                return None
            total = max(span - 1 - (size - 1) % stride, 0)
            pairs.append((total // 2, total - total // 2))
        return pairs

    def even_padding(self) -> list[int] | None:
        pairs = self.pairs() or [(0, 1)]
        is_even = all(a == b and isinstance(a, int) and a >= 0 for a, b in pairs)
        return [a for a, _ in pairs] if is_even else None

    def source(self, option: str = "") -> tuple[str, dict[str, Any]]:
        """The input, padded if PyTorch's argument cannot do that, and the arguments."""
        text, even, pairs = self.x.ordered(self.order), self.even_padding(), self.pairs()
        arguments = {"stride": _short(self.stride), "padding": _short(even or [0])}
        arguments["dilation"] = _short(self.dilation)
        if pairs is None:
            sizes = f"{literal(tuple(self.spans))}, {literal(tuple(self.stride))}"
            text = f"pad_same({text}, {sizes}{option and ', '}{option})"
        elif even is None:
            text = padded(text, pairs, option)
        usual = {"stride": 1, "padding": 0, "dilation": 1}
        return text, {name: value for name, value in arguments.items() if value != usual[name]}


def _filter_sizes(filters: Value, rank: int) -> Sequence[Any]:
    return filters.sizes or [None] * rank


def _layer(
    t: Translator, kind: str, source: str, filters: Stored, bias: Value | None, **arguments: Any
) -> Layer:
    weights = {"weight": filters} | ({"bias": Stored(bias.text)} if bias else {})
    unbiased = {} if bias else {"bias": False}
    return Layer(kind, arguments | unbiased, weights, f"{LAYER}({source})")


def _turns(rank: int) -> tuple[str, str]:
    """From TensorFlow's order of a filter's axes to PyTorch's, and back."""
    return permutation([rank - 1, rank - 2, *range(rank - 2)]), permutation([*range(2, rank), 1, 0])


def _depthwise_turns(sizes: Sequence[Any]) -> tuple[str, str]:
    *kernel, inputs, multiplier = sizes
    if inputs is None or multiplier is None:
        raise Unsupported("has a filter of unknown size")
    if multiplier == 1:
        return permutation([2, 3, 0, 1]), permutation([2, 3, 0, 1])
    forth, back = _turns(4)
    return f".reshape({listed([*kernel, 1, -1])}){forth}", f"{back}.reshape({listed(sizes)})"


def _convolve(
    t: Translator, window: _Window, filters: Value, is_depthwise: bool, bias: Value | None = None
) -> Value:
    rank, channels = len(window.order), window.x.size(window.order[1])
    *kernel, inputs, outputs = sizes = _filter_sizes(filters, rank)
    (forth, back), (source, arguments) = _turns(rank), window.source()
    if is_depthwise:
        forth, back = _depthwise_turns(sizes)
        arguments["groups"], channels, outputs = inputs, inputs, inputs * outputs
    elif channels and inputs and channels != inputs:
        arguments["groups"] = channels // inputs
    given = f"{source}, {filters}{forth}{f', {bias}' if bias else ''}{_keywords(arguments)}"
    layer = None
    if filters.is_weight and not filters.order:
        arguments = {
            "in_channels": channels or inputs,
            "out_channels": outputs,
            "kernel_size": _short(kernel),
            **arguments,
            **typed(filters),
        }
        stored = Stored(filters.text, forth, back)
        layer = _layer(t, f"Conv{rank - 2}d", source, stored, bias, **arguments)
    result = t.emit(f"F.conv{rank - 2}d({given})", order=window.order, layer=layer)

    def biased(bias: Value, axis: int) -> Value | None:
        is_channels = axis == window.order[1]
        return _convolve(t, window, filters, is_depthwise, bias) if is_channels else None

    return result if bias else replace(result, biased=biased)


def _window_of(t: Translator, op: Operation) -> tuple[_Window, Value, bool]:
    x, filters = (t.read(each, op) for each in op.inputs)
    kernel = _filter_sizes(filters, len(op.attrs["strides"]))[:-2]
    window = _Window.of(op, x, kernel)
    pad = t.maker(op.inputs[0], "Pad")
    if pad and op.attrs["padding"] == "VALID" and t.values[pad.inputs[1]].constant is not None:
        pairs = [t.values[pad.inputs[1]].fixed[axis] for axis in window.order]
        if pairs[:2] == [[0, 0], [0, 0]] and all(before == after for before, after in pairs):
            window = replace(window, x=t.read(pad.inputs[0], pad), padding=pairs[2:])
    return window, filters, op.definition.type == "DepthwiseConv2dNative"


@rule(*_CONVOLUTIONS)
def _(t: Translator, x: Value, filters: Value) -> Value:
    return _convolve(t, *_window_of(t, t.op))


def _one_dimensional(t: Translator, squeeze: Operation) -> tuple[_Window, Value, bool] | None:
    """`conv1d` is a Conv2D over an added axis."""
    if (op := t.maker(squeeze.inputs[0], "Conv2D")) is None:
        return None
    added = [t.maker(each, "ExpandDims") for each in op.inputs]
    flat, _, _ = _window_of(t, op)
    if added[0] is None or added[1] is None or squeeze.attrs["squeeze_dims"] != [flat.order[2]]:
        return None
    (x, x_axis), (filters, axis) = (
        [t.read(i, each) for i in each.inputs] for each in added if each
    )
    if (x_axis.scalar, axis.scalar) != (str(flat.order[2]), "0") or any((flat.padding or [()])[0]):
        return None
    rest = (each[1:] for each in (flat.kernel, flat.stride, flat.dilation))
    padding = flat.padding and flat.padding[1:]
    return _Window(x, order_of(op, 3), *rest, padding), filters, False  # type: ignore[call-arg, arg-type]


def along_one_axis(t: Translator, axes: list[int]) -> Value | None:
    found = _one_dimensional(t, t.op)
    return _convolve(t, *found) if found and t.is_only_reader(t.op.inputs[0]) else None


def dilated(t: Translator, rates: list[int], crops: Pairs) -> Value | None:
    """A convolution between SpaceToBatch and BatchToSpace is a dilated one."""
    op = t.maker(t.op.inputs[0], "Squeeze", *_CONVOLUTIONS)
    if op is None or not t.is_only_reader(op.outputs[0]):
        return None
    is_flat = op.type == "Squeeze"
    if (found := _one_dimensional(t, op) if is_flat else _window_of(t, op)) is None:
        return None
    window, filters, is_depthwise = found
    source = op.inputs[0].op.inputs[0].op.inputs[0] if is_flat else op.inputs[0]
    if (spread := t.maker(source, "SpaceToBatchND", "SpaceToBatch")) is None:
        return None
    x, *given = (t.read(each, spread) for each in spread.inputs)
    blocks = given[0].fixed_list if len(given) == 2 else [spread.attrs["block_size"]] * 2
    is_plain = {*window.stride, *window.dilation} == {1} and window.even_padding() == [0] * len(
        rates
    )
    if blocks != rates or not is_plain or window.order != channels_first(len(rates) + 2):
        return None
    sides = iter(t.numbers(given[-1], 2 * len(rates)))
    pairs = [[t.compute("{} - {}", next(sides), crop) for crop in pair] for pair in crops]
    return _convolve(t, replace(window, x=x, dilation=rates, padding=pairs), filters, is_depthwise)


@rule("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")
def _transposed(t: Translator, shape: Value, filters: Value, x: Value, **given: Any) -> Value:
    op, bias = given.get("op", t.op), given.get("bias")
    rank = len(op.attrs["strides"])
    *kernel, outputs, inputs = _filter_sizes(filters, rank)
    window = _Window.of(op, x, kernel)
    sizes = [t.numbers(shape, rank)[axis] for axis in window.order[2:]]
    arguments = {"stride": _short(window.stride), "dilation": _short(window.dilation)}
    arguments = {name: value for name, value in arguments.items() if value != 1}
    trims = _trims(window, sizes)
    if trims is None and op.attrs["padding"] == "EXPLICIT":
        raise Unsupported("has explicit padding and sizes that are open")
    form = f"fit({{}}, {literal(sizes)})"
    # Places that no window reaches are added afterwards, and would miss the bias.
    takes_bias = window.padding is None and all(map(int.__ge__, window.spans, window.stride))
    if trims is not None:
        extra = [before - after for before, after in trims]
        stops = [f":{each}" if each < 0 else ":" for each in extra]
        form, takes_bias = "{}" + f"[..., {', '.join(stops)}]" * (min(extra) < 0), True
        more = {"padding": [a for a, _ in trims], "output_padding": [max(a, 0) for a in extra]}
        arguments |= {name: _short(value) for name, value in more.items() if any(value)}
    (forth, back), source = _turns(rank), x.ordered(window.order)
    if op.definition.type.startswith("Depthwise"):
        forth, back = _depthwise_turns(_filter_sizes(filters, rank))
        arguments["groups"], inputs = outputs, outputs * inputs
    layer = None
    if filters.is_weight and not filters.order:
        sized = {"in_channels": inputs, "out_channels": outputs, "kernel_size": _short(kernel)}
        kind, stored = f"ConvTranspose{rank - 2}d", Stored(filters.text, forth, back)
        layer = _layer(t, kind, source, stored, bias, **sized, **arguments, **typed(filters))
        layer.call = form.format(layer.call)
    call = f"{source}, {filters}{forth}{f', {bias}' if bias else ''}{_keywords(arguments)}"
    text = form.format(f"F.conv_transpose{rank - 2}d({call})")
    known = dict(zip(window.order, [x.size(0), outputs, *sizes]))
    result = t.emit(text, order=window.order, layer=layer).with_sizes(
        tuple(size if isinstance(size := known[axis], int) else None for axis in range(rank))
    )

    def biased(bias: Value, axis: int) -> Value | None:
        is_channels = axis == window.order[1]
        return _transposed(t, shape, filters, x, op=op, bias=bias) if is_channels else None

    return replace(result, biased=biased) if takes_bias and not bias else result


def _trims(window: _Window, sizes: list[Number]) -> list[tuple[int, int]] | None:
    """What to take off each end of a whole transposed convolution, if that is known."""
    trims = []
    for place, (axis, size) in enumerate(zip(window.order[2:], sizes)):
        if (length := window.x.size(axis)) is None or not isinstance(size, int):
            return None
        total = (length - 1) * window.stride[place] + window.spans[place] - size
        before = max(total, 0) // 2 if window.padding is None else window.padding[place][0]
        trims.append((before, total - before))
    return trims


@rule("MaxPool", "MaxPoolV2", "MaxPool3D", "AvgPool", "AvgPool3D")
def _(t: Translator, x: Value, *given: Value) -> Any:
    attrs, is_max = t.op.attrs, t.op.definition.type.startswith("Max")
    sizes, strides = [each.fixed for each in given] or (attrs["ksize"], attrs["strides"])
    order = order_of(t.op, len(sizes))
    if is_max and sizes == strides == [1, 1, 1, sizes[-1]] and order[1] == 3:
        return f"{x}.unflatten(-1, (-1, {sizes[-1]})).amax(-1)"
    if sizes[0] != 1 or sizes[order[1]] != 1:
        raise Unsupported("pools over the batch or the channels")
    window = _Window.of(t.op, x, [sizes[axis] for axis in order[2:]], strides)
    if set(window.kernel) == {1}:
        steps = ", ".join(f"::{step}" for step in window.stride)
        return t.emit(f"{x.ordered(order)}[..., {steps}]", order=order)
    source, arguments = window.source("value=-torch.inf")
    arguments = {"stride": _short(window.stride)} | arguments
    if window.even_padding() is None:
        if {*window.kernel, *window.stride} <= {1, 2} and window.kernel == window.stride:
            source, arguments["ceil_mode"] = x.ordered(order), True
        elif not is_max:
            shapes = f"{literal(tuple(window.kernel))}, {literal(tuple(window.stride))}"
            return t.emit(f"avg_pool_same({x.ordered(order)}, {shapes})", order=order)
    elif "padding" in arguments and not is_max:
        arguments["count_include_pad"] = False
    name = f"F.{'max' if is_max else 'avg'}_pool{len(window.kernel)}d"
    text = f"{name}({source}, {literal(_short(window.kernel))}{_keywords(arguments)})"
    return t.emit(text, order=order)


def _pooling(op: Operation, x: Value) -> str:
    order = order_of(op, len(op.attrs["ksize"]))
    window = _Window.of(op, x, [op.attrs["ksize"][axis] for axis in order[2:]])
    shapes = listed(map(tuple, (window.kernel, window.stride)))
    return f"{x.ordered(order)}, {shapes}, same={window.padding is None}"


@rule("MaxPoolWithArgmax")
def _(t: Translator, x: Value) -> list[Value]:
    is_batched, order = t.op.attrs["include_batch_in_index"], order_of(t.op, 4)
    text = f"max_pool_with_places({_pooling(t.op, x)}, batched={is_batched})"
    best, places = t.emit_all(text, t.op.outputs, order)
    narrow = ".int()" * (places.dtype.size == 4)
    return [best, t.emit(places.text + narrow, places, order)]


@rule("MaxPoolGrad")
def _(t: Translator, x: Value, best: Value, grad: Value) -> Value:
    order = order_of(t.op, 4)
    return t.emit(f"unpool({grad.ordered(order)}, {_pooling(t.op, x)})", order=order)


@rule("AvgPoolGrad", "AvgPool3DGrad")
def _(t: Translator, shape: Value, grad: Value) -> Value:
    order = order_of(t.op, len(t.op.attrs["ksize"]))
    size = literal([t.numbers(shape, len(order))[axis] for axis in order[2:]])
    return t.emit(f"spread_averages({_pooling(t.op, grad)}, size={size})", order=order)


def _taps(window: _Window, option: str = "") -> str:
    shapes = listed(map(tuple, (window.kernel, window.stride, window.dilation)))
    source = window.x.ordered(window.order)
    if window.padding is None:
        source = f"pad_same({source}, {listed(map(tuple, (window.spans, window.stride)))}{option})"
    return f"window_taps({source}, {shapes})"


@rule("ExtractImagePatches")
def _(t: Translator, x: Value) -> Value:
    window = _Window.of(t.op, x, t.op.attrs["ksizes"][1:3])
    return t.emit(f"torch.cat({_taps(window)}, dim=1)", order=window.order)


@rule("Dilation2D")
def _(t: Translator, x: Value, filters: Value) -> Value:
    if not x.dtype.is_floating:
        raise Unsupported("works on integers")
    window = _Window.of(t.op, x, _filter_sizes(filters, 3)[:2])
    taps = f"torch.stack({_taps(window, ', value=-torch.inf')})"
    text = f"({taps} + {filters}.flatten(0, 1)[:, None, :, None, None]).amax(0)"
    return t.emit(text, order=window.order)
