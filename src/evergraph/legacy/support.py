"""What rewritten modules call, through the builtin `__evergraph__`."""

import contextlib
import importlib
import importlib.util
import sys
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from evergraph.legacy import upgraded
from evergraph.legacy.absent_imports import absent
from evergraph.legacy.dropped import (
    calls,
    float_sizes,
    frames,
    games,
    generated_protos,
    lookup as dropped,
    promotion,
    table,
)
from evergraph.legacy.python2 import builtins as python2, library as python2_library, lists, strings
from evergraph.legacy.snippets import code as evaluated

__all__ = [
    "absent",
    "upgraded",
    "evaluated",
    "generated_protos",
    "calls",
    "promotion",
    "dropped",
    "float_sizes",
    "frames",
    "games",
    "lists",
    "python2",
    "python2_library",
    "strings",
]


def _package_that_holds(name: str, importer: dict[str, Any], python2: bool) -> str:
    """ "package." if `import NAME` means a neighbour: first choice in Python 2, last in 3."""
    package, top = importer.get("__package__"), name.partition(".")[0]
    folders = getattr(sys.modules.get(package or ""), "__path__", None)
    spec = PathFinder.find_spec(f"{package}.{top}", folders) if folders and top else None
    if spec is None or spec.origin is None:
        return ""
    if not python2 and (top in sys.modules or importlib.util.find_spec(top)):
        return ""
    return f"{package}."


def _imported(name: str, python2: bool) -> tuple[ModuleType, str]:
    importer = sys._getframe(2).f_globals
    if name.startswith("."):
        return importlib.import_module(name, importer.get("__package__")), ""
    prefix = _package_that_holds(name, importer, python2)
    return dropped.module(prefix + name), prefix


def import_module(name: str, python2: bool, top: bool) -> ModuleType:
    """`import NAME` if `top`, else `import NAME as ...`."""
    module, prefix = _imported(name, python2)
    return sys.modules[prefix + name.partition(".")[0]] if top and "." in name else module


def import_from(name: str, attribute: str, python2: bool, is_adapted: bool) -> Any:
    module, prefix = _imported(name, python2)
    if is_adapted and not prefix:
        return dropped.attribute(module, f"{name}.{attribute}")
    with contextlib.suppress(AttributeError):
        return getattr(module, attribute)
    if hasattr(module, "__path__"):
        return importlib.import_module(f"{module.__name__}.{attribute}")
    raise ImportError(f"cannot import name {attribute!r} from {name!r}", name=name)


def import_all(name: str, python2: bool) -> None:
    module, prefix = _imported(name, python2)
    namespace = sys._getframe(1).f_globals
    if sys.modules.get(module.__name__) is module:
        exec(f"from {module.__name__} import *", namespace)
    else:
        namespace.update({each: getattr(module, each) for each in dropped.public_names(module)})
    for path, reference in table.NAMES.items():
        owner, _, old = path.rpartition(".")
        # Such a star never brought `float`, or modules that the library itself imported.
        is_exported = not reference.startswith("builtins:") and not reference.endswith(":")
        if owner == prefix + name and is_exported:
            namespace[old] = dropped.attribute(module, path)


def as_number(value: Any) -> Any:
    """The element of an array that has only one; anything else as it is."""
    numpy = sys.modules.get("numpy")
    is_lone = numpy and isinstance(value, numpy.ndarray) and value.size == 1
    return value.flat[0] if is_lone else value


def of_number(convert: Any) -> Any:
    return lambda value: convert(as_number(value))


def percent(template: str, values: Any, is_python2: bool) -> str:
    """`template % values`."""
    items = values if isinstance(values, tuple) else (values,)
    if is_python2 and "%r" not in template and any(type(each) is bytes for each in items):
        values = items = tuple(python2.text_of(e) if type(e) is bytes else e for e in items)
    if is_python2 and any(type(each) is float for each in items):
        values = items = tuple(map(strings.shown, items))
    try:
        return template % values
    except TypeError:
        if all(as_number(each) is each for each in items):
            raise
    return template % tuple(map(as_number, items))


def store(value: Any, whole: Any, key: Any) -> None:
    """`whole[key] = value`."""
    try:
        whole[key] = value
        return
    except OverflowError:  # Integers wrapped around, so -1 in an array of bytes was 255.
        if not hasattr(whole, "dtype"):
            raise
        value = sys.modules["numpy"].array(value).astype(whole.dtype)
    except (TypeError, ValueError):
        if as_number(value) is value:
            raise
    whole[key] = as_number(value)


class _Stored:
    def __init__(self, whole: Any) -> None:
        self._whole = whole

    def __getitem__(self, key: Any) -> Any:
        return self._whole[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        store(value, self._whole, key)


def stored(whole: Any) -> Any:
    """For `whole[key] += value`."""
    return _Stored(whole) if type(whole).__name__ == "ndarray" else whole


def unlike_empty_list(value: Any) -> Any:
    """`array == []` was False where the shapes do not match, as `None == []` is."""
    numpy = sys.modules.get("numpy")
    is_array = numpy and isinstance(value, numpy.ndarray)
    return None if is_array and value.size > 1 else value


def as_index(key: Any) -> Any:
    """A list of slices indexed an array as a tuple of them does."""
    return tuple(key) if type(key) is list and any(type(e) is slice for e in key) else key


def with_image_first(found: Any) -> Any:
    """OpenCV 3's `findContours` gave three results, of which programs use the last two."""
    return (None, *found) if len(found) == 2 else found
