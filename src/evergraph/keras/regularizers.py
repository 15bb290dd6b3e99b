"""tf.keras.regularizers. Unlike contrib's, this L2 penalty is not halved."""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor
from evergraph.keras import lookup


class Regularizer:
    def __call__(self, x: Any) -> Any:
        return 0.0

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**config)


class L1L2(Regularizer):
    def __init__(self, l1: float = 0.0, l2: float = 0.0) -> None:
        self.l1, self.l2 = float(l1), float(l2)

    def __call__(self, x: Any) -> Tensor:
        pairs = (self.l1, ops.abs), (self.l2, ops.square)
        terms = [scale * ops.reduce_sum(size(x)) for scale, size in pairs if scale]
        return ops.add_n(terms) if terms else ops.constant(0.0)

    def get_config(self) -> dict[str, float]:
        return {"l1": self.l1, "l2": self.l2}


def l1(l: float = 0.01) -> L1L2:  # noqa: E741
    return L1L2(l1=l)


def l2(l: float = 0.01) -> L1L2:  # noqa: E741
    return L1L2(l2=l)


def l1_l2(l1: float = 0.01, l2: float = 0.01) -> L1L2:
    return L1L2(l1, l2)


def get(identifier: Any) -> Any:
    known = {"l1": l1, "l2": l2, "l1_l2": l1_l2, "L1L2": L1L2}
    return lookup.resolve(identifier, known, "regularizer")


deserialize = lookup.deserializer(get)
