"""What V1 and V2 checkpoints share: named tensors, each stored whole or in slices."""

import difflib
import math
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.formats import limits, protos, slices, tensors
from evergraph.formats.slices import Shape, Slice

_NAMES_LISTED = 12
_SLOT_ADVICE = (
    " An optimizer that is built inside a variable scope saves each part's slot under a key of its"
    " own. Restore such a checkpoint into as many parts as it had, or leave its slots out."
)


def encode_name(name: str | bytes) -> bytes:
    return name if isinstance(name, bytes) else name.encode(errors="surrogateescape")


def decode_name(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode(errors="surrogateescape")


@dataclass
class ToSave:
    """A tensor to write. `spec` places it in a larger one, as in "10 4 0,5:-"."""

    name: str
    value: np.ndarray
    dtype: DType
    spec: str = ""

    def placement(self) -> tuple[Shape, Slice]:
        if not self.name:
            raise errors.InvalidArgumentError.of("A saved tensor's name cannot be empty.")
        if not self.dtype.is_numpy_compatible:
            raise errors.UnimplementedError.of(
                f"{self.name} has type {self.dtype.name}, which cannot be saved."
            )
        if not self.spec:
            return self.value.shape, Slice.whole(self.value.ndim)
        shape, part = slices.parse_spec(self.spec)
        if part.shape_in(shape) != self.value.shape:
            raise errors.InvalidArgumentError.of(
                "Slice in shape_and_slice specification does not match the shape of the tensor to "
                f"save: {self.spec}, tensor {self.name}: {list(self.value.shape)}"
            )
        return shape, part


@dataclass
class Saved:
    """What a checkpoint says of one tensor."""

    dtype: DType
    shape: Shape
    parts: list[Slice] = field(default_factory=list)

    @classmethod
    def from_protos(cls, dtype_enum: int, shape_proto: Any) -> "Saved":
        try:
            dtype = dtypes.DType(dtype_enum).base_dtype
        except TypeError:
            raise ValueError(f"{dtype_enum} is no known dtype") from None
        return cls(dtype, tensors.checked_shape(shape_proto, dtype))

    def add_parts(self, parts: list[Slice]) -> None:
        if len(self.parts) + len(parts) > limits.SLICES:
            raise ValueError(f"a tensor has more slices than the limit of {limits.SLICES}")
        for part in parts:
            part.bounds(self.shape)
        self.parts += parts


def _runtime_name(dtype: DType) -> str:
    return {"float32": "float", "float64": "double", "float16": "half"}.get(dtype.name, dtype.name)


class CheckpointReader:
    """An open checkpoint, as `tf.train.NewCheckpointReader` gives. Threads may share it."""

    version: int
    shard_count: int

    def __init__(self, path: str) -> None:
        self.path = path
        self.tensors: dict[str, Saved] = {}
        self._lock = threading.Lock()

    def _read_part(self, name: str, part: Slice) -> np.ndarray:
        """One stored slice, checked, as a new array."""
        raise NotImplementedError

    def _fill_part(self, name: str, part: Slice, into: np.ndarray) -> None:
        into[...] = self._read_part(name, part)

    def _check_stored(self, name: str, parts: list[Slice]) -> None:
        """Raises unless the files are large enough to hold these slices."""
        raise NotImplementedError

    def _verify_part(self, name: str, part: Slice) -> None:
        self._read_part(name, part)

    def _missing(self, name: str) -> str:
        return f"Key {name} not found in checkpoint"

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> "CheckpointReader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def has_tensor(self, name: str | bytes) -> bool:
        return decode_name(name) in self.tensors

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(saved.shape) for name, saved in self.tensors.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: saved.dtype for name, saved in self.tensors.items()}

    def debug_string(self) -> bytes:
        return b"".join(
            encode_name(
                f"{name} ({protos.DataType.Name(saved.dtype.as_datatype_enum)}) "
                f"[{','.join(map(str, saved.shape))}]\n"
            )
            for name, saved in sorted(self.tensors.items())
        )

    def get_tensor(self, name: str | bytes) -> Any:
        """A tensor's whole value; a scalar comes as a NumPy scalar or as bytes."""
        value = self.read(decode_name(name))
        return value if value.ndim else value[()]

    def holdings(self, near: str) -> str:
        """A sentence, with a leading space, that lists the names here, nearest to `near` first."""
        if not self.tensors:
            return " It holds no tensors."
        matcher = difflib.SequenceMatcher(b=near[:200], autojunk=False)

        def likeness(name: str, measure: Any) -> float:
            matcher.set_seq1(name[:200])
            return -measure()

        # The exact measure is slow, so a cheap one picks its candidates.
        names = sorted(self.tensors, key=lambda name: likeness(name, matcher.quick_ratio))[:300]
        names.sort(key=lambda name: likeness(name, matcher.ratio))
        lines = [f"  {name} {list(self.tensors[name].shape)}" for name in names[:_NAMES_LISTED]]
        if (more := len(self.tensors) - _NAMES_LISTED) > 0:
            lines.append(f"  and {more} more: `evergraph inspect {self.path}` shows them all")
        return " It holds, nearest first:\n" + "\n".join(lines)

    def describe(self, name: str) -> Saved:
        if name not in self.tensors:
            raise errors.NotFoundError.of(
                f"{self._missing(name)} {self.path}.{self.holdings(name)}"
            )
        return self.tensors[name]

    def _wanted(self, name: str, spec: str, dtype: DType | None) -> tuple[Saved, Slice]:
        saved = self.describe(name)
        if dtype is not None and dtype.base_dtype is not saved.dtype:
            raise errors.InvalidArgumentError.of(
                f"tensor_name = {name}; expected dtype {_runtime_name(dtype.base_dtype)} does not "
                f"equal original dtype {_runtime_name(saved.dtype)} in {self.path}"
            )
        if not saved.dtype.is_numpy_compatible:
            raise errors.UnimplementedError.of(
                f"{name} in {self.path} has type {saved.dtype.name}, which cannot be read."
            )
        if not spec:
            return saved, Slice.whole(len(saved.shape))
        shape, wanted = slices.parse_spec(spec)
        if shape != saved.shape:
            raise errors.InvalidArgumentError.of(
                f"tensor_name = {name}; shape in shape_and_slice spec {list(shape)} does not match "
                f"the shape stored in checkpoint: {list(saved.shape)}"
            )
        return saved, wanted

    def _covering(self, name: str, saved: Saved, wanted: Slice) -> list[Slice]:
        """The stored slices that together hold each element of `wanted` once."""
        parts = saved.parts
        if len(parts) != 1 or parts[0].bounds(saved.shape) != wanted.bounds(saved.shape):
            layout = len(parts), len(saved.shape), 2
            boxes = np.array([part.bounds(saved.shape) for part in parts], np.int64).reshape(layout)
            goal = np.array(wanted.bounds(saved.shape), np.int64).reshape(-1, 2)
            lows, highs = (
                np.maximum(boxes[..., 0], goal[:, 0]),
                np.minimum(boxes[..., 1], goal[:, 1]),
            )
            used = np.flatnonzero((lows < highs).all(axis=1))
            parts, lows, highs = [parts[i] for i in used], lows[used], highs[used]
            overlap = any(
                ((lows[:i] < highs[i]) & (lows[i] < highs[:i])).all(axis=1).any()
                for i in range(1, len(parts))
            )
            held = sum(math.prod(sizes) for sizes in (highs - lows).tolist())
            if overlap or held != wanted.size_in(saved.shape):
                raise errors.InvalidArgumentError.of(
                    f"Does not have sufficient slices for partitioned tensor {name} to restore in "
                    f"slice_spec: {wanted}. The slices in {self.path} "
                    + ("overlap." if overlap else f"leave a gap.{_SLOT_ADVICE}")
                )
        self._check_stored(name, parts)
        return parts

    def read_into(self, name: str, spec: str, into: np.ndarray) -> None:
        """Like `read`, into a contiguous array of the right shape and type."""
        with self._lock:
            saved, wanted = self._wanted(name, spec, None)
            part, *others = self._covering(name, saved, wanted)
            if not others and part.bounds(saved.shape) == wanted.bounds(saved.shape):
                return self._fill_part(name, part, into)
        into[...] = self.read(name, spec)

    def check(
        self, name: str, spec: str = "", dtype: DType | None = None, *, contents: bool = False
    ) -> Shape:
        """The shape that `read` would give, or its error. Checksums are read only if `contents`."""
        saved, wanted = self._wanted(name, spec, dtype)
        with self._lock:
            for part in self._covering(name, saved, wanted):
                if contents:
                    self._verify_part(name, part)
        return wanted.shape_in(saved.shape)

    def read(self, name: str, spec: str = "", dtype: DType | None = None) -> np.ndarray:
        """A tensor, or the slice of it that `spec` names, however it was cut when saved."""
        saved, wanted = self._wanted(name, spec, dtype)
        goal = wanted.bounds(saved.shape)
        with self._lock:
            parts = self._covering(name, saved, wanted)
            if len(parts) == 1 and parts[0].bounds(saved.shape) == goal:
                return self._read_part(name, parts[0])
            result = np.empty(wanted.shape_in(saved.shape), saved.dtype.as_numpy_dtype)
            for part in parts:
                # With `...`, even a scalar is indexed as an array.
                source: list[Any] = [...]
                target: list[Any] = [...]
                for (start, stop), (low, high) in zip(part.bounds(saved.shape), goal):
                    first, last = max(start, low), min(stop, high)
                    source.append(slice(first - start, last - start))
                    target.append(slice(first - low, last - low))
                result[tuple(target)] = self._read_part(name, part)[tuple(source)]
            return result
