"""Views between TensorFlow's data formats and torch's order of axes. Nothing here copies."""

from evergraph.ops.neural.geometry import channels_first
from evergraph.ops.values import Value


def to_torch(x: Value, data_format: str) -> Value:
    """Channels second. NHWC data thus becomes what torch calls channels-last."""
    return x if channels_first(data_format) else x.movedim(-1, 1)


def from_torch(x: Value, data_format: str) -> Value:
    return x if channels_first(data_format) else x.movedim(1, -1)
