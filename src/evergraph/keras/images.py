"""Keras-Preprocessing's image tools, with the backend's data format and type as defaults."""

import functools
import inspect
from typing import Any

from keras_preprocessing import image

from evergraph.keras import state


def _following_backend(function: Any) -> Any:
    signature = inspect.signature(function)

    @functools.wraps(function)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs)
        for name, default in ("data_format", state.image_data_format()), ("dtype", state.floatx()):
            if name in signature.parameters and given.arguments.get(name) is None:
                given.arguments[name] = default
        return function(*given.args, **given.kwargs)

    return with_defaults


array_to_img = _following_backend(image.array_to_img)
img_to_array = _following_backend(image.img_to_array)
save_img = _following_backend(image.save_img)


class ImageDataGenerator(image.ImageDataGenerator):
    __init__ = _following_backend(image.ImageDataGenerator.__init__)
