"""Help for the public functions that are made by other functions."""

from typing import TypeVar

Made = TypeVar("Made")


def documented(function: Made, text: str) -> Made:
    function.__doc__ = text
    return function
