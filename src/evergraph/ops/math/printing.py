"""Ops that show values while a graph runs."""

import logging
import pprint
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evergraph.base import nest
from evergraph.graph import Effect, OpDef, Operation, SparseTensor, Tensor, attr, has_dtype
from evergraph.ops.arrays.common import invalid
from evergraph.ops.context import Context

__all__ = ["timestamp", "Print", "print_v2", "string_format"]

_ESCAPES = {10: "\\n", 13: "\\r", 9: "\\t", 34: '\\"', 39: "\\'", 92: "\\\\"}


def _element(value: Any) -> str:
    if isinstance(value, bytes):
        return "".join(
            _ESCAPES.get(c) or (chr(c) if 32 <= c < 127 else f"\\{c:03o}") for c in value
        )
    if isinstance(value, np.floating):
        short, exact = (15, 17) if value.itemsize == 8 else (6, 9)
        text = f"{value:.{short}g}"
        return text if type(value)(text) == value else f"{float(value):.{exact}g}"
    if isinstance(value, np.complexfloating):
        return f"({_element(value.real)},{_element(value.imag)})"
    return str(int(value)) if isinstance(value, np.bool_) else str(value)


def leading_elements(array: np.ndarray, limit: int) -> str:
    """The first `limit` elements, as tf.Print and tf.Assert show them."""
    left = array.size if limit < 0 else limit
    more = "..." if array.size > left else ""

    def inside(part: np.ndarray) -> Iterator[str]:
        nonlocal left
        if part.ndim <= 1:
            shown = part.reshape(-1)[:left]
            left -= len(shown)
            yield " ".join(map(_element, shown))
            yield "..." * (array.ndim > 1 and len(shown) < part.size)
            return
        for row in part:
            if left:
                yield from ("[", *inside(row), "]")

    return "".join(inside(array)) + more


def _edge_elements(array: np.ndarray, edge: int, depth: int = 0) -> str:
    """Up to `edge` elements from both ends of each axis, as tf.print shows them."""
    if array.ndim == 0:
        text = _element(array[()])
        return f'"{text}"' if array.dtype == object else text
    count = len(array)
    cut = 0 <= edge < count / 2
    places = [*range(edge), None, *range(count - edge, count)] if cut else range(count)
    parts = ("..." if i is None else _edge_elements(array[i, ...], edge, depth + 1) for i in places)
    gap = " " if array.ndim == 1 else "\n" * (array.ndim - 1) + " " * (depth + 1)
    return f"[{gap.join(parts)}]"


PRINT = OpDef(
    "Print(input: T, data: *U) -> T",
    effect=Effect.STATE,
    on_host=True,
    message=attr.STRING(""),
    first_n=attr.INT(-1),
    summarize=attr.INT(3),
)
PRINT.shape(lambda x, data: x.shape)
PRINT.gradient(lambda op, grad: [grad] + [None] * len(op.inputs[1:]))


def Print(
    input_: Any,
    data: Sequence[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`, from an op that also prints `data` to stderr each time it runs."""
    return PRINT(input_, data, message=message, first_n=first_n, summarize=summarize, name=name)


@PRINT.kernel
def _(x: Any, data: list[np.ndarray], *, op: Operation, context: Context) -> Any:
    printed = context.private(op, lambda: [0])
    if not 0 <= op.attrs["first_n"] <= printed[0]:
        printed[0] += 1
        shown = "".join(f"[{leading_elements(each, op.attrs['summarize'])}]" for each in data)
        print(op.attrs["message"] + shown, file=sys.stderr, flush=True)
    return x


STRING_FORMAT = OpDef(
    "StringFormat(inputs: *T) -> string",
    on_host=True,
    template=attr.STRING("%s"),
    placeholder=attr.STRING("%s"),
    summarize=attr.INT(3),
)


def string_format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    inputs = [inputs] if has_dtype(inputs) else list(inputs)
    attrs = {"template": template, "placeholder": placeholder, "summarize": summarize}
    return STRING_FORMAT(inputs, name=name, **attrs)


@STRING_FORMAT.shape
def _(inputs: list[Tensor], *, template: str, placeholder: str) -> Any:
    if (count := template.count(placeholder)) != len(inputs):
        raise ValueError(
            f"{count} placeholder(s) in template does not match {len(inputs)} tensor(s)"
        )
    return []


@STRING_FORMAT.kernel
def _(inputs: list[np.ndarray], *, template: str, placeholder: str, summarize: int) -> bytes:
    shown = [_edge_elements(each, summarize) for each in inputs] + [""]
    return attr.encode("".join(a + b for a, b in zip(template.split(placeholder), shown)))


PRINT_V2 = OpDef(
    "PrintV2(input: string)",
    effect=Effect.STATE,
    output_stream=attr.STRING("stderr"),
    end=attr.STRING("\n"),
)
_LOG_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}


@PRINT_V2.kernel
def _(value: np.ndarray, *, output_stream: str, end: str, context: Context) -> tuple[()]:
    text = value.item().decode(errors="replace")
    if output_stream in ("stdout", "stderr"):
        print(text, end=end, file=getattr(sys, output_stream), flush=True)
    elif output_stream.startswith("file://"):
        with open(context.checked_path(output_stream.removeprefix("file://")), "a") as file:
            file.write(text + end)
    elif (level := _LOG_LEVELS.get(output_stream.removeprefix("log(").rstrip(")"))) is not None:
        logging.getLogger("tensorflow").log(level, "%s", text)
    else:
        raise invalid(f"Unknown output stream: {output_stream}")
    return ()


def _stream_name(stream: Any) -> str:
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    if stream is None or stream in (sys.stderr, sys.__stderr__):
        return "stderr"
    if stream in (sys.stdout, sys.__stdout__):
        return "stdout"
    level = getattr(stream, "__name__", None)
    level = "warning" if level == "warn" else level
    if level not in _LOG_LEVELS:
        raise ValueError(
            f"Unsupported output stream {stream!r}. Give sys.stdout, sys.stderr, tf.logging.info, "
            "tf.logging.warning, tf.logging.error or 'file://<path>'."
        )
    return f"log({level})"


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def print_v2(
    *inputs: Any,
    output_stream: Any = None,
    name: str | None = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
) -> Operation:
    mark, tensors = "{\0}", []

    def marked(item: Any) -> Any:
        if isinstance(item, SparseTensor):
            tensors.extend([item.indices, item.values, item.dense_shape])
            return _Verbatim(f"'SparseTensor(indices={mark}, values={mark}, shape={mark})'")
        if has_dtype(item):
            tensors.append(item)
            return _Verbatim(mark)
        return item

    if len(inputs) == 1 and has_dtype(inputs[0]) and inputs[0].dtype.kind == "s":
        text = inputs[0] if inputs[0].shape.rank == 0 else None
    else:
        text = None
    if text is None:
        parts = [nest.map_structure(marked, each) for each in inputs]
        template = sep.join(p if isinstance(p, str) else pprint.pformat(p) for p in parts)
        text = string_format(template, tensors, mark, 3 if summarize is None else summarize)
    return PRINT_V2(text, output_stream=_stream_name(output_stream), end=end, name=name)


TIMESTAMP = OpDef("Timestamp() -> ts: float64", effect=Effect.STATE, on_host=True)
TIMESTAMP.shape(lambda: [])
TIMESTAMP.kernel(time.time)


def timestamp(name: str | None = None) -> Tensor:
    return TIMESTAMP(name=name)
