"""TensorFlow 2's recurrent Keras layers, whose gates have other defaults."""

import inspect
from typing import Any

from evergraph.keras.layers import recurrent, recurrent_cells


def _with_defaults(layer: Any, **defaults: Any) -> Any:
    """A layer class that differs from its parent only in some defaults."""
    signature = inspect.signature(layer.__init__)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        given = signature.bind(self, *args, **kwargs).arguments
        unset = {name: value for name, value in defaults.items() if name not in given}
        layer.__init__(self, *args, **unset | kwargs)

    return type(layer.__name__, (layer,), {"__init__": __init__, "__module__": __name__})


_GATES = {"recurrent_activation": "sigmoid", "implementation": 2}
LSTM = _with_defaults(recurrent.LSTM, **_GATES)
LSTMCell = _with_defaults(recurrent_cells.LSTMCell, **_GATES)
GRU = _with_defaults(recurrent.GRU, **_GATES, reset_after=True)
GRUCell = _with_defaults(recurrent_cells.GRUCell, **_GATES, reset_after=True)
