"""Image files give the pixels that TensorFlow 1.15 gave.

decoded_images.npz holds small synthetic files under their names, and under `name|op|options` what
TensorFlow made of each.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf

RECORDED = dict(np.load(Path(__file__).with_name("decoded_images.npz")))


@pytest.mark.parametrize("key", [key for key in RECORDED if "|" in key])
def test_pixels_are_tensorflows(key):
    name, op, options = key.split("|")
    pixels = run(getattr(tf.image, op)(RECORDED[name].tobytes(), **json.loads(options)))
    assert pixels.dtype == RECORDED[key].dtype
    allowed = 4 if name.startswith("oddly") else 0  # docs/input.md gives this limit.
    assert_close(pixels.astype(float), RECORDED[key], rtol=0, atol=allowed)


def test_a_jpeg_that_is_cut_short_says_so_and_can_be_recovered():
    whole, cut = (RECORDED[name].tobytes() for name in ("colour 4:2:0", "cut short"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="cut short, with 14 of 37 rows"):
        run(tf.image.decode_jpeg(cut))
    recovered = run(tf.image.decode_jpeg(cut, try_recover_truncated=True))
    assert_close(recovered[:14], run(tf.image.decode_jpeg(whole))[:14])


@pytest.mark.parametrize("kind", [b"zTXt", b"iCCP", b"acTL", b"pHYs"])
def test_metadata_never_stops_a_png(kind):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    plain = run(tf.image.encode_png(pixels))
    body = kind + b"name\0\0" + zlib.compress(b"0123456789" * 200000)
    for checksum in (zlib.crc32(body), 0):
        chunk = (len(body) - 4).to_bytes(4, "big") + body + checksum.to_bytes(4, "big")
        assert_close(run(tf.image.decode_png(plain[:33] + chunk + plain[33:])), pixels)


@pytest.mark.parametrize("name", ["progressive", "plain CMYK", "16-bit sRGB PNG", "32-bit BMP"])
def test_a_damaged_file_decodes_or_is_an_invalid_argument(name, session):
    data, rng, refused = tf.placeholder(tf.string), np.random.RandomState(0), 0
    image = tf.image.decode_image(data)
    for trial in range(60):
        damaged = RECORDED[name][: rng.randint(900) if trial % 3 == 0 else None].copy()
        damaged[rng.randint(min(len(damaged), 200))] = rng.randint(256)
        try:
            assert session.run(image, {data: damaged.tobytes()}).ndim == 3
        except tf.errors.InvalidArgumentError as error:
            assert "Invalid" in error.message or "Expected image" in error.message
            refused += 1
    assert refused


def test_a_smooth_16_bit_png_is_small_and_exact():
    ramp = np.add.outer(np.arange(128), np.arange(256))[..., None].repeat(3, 2).astype("u2") * 100
    data = run(tf.image.encode_png(ramp))
    assert len(data) < ramp.nbytes // 100
    assert_close(run(tf.image.decode_png(data, dtype=tf.uint16)), ramp)
