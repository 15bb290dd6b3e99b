"""What every module of `to_torch` has: weights under flat names, and a way to be called."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from evergraph.base import dtypes, nest
from evergraph.export.program import Sizes, Weight
from evergraph.graph import Tensor, TensorShape
from evergraph.graph.literals import make_array
from evergraph.ops.values import from_numpy, torch_dtype


class _Input(NamedTuple):
    name: str
    dtype: str
    torch_dtype: torch.dtype | None
    sizes: Sizes | None

    def value(self, given: Any) -> Any:
        if torch.is_tensor(given):
            value = given.to(self.torch_dtype)
        else:
            dtype = dtypes.as_dtype(self.dtype)
            value = from_numpy(make_array(given, dtype), dtype)
        sizes = self.sizes
        if sizes is not None and (
            len(sizes) != value.ndim
            or any(size is not None and size != own for size, own in zip(sizes, value.shape))
        ):
            raise ValueError(
                f"Cannot feed value of shape {tuple(value.shape)} for Tensor '{self.name}', which "
                f"has shape '{TensorShape(sizes)}'"
            )
        return value


class WeightsModule(torch.nn.Module):
    """Call it with one value an input. `names` gives each weight's name in the graph."""

    def __init__(
        self, inputs: list[Tensor], outputs: Any, weights: Mapping[Tensor, Weight]
    ) -> None:
        super().__init__()
        self._arguments = [
            _Input(
                x.name,
                x.dtype.base_dtype.name,
                None if x.dtype.kind in "so" else torch_dtype(x.dtype),
                x.shape.sizes,
            )
            for x in inputs
        ]
        self._structure = nest.map_structure(lambda tensor: 0, outputs)
        self.names: dict[str, str] = {}
        for weight in weights.values():
            name = re.sub(r"\W", "_", weight.name)
            while hasattr(self, name):
                name += "_"
            self.names[name] = weight.name
            if weight.trainable:
                self.register_parameter(name, torch.nn.Parameter(weight.value.clone()))
            else:
                self.register_buffer(name, weight.value.clone())

    def forward(self, *args: Any) -> Any:
        if len(args) != len(self._arguments):
            names = ", ".join(each.name for each in self._arguments)
            raise TypeError(
                f"Expected {len(self._arguments)} inputs ({names}), but got {len(args)}."
            )
        values = [each.value(given) for each, given in zip(self._arguments, args)]
        results = self._compute(values + [getattr(self, name) for name in self.names])
        return nest.pack_sequence_as(self._structure, list(results))

    def _compute(self, values: list[Any]) -> Sequence[Any]:
        """The outputs, from the inputs and then the weights."""
        raise NotImplementedError
