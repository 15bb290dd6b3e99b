"""What the public builders take where they want a tensor or a shape."""

from collections.abc import Sequence
from typing import Any, Protocol

from typing_extensions import TypeAliasType

from evergraph.graph.shapes import Dimension, TensorShape


class HasElements(Protocol):
    """A Tensor, a Variable, a sparse or sliced tensor, or an array."""

    @property
    def dtype(self) -> Any: ...


# As aliases of this kind, they keep their names in `help()`.
TensorLike = TypeAliasType(
    "TensorLike", HasElements | complex | str | bytes | Dimension | Sequence[Any]
)
ShapeLike = TypeAliasType("ShapeLike", HasElements | TensorShape | int | Sequence[Any])
