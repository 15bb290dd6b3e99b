"""tf.image and tf.contrib.image."""

from snippets.inputs import flag, image, tf, w, x


def resize_by_each_method():
    return [
        tf.image.resize_images(x(2, 5, 4, 2), [7, 9], m, a)
        for m in (0, 1, 2)
        for a in (False, True)
    ]


def resize_by_area():
    return [tf.image.resize_images(image(5, 7, 2), [3, 4], 3, a) for a in (False, True)]


def resize_keeping_aspect_or_to_a_tensor():
    return [
        tf.image.resize_images(image(8, 6, 2), (4, 4), preserve_aspect_ratio=True),
        tf.image.resize_images(x(2, 4, 4, 1), tf.shape(x(2, 6, 3, 1))[1:3]),
    ]


def resize_of_bytes():
    return [
        tf.image.resize_images(tf.cast(255 * image(4, 4, 3), tf.uint8), [6, 6], m) for m in (0, 1)
    ]


def resize_with_half_pixel_centers():
    return [
        f(x(2, 5, 4, 2), [7, 3], half_pixel_centers=True)
        for f in (
            tf.image.resize_bilinear,
            tf.image.resize_nearest_neighbor,
            tf.image.resize_bicubic,
        )
    ]


def resize_to_dimensions():
    v = x(2, 3, 4, 1)
    return tf.image.resize_nearest_neighbor(v, [v.shape[1] * 2, v.shape[2] * 2])


def resize_to_a_tensor_shape():
    v = x(2, 3, 4, 1)
    return tf.image.resize_bilinear(v, v.shape[1:3])


def resize_to_a_partly_known_size():
    v = x(2, 3, 4, 1)
    return tf.image.resize_images(v, [tf.shape(v)[1] * 2, 5])


def crop_or_pad():
    return [
        tf.image.resize_image_with_crop_or_pad(image(5, 4, 2), 3, 7),
        tf.image.resize_image_with_crop_or_pad(x(2, 5, 4, 2), flag(6), 2),
        tf.image.resize_image_with_pad(image(5, 4, 2), 8, 4),
    ]


def crops_and_padding():
    return [
        tf.image.central_crop(image(9, 7, 2), 0.6),
        tf.image.central_crop(x(2, 8, 8, 1), 0.875),
        tf.image.pad_to_bounding_box(image(2, 3, 1), 1, 2, 5, 5),
        tf.image.crop_to_bounding_box(x(2, 5, 5, 1), 1, 2, 3, 2),
    ]


def crop_and_resize():
    return [
        tf.image.crop_and_resize(
            x(2, 6, 5, 2), w(3, 4) * 0.5 + [0.2, 0.2, 0.7, 0.7], [0, 1, 1], [3, 2], m, 0.5
        )
        for m in ("bilinear", "nearest")
    ]


def crop_and_resize_to_one_pixel():
    return tf.image.crop_and_resize(x(2, 6, 5, 2), image(2, 4), box_ind=[0, 1], crop_size=[1, 1])


def glimpses():
    return [
        tf.image.extract_glimpse(image(2, 8, 8, 1), [2, 3], [[0.1, -0.2], [0.0, 0.3]]),
        tf.image.extract_glimpse(image(2, 8, 8, 1), [2, 2], [[3.0, 4.0], [4.0, 3.0]], False, False),
    ]


