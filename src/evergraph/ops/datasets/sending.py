"""Sends an iterator's coming elements to the GPU that uses them, ahead of the steps that will."""

import contextlib
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from evergraph.ops.datasets.source import Element

DEPTH = 2


class Sender:
    """Elements stay arrays, for whoever else takes them. Their copies wait here."""

    def __init__(self) -> None:
        self.devices: dict[int, torch.device | None] = {}  # By component; None if several ask.
        self._sent: dict[int, deque[tuple[torch.Tensor, torch.Tensor]]] = {}
        self._move: Any = None

    def send(self, element: Element) -> Element:
        for place, device in list(self.devices.items()):
            array = element[place]
            if device and isinstance(array, np.ndarray) and array.flags.carray:
                # Whatever goes wrong does so again in the run, which can name the op.
                with contextlib.suppress(RuntimeError, ValueError):
                    value = torch.from_numpy(array)
                    self._sent[place].append((value, self._move(value, device)))
        return element

    def received(
        self, place: int, value: torch.Tensor, device: torch.device, move: Callable[..., Any]
    ) -> torch.Tensor:
        """That component of the element just taken, on the device."""
        self._move = move
        sent = self._sent.setdefault(place, deque(maxlen=DEPTH + 1))
        if self.devices.setdefault(place, device) != device:
            self.devices[place] = None
        for original, copy in list(sent):
            is_same = original.data_ptr() == value.data_ptr() and original.shape == value.shape
            if is_same and (copy.device, copy.dtype) == (device, value.dtype):
                return copy
        return move(value, device)
