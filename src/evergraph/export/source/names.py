"""Python names for what a model's file names. Nothing else of its text reaches the source."""

import keyword
import re
from collections.abc import Container

import torch

from evergraph.export import helpers

HELPERS = {
    name: value
    for name, value in vars(helpers).items()
    if getattr(value, "__module__", "").startswith(helpers.__name__)
}
# What the written code refers to, which no variable or class may hide.
GLOBALS = frozenset(
    {"self", "torch", "nn", "F", "Tensor", "Path", "Sequence", "Sizes", "Model", "load", "scope"}
    | {"int", "bool", "len", "max", "min", "abs", "range", "super", "load_file", *HELPERS}
)
ATTRIBUTES = frozenset(dir(torch.nn.ModuleDict()))


def identifier(text: str, otherwise: str = "x") -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:80] or otherwise
    return f"{otherwise}_{name}" if name[0].isdigit() else name


def snake_case(text: str) -> str:
    return identifier(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text)).lower()


def camel_case(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in identifier(text, "part").split("_"))


def stem(name: str) -> str:
    """A name without the number that made it unique."""
    return re.sub(r"_\d+$", "", name)


def unused(name: str, *taken: Container[str], joint: str = "_") -> str:
    found, number = name, 0
    while keyword.iskeyword(found) or any(found in each for each in taken):
        number += 1
        found = f"{name}{joint}{number + name[0].isupper()}"
    return found