def patches():
    return tf.extract_image_patches(w(2, 6, 5, 2), [1, 3, 2, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME")


def flips_and_standardization():
    return [
        f(x(2, 3, 4, 2))
        for f in (
            tf.image.flip_left_right,
            tf.image.flip_up_down,
            tf.image.transpose_image,
            tf.image.rot90,
            tf.image.per_image_standardization,
        )
    ]


def quarter_turns():
    return [tf.image.rot90(image(3, 4, 2), k) for k in (0, 2, 3, flag(1), -1)]


def colour_spaces():
    return [
        f(image(3, 4, 3))
        for f in (
            tf.image.rgb_to_grayscale,
            tf.image.rgb_to_hsv,
            tf.image.hsv_to_rgb,
            tf.image.rgb_to_yuv,
            tf.image.yuv_to_rgb,
            tf.image.rgb_to_yiq,
            tf.image.yiq_to_rgb,
        )
    ]


def brightness_and_gamma():
    return [
        tf.image.adjust_brightness(image(3, 4, 3), 0.3),
        tf.image.adjust_gamma(image(3, 4, 3), 0.7, 2.0),
        tf.image.grayscale_to_rgb(image(2, 3, 1)),
    ]


def contrast_hue_and_saturation():
    return [
        tf.image.adjust_contrast(image(2, 3, 4, 3), 1.7),
        tf.image.adjust_hue(image(3, 4, 3), -0.2),
        tf.image.adjust_saturation(image(3, 4, 3), 1.5),
    ]


def hue_and_saturation_out_of_range():
    return [
        tf.image.adjust_hue(255 * image(3, 4, 3), 0.1),
        tf.image.adjust_saturation(255 * image(3, 4, 3), 0.5),
        tf.image.adjust_saturation(w(3, 4, 3), 0.5),
    ]


def adjustments_of_bytes():
    v = tf.cast(255 * image(3, 4, 3), tf.uint8)
    return [
        tf.image.adjust_brightness(v, 0.2),
        tf.image.adjust_contrast(v, 1.5),
        tf.image.adjust_hue(v, 0.1),
        tf.image.rgb_to_grayscale(v),
    ]


def converting_types():
    return [
        tf.image.convert_image_dtype(w(3, 4, 3), tf.uint8, saturate=True),
        tf.image.convert_image_dtype(image(3, 4, 3), tf.uint16),
        tf.image.convert_image_dtype(tf.constant([3, 200], tf.uint8), tf.int16),
    ]


def measures_and_edges():
    return [
        tf.image.psnr(image(2, 4, 4, 3), image(2, 4, 4, 3, seed=1), 1.0),
        tf.image.total_variation(x(2, 4, 4, 3)),
        tf.image.image_gradients(x(2, 4, 4, 1)),
        tf.image.sobel_edges(w(2, 4, 4, 1)),
    ]


def ssim():
    return tf.image.ssim(image(2, 12, 13, 2), image(2, 12, 13, 2, seed=1), 1.0)


def multiscale_ssim():
    v = image(1, 23, 24, 1)
    return tf.image.ssim_multiscale(v, v * v, 1.0, power_factors=(0.3, 0.7))


def non_max_suppression():
    return [
        tf.image.non_max_suppression(image(12, 4), image(12, seed=1), 5, 0.2),
        tf.image.non_max_suppression(image(12, 4), image(12, seed=1), 9, 0.2, 0.5),
        tf.image.non_max_suppression_padded(
            image(12, 4), image(12, seed=1), 11, 0.1, pad_to_max_output_size=True
        ),
    ]


def combined_non_max_suppression():
    return list(
        tf.image.combined_non_max_suppression(
            tf.sort(image(2, 6, 1, 4)), image(2, 6, 3, seed=1), 2, 5, 0.3, 0.2
        )
    )


def drawing_boxes():
    return tf.image.draw_bounding_boxes(
        image(1, 8, 8, 3), [[[0.1, 0.2, 0.7, 0.9], [0.3, 0.0, 1.0, 0.5]]]
    )


def rotate():
    return [
        tf.contrib.image.rotate(image(2, 5, 6, 1), [0.3, -1.0], m) for m in ("NEAREST", "BILINEAR")
    ]


def translate_and_transform():
    return [
        tf.contrib.image.translate(image(5, 6, 2), [1.5, -1.0], "BILINEAR"),
        tf.contrib.image.transform(
            image(5, 6), [1.1, 0.1, 0.3, -0.1, 0.9, 0.2, 0.01, 0.0], "BILINEAR"
        ),
    ]


def dense_warp():
    return tf.contrib.image.dense_image_warp(w(2, 5, 6, 2), 2 * w(2, 5, 6, 2, seed=3))


def splines():
    return [
        tf.contrib.image.interpolate_spline(
            w(2, 6, 2), w(2, 6, 3, seed=2), w(2, 4, 2, seed=3), order, 0.1
        )
        for order in (1, 2, 3, 4)
    ]


def sparse_warp():
    return tf.contrib.image.sparse_image_warp(
        w(1, 6, 7, 2), 5 * image(1, 4, 2), 5 * image(1, 4, 2) + 0.3 * w(1, 4, 2)
    )


def sparse_warp_with_boundary_points():
    return tf.contrib.image.sparse_image_warp(
        w(2, 6, 7, 1), 2 + image(2, 1, 2), 2 + image(2, 1, 2, seed=1), num_boundary_points=2
    )


def connected_components():
    return [
        tf.contrib.image.connected_components(image(2, 6, 7) > 0.5),
        tf.contrib.image.connected_components(tf.cast(3 * image(5, 5), tf.int32)),
    ]


def bipartite_match():
    return [
        tf.contrib.image.bipartite_match(image(4, 5), rows, k)
        for rows, k in ((-1, -1), (3, -1), (4, 2))
    ]


def resampler():
    return tf.contrib.resampler.resampler(w(2, 5, 6, 2), 4 * w(2, 3, 4, 2, seed=3) + 2)


def resampler_with_an_open_batch():
    return tf.contrib.resampler.resampler(x(2, 5, 6, 2), 4 * x(2, 7, 2, seed=3) + 2)
