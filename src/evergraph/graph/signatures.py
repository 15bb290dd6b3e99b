"""Parses an op's signature, such as "ConcatV2(values: N*T, #axis: Tidx) -> T"."""

import re
from dataclasses import dataclass
from typing import Any

from evergraph.base import dtypes
from evergraph.base.dtypes import DType

_SIGNATURE = re.compile(r"(\w+)\((.*)\)(?: -> (.+))?")
_ARGUMENT = re.compile(r"(#)?(?:(\w+): )?(&)?(?:(\w+)\*|(\*))?(\w+)")
_FIXED_TYPES = {dtype.name: dtype for dtype in dtypes.ALL}


@dataclass(frozen=True)
class Argument:
    """One input or output, which may stand for a list of tensors."""

    name: str
    dtype: DType | None
    type_attr: str | None
    count_attr: str | None
    types_attr: str | None
    is_ref: bool
    as_python: bool

    @property
    def is_list(self) -> bool:
        return bool(self.count_attr or self.types_attr)

    def types(self, attrs: dict[str, Any]) -> list[DType]:
        if self.types_attr:
            return attrs[self.types_attr]
        dtype = attrs[self.type_attr] if self.type_attr else self.dtype
        assert dtype is not None
        count = attrs[self.count_attr] if self.count_attr else 1
        return [dtype.as_ref if self.is_ref else dtype] * count


def parse(signature: str) -> tuple[str, list[Argument], list[Argument]]:
    """The op's type, inputs and outputs."""
    found = _SIGNATURE.fullmatch(signature)
    if not found:
        raise ValueError(f"Malformed op signature {signature!r}")
    op_type, inputs, outputs = found.groups("")
    return op_type, _arguments(inputs), _arguments(outputs)


def _arguments(text: str) -> list[Argument]:
    arguments = []
    for part in text.split(", ") if text else []:
        found = _ARGUMENT.fullmatch(part)
        if not found:
            raise ValueError(f"Malformed op argument {part!r}")
        as_python, name, ref, count, mixed, kind = found.groups()
        dtype = _FIXED_TYPES.get(kind)
        type_attr = None if dtype or mixed else kind
        types_attr = kind if mixed else None
        arguments.append(
            Argument(
                name or "output", dtype, type_attr, count, types_attr, bool(ref), bool(as_python)
            )
        )
    return arguments
