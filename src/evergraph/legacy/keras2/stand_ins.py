"""The kind of class that Keras 2.2 has in place of one of tf.keras."""

import abc
import copyreg
from typing import Any


class StandsFor(abc.ABCMeta):
    """Whatever is an instance of the tf.keras class is one of its stand-in too.

    It is an ABCMeta only so that a program's layer may be one. No method has to be implemented.
    """

    def __init__(cls, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        cls.__abstractmethods__ = frozenset()

    def __repr__(cls) -> str:
        """Libraries tell kinds of model apart by this text."""
        path = vars(cls).get("_shown_as")
        return f"<class '{path}'>" if path else super().__repr__()

    def __instancecheck__(cls, instance: Any) -> bool:
        original = vars(cls).get("_original")
        return isinstance(instance, original) if original else super().__instancecheck__(instance)

    def __subclasscheck__(cls, other: Any) -> bool:
        original = vars(cls).get("_original")
        return issubclass(other, original) if original else type.__subclasscheck__(cls, other)


# A class that was made on demand is pickled as the call that makes it.
copyreg.pickle(StandsFor, lambda cls: vars(cls).get("_made_by", cls.__qualname__))
