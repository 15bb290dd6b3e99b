"""A PNG survives a round trip through a file, and tf.image converts, crops, pads and standardizes
it.
"""

import numpy as np
import tensorflow as tf

pixels = np.random.RandomState(0).randint(0, 256, (3, 4, 3)).astype(np.uint8)
with tf.Session() as sess:
    sess.run(tf.write_file("picture.png", tf.image.encode_png(pixels)))
    contents = tf.read_file("picture.png")
    image = tf.image.decode_png(contents, channels=3)
    print(sess.run(contents)[:4], image.shape.as_list(), bool((sess.run(image) == pixels).all()))
    print(sess.run(tf.image.decode_png(contents, channels=4))[0, 0].tolist())
    floats = tf.image.convert_image_dtype(image, tf.float32)
    for name, y in [
        ("float", floats),
        ("back", tf.image.convert_image_dtype(floats * 1.3, tf.uint8, saturate=True)),
        ("gray", tf.image.rgb_to_grayscale(floats)),
        ("flip", tf.image.flip_left_right(image)),
        ("crop or pad", tf.image.resize_image_with_crop_or_pad(image, 4, 1)),
        ("resize", tf.image.resize_images(image, [2, 3])),
        ("standardize", tf.image.per_image_standardization(tf.to_float(image))),
        ("contrast", tf.image.adjust_contrast(floats, 0.5)),
    ]:
        value = sess.run(y)
        print(name, value.dtype.name, value.shape, value[:, :, 0].tolist())
    try:
        sess.run(tf.image.decode_png(b"not a picture"))
    except tf.errors.InvalidArgumentError:
        print("InvalidArgumentError")
