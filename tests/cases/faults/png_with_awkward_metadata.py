"""Metadata never stops a PNG from being read: an editor's long history, a bad checksum in
a note.
"""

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


extras = [
    (
        "long text",
        chunk(b"zTXt", b"Raw profile type xmp\0\0" + zlib.compress(b"0123456789" * 150000)),
    ),
    ("large profile", chunk(b"iCCP", b"printer\0\0" + zlib.compress(b"0123456789" * 150000))),
    ("bad checksum in a note", chunk(b"tEXt", b"Software\0paint")[:-4] + b"\0\0\0\0"),
]
with tf.Session() as sess:
    for name, extra in extras:
        try:
            print(name, sess.run(tf.image.decode_png(png(extra), channels=3)).ravel().tolist())
        except tf.errors.OpError as error:
            print(name, type(error).__name__)
