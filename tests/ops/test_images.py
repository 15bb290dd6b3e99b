import colorsys
import io

import numpy as np
import pytest
from checks import assert_close, check_gradients, check_value, run
from PIL import Image

import evergraph.v1 as tf

IMAGE = np.random.RandomState(0).rand(5, 6, 3).astype(np.float32)
RAMP = np.array([0, 3, 6], np.float32).reshape(1, 1, 3, 1)


@pytest.mark.parametrize(
    ("resize", "options", "expected"),
    [
        (tf.image.resize_bilinear, {}, [0, 2.25, 4.5, 6]),
        (tf.image.resize_bilinear, {"align_corners": True}, [0, 2, 4, 6]),
        (tf.image.resize_bilinear, {"half_pixel_centers": True}, [0, 1.875, 4.125, 6]),
        (tf.image.resize_nearest_neighbor, {}, [0, 0, 3, 6]),
        (tf.image.resize_area, {}, [0, 2, 4, 6]),
    ],
)
def test_resizing_samples_where_tensorflow_does(resize, options, expected):
    check_value(lambda x: resize(x, [1, 4], **options)[0, 0, :, 0], [RAMP], expected)


@pytest.mark.parametrize(
    "linear",
    [
        lambda x: tf.image.resize_bilinear(x, [7, 4]),
        lambda x: tf.image.resize_bicubic(x, [7, 4]),
        lambda x: tf.image.resize_nearest_neighbor(x, [7, 4]),
        lambda x: tf.image.crop_and_resize(x, [[-0.2, 0.3, 0.6, 0.9]], [0], [7, 4]),
    ],
)
def test_the_gradient_is_the_adjoint(linear):
    x, weights = tf.constant(IMAGE[None]), np.random.RandomState(1).rand(1, 7, 4, 3)
    total = tf.reduce_sum(linear(x) * weights)
    assert_close(*run([total, tf.reduce_sum(tf.gradients(total, x)[0] * x)]))


def test_crops_one_way_and_pads_the_other():
    expected = np.pad(IMAGE[1:3], [[0, 0], [1, 2], [0, 0]])
    check_value(lambda x: tf.image.resize_image_with_crop_or_pad(x, 2, 9), [IMAGE], expected)


def test_colours():
    hsv = np.apply_along_axis(lambda rgb: colorsys.rgb_to_hsv(*rgb), -1, IMAGE)
    check_value(tf.image.rgb_to_hsv, [IMAGE], hsv)
    check_value(tf.image.hsv_to_rgb, [hsv], IMAGE)
    check_value(lambda x: tf.image.adjust_hue(x, 1 / 3), [IMAGE], np.roll(IMAGE, 1, -1))
    check_value(tf.image.per_image_standardization, [IMAGE], (IMAGE - IMAGE.mean()) / IMAGE.std())


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_is_lossless(dtype, channels):
    pixels = np.random.RandomState(0).randint(0, np.iinfo(dtype).max, (3, 4, channels), dtype)
    assert_close(run(tf.image.decode_png(tf.image.encode_png(pixels), dtype=dtype)), pixels)


def test_a_cut_jpeg_is_an_error():
    data = run(tf.image.encode_jpeg(np.uint8(IMAGE * 255)))
    assert run(tf.image.decode_jpeg(data, ratio=2)).shape == (3, 3, 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Invalid JPEG"):
        run(tf.image.decode_jpeg(data[:-30]))


def test_suppression_drops_overlapping_boxes():
    boxes = [[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 5, 1, 6]]
    assert_close(run(tf.image.non_max_suppression(boxes, [0.8, 0.9, 0.1], 3)), [1, 2])


def test_a_sampled_box_covers_the_object():
    found = tf.image.sample_distorted_bounding_box(
        [40, 60, 3], [[[0.4, 0.4, 0.6, 0.6]]], seed=1, min_object_covered=1.0
    )
    begin, size, _ = run(found)
    assert (begin[:2] <= [16, 24]).all() and ((begin + size)[:2] >= [24, 36]).all()
    assert size[0] * size[1] < 40 * 60


@pytest.mark.parametrize(
    ("kind", "shape"), [("GIF", (1, 2, 2, 3)), ("BMP", (2, 2, 3)), ("PNG", (2, 2, 3))]
)
def test_decode_image_tells_the_format(kind, shape):
    file = io.BytesIO()
    Image.new("RGB", (2, 2), "red").save(file, kind)
    assert_close(
        run(tf.image.decode_image(file.getvalue(), dtype=tf.float32)),
        np.broadcast_to([1, 0, 0], shape),
    )


def test_hsv_gradient():
    check_gradients(tf.image.rgb_to_hsv, IMAGE, order=1)


def test_an_overlap_at_the_threshold_suppresses():
    assert_close(
        run(tf.image.non_max_suppression([[0, 0, 1, 1], [0, 0, 1, 0.5]], [0.9, 0.8], 3)), [0]
    )
