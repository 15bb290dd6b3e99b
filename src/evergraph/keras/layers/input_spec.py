"""What a layer asks of its inputs."""

import dataclasses
from typing import Any

from evergraph.base import nest
from evergraph.graph import TensorShape


@dataclasses.dataclass
class InputSpec:
    dtype: Any = None
    shape: Any = None
    ndim: int | None = None
    max_ndim: int | None = None
    min_ndim: int | None = None
    axes: Any = None

    def __post_init__(self) -> None:
        self.ndim = self.ndim if self.shape is None else len(self.shape)
        self.axes = self.axes or {}

    def _complaint(self, x: Any) -> str | None:
        rank = x.shape.rank
        if self.dtype is not None and x.dtype.base_dtype != self.dtype:
            return f"expected dtype={self.dtype}, found dtype={x.dtype}"
        if rank is None:
            needs_rank = (self.ndim, self.min_ndim, self.max_ndim) != (None, None, None)
            return "its rank is undefined, but the layer requires a defined rank" * needs_rank
        if self.ndim not in (None, rank):
            return f"expected ndim={self.ndim}, found ndim={rank}"
        if self.min_ndim is not None and rank < self.min_ndim:
            return f"expected min_ndim={self.min_ndim}, found ndim={rank}"
        if self.max_ndim is not None and rank > self.max_ndim:
            return f"expected max_ndim={self.max_ndim}, found ndim={rank}"
        for axis, size in self.axes.items():
            if not x.shape[int(axis)].is_compatible_with(size):
                return f"expected axis {axis} of input shape to have value {size}"
        if not x.shape.is_compatible_with(TensorShape(self.shape)):
            return f"expected shape={self.shape}"
        return None


def check_inputs(specs: Any, inputs: Any, layer_name: str) -> None:
    if not specs:
        return
    specs, inputs = nest.flatten(specs), nest.flatten(inputs)
    if len(specs) != len(inputs):
        raise ValueError(
            f"Layer {layer_name} expects {len(specs)} inputs, but it received {len(inputs)} input "
            f"tensors. Inputs received: {inputs}"
        )
    for index, (spec, x) in enumerate(zip(specs, inputs)):
        if spec is not None and (complaint := spec._complaint(x)):
            raise ValueError(
                f"Input {index} of layer {layer_name} is incompatible with the layer: {complaint}. "
                f"Full shape received: {x.shape}"
            )
