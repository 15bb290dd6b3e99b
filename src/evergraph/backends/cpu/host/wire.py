"""Reads the features of serialized Example and SequenceExample protos, in native code.

A *span* is a row of three numbers: a record, and where a message starts and ends in it.
"""

from typing import Any

from evergraph.backends.cpu.host.common import Array
from evergraph.backends.cpu.host.language import along, native, single_at

ABSENT = -1
BYTES, FLOATS, INTEGERS = 1, 2, 3  # The fields of a Feature.
_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


@native
def _varint(text: Any, at: int) -> tuple[int, int]:
    """The number, and the place after it."""
    value, shift = text[at] & 127, 7
    while text[at] > 127:
        at += 1
        assert shift < 64
        value |= (text[at] & 127) << shift
        shift += 7
    return value, at + 1


@native
def _field(text: Any, at: int, limit: int) -> tuple[int, int, int]:
    """The tag of the field at that place, and where its contents start and end."""
    tag, start = _varint(text, at)
    form, size = tag & 7, 4 if tag & 7 == _FIXED32 else 8
    if (form == _VARINT) | (form == _SIZED):
        number, after = _varint(text, start)
        start, size = (
            after if form == _SIZED else start,
            number if form == _SIZED else after - start,
        )
    assert tag > 7 and (form <= _SIZED or form == _FIXED32) and 0 <= size <= limit - start
    return tag, start, start + size


def _message(number: int) -> int:
    return number << 3 | _SIZED


@native
def _equal(a: Any, b: Any) -> bool:
    differences = 0
    for i in along(a, b):
        differences |= a[i] ^ b[i]
    return not differences


@native
def _note_entry(
    text: Any, at: int, limit: int, keys: Array, sizes: Array, record: int, spans: Array
) -> None:
    key_start = key_end = start = end = 0
    while at < limit:
        tag, first, at = _field(text, at, limit)
        if tag == _message(1):
            key_start, key_end = first, at
        elif tag == _message(2):
            start, end = first, at
    for k in along(keys, sizes, spans):
        if sizes[k] == key_end - key_start and _equal(keys[k], text[key_start:key_end]):
            spans[k, record, 1], spans[k, record, 2] = start, end


@native
def find_keys(records: Array, field: int, keys: Array, sizes: Array, spans: Array) -> None:
    """Each key's value in the map that a field of each record holds. The last entry counts."""
    for record in along(records):
        text, at = records[record], 0
        for k in along(spans):
            spans[k, record, 0], spans[k, record, 1], spans[k, record, 2] = record, ABSENT, ABSENT
        while at < len(text):
            tag, inner, at = _field(text, at, len(text))
            while tag == _message(field) and inner < at:
                inner_tag, start, inner = _field(text, inner, at)
                if inner_tag == _message(1):
                    _note_entry(text, start, inner, keys, sizes, record, spans)


@native
def find_steps(records: Array, lists: Array, counts: Array, steps: Any) -> int:
    """Counts the Features of each FeatureList, and gives their spans if there is an array."""
    total = 0
    for i in along(lists, counts):
        text, at, limit, before = records[lists[i, 0]], lists[i, 1], lists[i, 2], total
        while at < limit:
            tag, start, at = _field(text, at, limit)
            if tag == _message(1):
                if steps is not None:
                    steps[total, 0], steps[total, 1], steps[total, 2] = lists[i, 0], start, at
                total += 1
        counts[i] = total - before
    return total


@native
def _read_list(text: Any, at: int, limit: int, kind: int, values: Any, done: int) -> int:
    while at < limit:
        tag, start, at = _field(text, at, limit)
        if tag >> 3 != 1:
            continue
        # Numbers lie the same way in one packed field as each does in its own.
        assert tag == _message(1) or tag & 7 == (_FIXED32 if kind == FLOATS else _VARINT)
        if kind == BYTES:
            assert tag == _message(1)
            if values is not None and values.dtype.kind == "O":
                values[done] = text[start:at]
            done += 1
        elif kind == FLOATS:
            assert (at - start) % 4 == 0
            for i in range((at - start) // 4):
                if values is not None and values.dtype.kind == "f":
                    values[done + i] = single_at(text, start + 4 * i)
            done += (at - start) // 4
        else:
            while start < at:
                number, start = _varint(text, start)
                if values is not None and values.dtype.kind == "i":
                    values[done] = number
                done += 1
            assert start == at
    return done


@native
def read_features(records: Array, spans: Array, kind: int, counts: Array, values: Any) -> int:
    """Counts each Feature's values, and reads them if there is an array. A Feature with no list
    counts as ABSENT. Gives the total, or minus the kind of a list that is not of the right one."""
    total = 0
    for i in along(spans, counts):
        text, at, limit, before = records[spans[i, 0]], spans[i, 1], spans[i, 2], total
        counts[i] = ABSENT
        while at < limit:
            tag, start, at = _field(text, at, limit)
            if tag == _message(kind):
                total = _read_list(text, start, at, kind, values, total)
                counts[i] = total - before
            elif tag & 7 == _SIZED and tag >> 3 <= INTEGERS:
                return -(tag >> 3)
    return total
