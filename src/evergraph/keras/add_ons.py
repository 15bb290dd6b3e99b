"""Helpers from inside Keras, on which add-on layers, optimizers and callbacks are built."""

import inspect
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from evergraph import ops
from evergraph.graph import Tensor
from evergraph.keras import state
from evergraph.keras.callbacks import Callback
from evergraph.keras.layers.phases import by_phase
from evergraph.keras.layers.settings import deconv_output_length
from evergraph.keras.models import batches
from evergraph.keras.progress import Progbar
from evergraph.runtime.hardware import list_logical_devices


def has_arg(fn: Callable[..., Any], name: str, accept_all: bool = False) -> bool:
    parameters = inspect.signature(fn).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return name in parameters or (accept_all and takes_any)


def to_list(x: Any, allow_tuple: bool = False) -> list[Any]:
    return list(x) if allow_tuple and isinstance(x, tuple) else x if isinstance(x, list) else [x]


def unpack_singleton(x: Any) -> Any:
    return x[0] if len(x) == 1 else x


def is_all_none(iterable_or_element: Any) -> bool:
    return all(each is None for each in to_list(iterable_or_element, allow_tuple=True))


def object_list_uid(object_list: Any) -> str:
    return ", ".join(str(id(each)) for each in to_list(object_list))


def slice_arrays(arrays: Any, start: Any = None, stop: Any = None) -> Any:
    rows = list(start) if hasattr(start, "__len__") else slice(start, stop)
    if isinstance(arrays, list):
        return [None if each is None else each[rows] for each in arrays]
    return [None] if arrays is None else arrays[rows]


def transpose_shape(shape: Any, target_format: str, spatial_axes: Any) -> Any:
    """A channels-last shape in the given format."""
    if target_format == "channels_last":
        return shape
    return type(shape)([*shape[: spatial_axes[0]], shape[-1], *(shape[at] for at in spatial_axes)])


def count_params(weights: Any) -> int:
    return sum(each.shape.num_elements() for each in set(weights))


def print_summary(model: Any, *args: Any, **kwargs: Any) -> None:
    model.summary(*args, **kwargs)


def make_batches(size: int, batch_size: int) -> list[tuple[int, int]]:
    return [(start, min(size, start + batch_size)) for start in range(0, size, batch_size)]


def deconv_length(
    dim_size: int | None, stride_size: int, kernel_size: int, padding: str,
    output_padding: int | None = None, dilation: int = 1,
) -> int | None:  # fmt: skip
    reach = (kernel_size - 1) * dilation + 1
    if output_padding is None or dim_size is None:
        return deconv_output_length(dim_size, reach, padding, stride_size)
    pad = {"same": reach // 2, "valid": 0, "full": reach - 1}[padding]
    return (dim_size - 1) * stride_size + reach - 2 * pad + output_padding


def dropout_masks(ones: Any, rate: Any, training: Any = None, count: int = 1) -> Any:
    masks = [
        by_phase(training, lambda: ops.dropout(ones, rate=rate), lambda: ones) for _ in range(count)
    ]
    return masks if count > 1 else masks[0]


def clip_norm(g: Any, c: float, n: Tensor) -> Any:
    """The gradient `g`, scaled as it must be for the norm `n` to be at most `c`."""
    return g if c <= 0 else ops.scalar_mul(c / ops.maximum(n, c), g)


def available_gpus() -> list[str]:
    return [each.name for each in list_logical_devices("GPU")]


def track_variable(v: Any) -> None:
    state.graph_state(v.graph).unchecked_variables.append(v)


def is_placeholder(x: Any) -> bool:
    return isinstance(x, Tensor) and x.op.type == "Placeholder"


def unchanged(function: Callable[..., Any]) -> Callable[..., Any]:
    """For Keras's decorators that took Keras 1's arguments, which the function then refuses."""
    return function


def ask_to_proceed_with_overwrite(filepath: Any) -> bool:
    return input(f"[WARNING] {filepath} already exists - overwrite? [y/n]").strip().lower() == "y"


class BaseLogger(Callback):
    """Gives an epoch's logs the mean of each metric over its batches."""

    def __init__(self, stateful_metrics: Any = None) -> None:
        self.stateful_metrics = set(stateful_metrics or ())

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.seen, self.totals = 0, dict[str, Any]()

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        size = (logs or {}).get("size", 0)
        self.seen += size
        for name, value in (logs or {}).items():
            is_whole = name in self.stateful_metrics
            self.totals[name] = value if is_whole else self.totals.get(name, 0) + value * size

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for name in self.totals.keys() & set(self.params["metrics"] if logs is not None else ()):
            logs[name] = self.totals[name] / (1 if name in self.stateful_metrics else self.seen)


class ProgbarLogger(Callback):
    def __init__(self, count_mode: str = "samples", stateful_metrics: Any = None) -> None:
        self.count_mode, self.stateful_metrics = count_mode, set(stateful_metrics or ())

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.seen, self.target = 0, self.params[self.count_mode]
        if verbose := self.params["verbose"]:
            print(f"Epoch {epoch + 1}/{self.params['epochs']}")
        self.progbar = Progbar(self.target, verbose=verbose, stateful_metrics=self.stateful_metrics)

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        self.seen += logs.get("size", 0) if self.count_mode == "samples" else 1
        if self.seen < self.target:
            self.on_epoch_end(0, logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.progbar.update(self.seen, [(n, logs[n]) for n in self.params["metrics"] if n in logs])


class GeneratorEnqueuer:
    """One thread makes each batch while the one before is in use, however many are asked for."""

    def __init__(
        self, sequence: Any, use_multiprocessing: bool = False, *hints: Any, **named: Any
    ) -> None:
        self.sequence, self._running = sequence, threading.Event()

    def start(self, workers: int = 1, max_queue_size: int = 10) -> None:
        self._running.set()

    def stop(self, timeout: Any = None) -> None:
        self._running.clear()

    def is_running(self) -> bool:
        return self._running.is_set()

    def _items(self) -> Iterator[Any]:
        return iter(self.sequence)

    def get(self) -> Iterator[Any]:
        return itertools.takewhile(lambda _: self.is_running(), batches._one_ahead(self._items()))


class OrderedEnqueuer(GeneratorEnqueuer):
    def __init__(
        self, sequence: Any, use_multiprocessing: bool = False, shuffle: bool = False
    ) -> None:
        super().__init__(sequence)
        self.shuffle = shuffle

    def _items(self) -> Iterator[Any]:
        while len(self.sequence):
            yield from batches._indexed(self.sequence, self.shuffle)
