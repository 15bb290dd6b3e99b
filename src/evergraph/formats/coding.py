"""Varints and masked CRC-32C, which all the binary formats share."""

from typing import Any

import google_crc32c


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The value at `position`, and the position after it."""
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("a varint does not end")


def read_varints(data: bytes, count: int, position: int = 0) -> tuple[list[int], int]:
    if count > len(data) - position:
        raise ValueError(f"{count} lengths cannot fit in {len(data) - position} bytes")
    values = []
    for _ in range(count):
        value, position = read_varint(data, position)
        values.append(value)
    return values, position


def crc(data: Any, previous: int = 0) -> int:
    """CRC-32C of bytes or of a contiguous array, going on from that of what came before."""
    return google_crc32c.extend(previous, data)


def mask(checksum: int) -> int:
    return (((checksum >> 15) | (checksum << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc(data: Any) -> int:
    return mask(crc(data))
