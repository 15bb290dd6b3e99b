"""A dataset's function on images gives what the same ops give in an ordinary run."""

import numpy as np
import pytest
from checks import assert_close, run
from pipelines import elements

import evergraph.v1 as tf
from evergraph.runtime import postponing

PIXELS = np.random.RandomState(0).randint(0, 256, [5, 20, 31, 3]).astype(np.uint8)


def floats(image):
    return tf.image.convert_image_dtype(image, tf.float32)


def resized(image):
    return tf.image.resize_images(image, [9, 40])


def used_twice(image):
    image = floats(image)
    return resized(image) + tf.reduce_mean(image)


@pytest.mark.parametrize(
    "prepare, waits",
    [
        (lambda x: resized(floats(x)), True),
        (lambda x: resized(tf.cast(x, tf.float32)[2:, ::-2]), True),
        (lambda x: resized(tf.image.central_crop(floats(x), 0.5)) * 2 - 1, True),
        (lambda x: resized(tf.image.flip_left_right(floats(x))), True),
        (lambda x: resized(floats(x) * [1, 2, 3]), False),
        (lambda x: resized(tf.square(floats(x))), False),
        (used_twice, False),
    ],
)
def test_bytes_become_floats_after_a_resize(monkeypatch, prepare, waits):
    moves, move = [], postponing._convert_last
    monkeypatch.setattr(postponing, "_convert_last", lambda *given: moves.append(move(*given)))
    found = elements(tf.data.Dataset.from_tensor_slices(PIXELS).map(prepare, 2))
    assert_close(np.float32(found), np.stack(run([prepare(tf.constant(x)) for x in PIXELS])))
    assert bool(moves) == waits


def test_a_random_crop_and_flip_take_a_window_of_either_side():
    def prepare(x):
        window = tf.random_crop(floats(x), [19, 31, 3], seed=1)
        return tf.image.resize_bilinear([tf.image.random_flip_left_right(window, 2)], [19, 31])[0]

    choices = [PIXELS[0, top : top + 19, ::way] / 255 for top in (0, 1) for way in (1, -1)]
    found = elements(tf.data.Dataset.from_tensors(PIXELS[0]).repeat(40).map(prepare, 2))
    taken = [[np.allclose(image, each) for each in choices].index(True) for image in found]
    assert set(taken) == {0, 1, 2, 3}
