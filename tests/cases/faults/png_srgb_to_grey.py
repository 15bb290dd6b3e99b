"""Most editors and screenshots tag a PNG as sRGB. Its grey levels follow that tag."""

import struct
import zlib

import tensorflow as tf


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(extra):
    """One row: red, green, blue and orange."""
    row = bytes([0, 255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 128, 0])
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 4, 1, 8, 2, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(row)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + header + extra + body


tags = [
    ("plain", b""),
    ("sRGB", chunk(b"sRGB", b"\0")),
    ("gAMA", chunk(b"gAMA", struct.pack(">I", 45455))),
]
with tf.Session() as sess:
    for name, extra in tags:
        print(name, sess.run(tf.image.decode_png(png(extra), channels=1)).ravel().tolist())
