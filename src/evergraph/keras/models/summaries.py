"""The table that `model.summary()` prints."""

from collections.abc import Iterator
from typing import Any

from evergraph.keras.layers.calls import LayerCall
from evergraph.keras.models import topology


def _count(weights: Any) -> int:
    return sum(each.shape.num_elements() for each in weights)


def _output_shape(layer: Any) -> Any:
    shapes = [layer.get_output_shape_at(n) for n in range(len(layer._calls))]
    if isinstance(layer, topology.InputLayer):
        return shapes
    return shapes[0] if len(set(map(str, shapes))) == 1 else "multiple"


def _origin(tensor: Any) -> str:
    call = topology.call_of(tensor)
    return f"{call.layer.name}[{call.layer._calls.index(call)}][{topology.place_of(tensor)}]"


def _is_chain(calls: list[LayerCall]) -> bool:
    links = [topology.call_of(x) for call in calls for x in topology.sources_of(call)]
    return links == calls[:-1] and len({call.layer for call in calls}) == len(calls)


def table(model: Any, line_length: int | None, positions: Any) -> Iterator[str]:
    calls = model._steps or []
    is_chain = _is_chain(calls)
    width = line_length or (65 if is_chain else 98)
    positions = positions or ([0.45, 0.85, 1] if is_chain else [0.33, 0.55, 0.67, 1])
    ends = [int(width * each) for each in positions] if positions[-1] <= 1 else positions

    def row(*cells: Any) -> str:
        line = ""
        for cell, end in zip(cells[: 3 if is_chain else 4], ends):
            line = (f"{line[:-1]} {cell}" if line else str(cell))[:end].ljust(end)
        return line

    yield from (f'Model: "{model.name}"', "_" * width)
    yield from (row("Layer (type)", "Output Shape", "Param #", "Connected to"), "=" * width)
    layers = model.layers
    for layer in layers:
        sources = (x for call in calls if call.layer is layer for x in topology.sources_of(call))
        first, *others = list(map(_origin, sources)) or [""]
        shape = _output_shape(layer) if calls else "multiple"
        yield row(f"{layer.name} ({type(layer).__name__})", shape, _count(layer.weights), first)
        yield from (row(" ", "", "", each) for each in others)
        yield ("=" if layer is layers[-1] else "_") * width
    total, trained = _count(model.weights), _count(model.trainable_weights)
    yield from (f"Total params: {total:,}", f"Trainable params: {trained:,}")
    yield from (f"Non-trainable params: {total - trained:,}", "_" * width)
