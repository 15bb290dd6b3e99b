"""Python's standard library, PyYAML and Jinja, as they were."""

import html
import importlib
import importlib.util
import inspect
import numbers
import random
import re
import sys
from collections.abc import Callable, Iterable, Set
from types import ModuleType
from typing import Any

from evergraph.legacy.python2.files import as_text


def escape_html(s: str, quote: bool = False) -> str:
    escaped = html.escape(s, quote=False)
    return escaped.replace('"', "&quot;") if quote else escaped


def formatargspec(
    args: Any, varargs: Any = None, varkw: Any = None, defaults: Any = None, kwonlyargs: Any = (),
    kwonlydefaults: Any = None, annotations: Any = None, *,
    formatvalue: Callable[[Any], str] = lambda value: f"={value!r}",
) -> str:  # fmt: skip
    values = dict(zip(reversed(args), reversed(defaults or ()))) | (kwonlydefaults or {})
    kinds = {key: inspect.formatannotation(x) for key, x in (annotations or {}).items()}

    def shown(name: str) -> str:
        text = f"{name}: {kinds[name]}" if name in kinds else name
        return text + formatvalue(values[name]) if name in values else text

    star = [f"*{shown(varargs)}"] if varargs else ["*"] * bool(kwonlyargs)
    parts = [*map(shown, args), *star, *map(shown, kwonlyargs or ())]
    parts += [f"**{shown(varkw)}"] if varkw else []
    return f"({', '.join(parts)})" + (f" -> {kinds['return']}" if "return" in kinds else "")


def join(words: Iterable[str], sep: str = " ") -> str:
    return sep.join(words)


def load_source(name: str, pathname: str, file: Any = None) -> ModuleType:
    from evergraph.legacy.loader import AdaptingLoader

    loader = AdaptingLoader(name, pathname)
    spec = importlib.util.spec_from_file_location(name, pathname, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _whole(number: Any) -> Any:
    return int(number) if isinstance(number, float) and number.is_integer() else number


def randint(a: Any, b: Any) -> int:
    return random.randint(_whole(a), _whole(b))


def randrange(*bounds: Any, **named: Any) -> int:
    return random.randrange(*map(_whole, bounds), **named)


def choice(seq: Any) -> Any:
    """Python 3.11 asks an array for its truth value."""
    return seq[random.choice(range(len(seq)))]


def sample(population: Any, k: int, **options: Any) -> list[Any]:
    is_unordered = isinstance(population, Set | dict)
    as_list = is_unordered or hasattr(population, "__array__")
    return random.sample(list(population) if as_list else population, k, **options)


def split(pattern: Any, string: Any, maxsplit: int = 0, flags: int = 0) -> list[Any]:
    """Until Python 3.7, a pattern such as `(\\W+)?` did not split where it matched nothing."""
    compiled = re.compile(pattern, flags)
    if isinstance(compiled.pattern, str):
        string = as_text(string)
    if not (compiled.pattern and compiled.fullmatch(compiled.pattern[:0])):
        return compiled.split(string, maxsplit)
    found = [match for match in compiled.finditer(string) if match.group()]
    parts, start = [], 0
    for match in found[: maxsplit or None]:
        parts += [string[start : match.start()], *match.groups()]
        start = match.end()
    return [*parts, string[start:]]


def with_own_randomness(shuffle: Any, x: Any, random: Any = None) -> None:
    if random is None:
        return shuffle(x)
    for last in range(len(x) - 1, 0, -1):
        other = int(random() * (last + 1))
        x[last], x[other] = x[other], x[last]


def with_any_seed(seed: Any, a: Any = None, *args: Any, **options: Any) -> None:
    is_accepted = isinstance(a, int | float | str | bytes | bytearray | None)
    seed(a if is_accepted else hash(a), *args, **options)


def without_universal_mode(open_file: Any, *args: Any, **options: Any) -> Any:
    if len(args) > 1 and isinstance(args[1], str) and "U" in args[1]:
        args = (args[0], "r" + args[1].replace("U", "").replace("r", ""), *args[2:])
    return open_file(*args, **options)


def with_array_scalars(dump: Any, *args: Any, **options: Any) -> Any:
    """A float32 times a Python float used to be a float64, which is a `float`."""

    def as_float(value: Any) -> float:
        if not isinstance(value, numbers.Real) or isinstance(value, numbers.Integral):
            raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
        return float(value)

    return dump(*args, **options if "cls" in options else {"default": as_float} | options)


def load_yaml(stream: Any, Loader: Any = None) -> Any:
    yaml = importlib.import_module("yaml")
    return yaml.load(stream, Loader or yaml.FullLoader)


def getchildren_method(element: Any) -> Callable[[], list[Any]]:
    children = element.findall
    return lambda: children("*")


def without_built_in_extensions(environment: Any, *args: Any, **options: Any) -> Any:
    """Jinja has these two always, and no longer by name."""
    gone = ("jinja2.ext.autoescape", "jinja2.ext.with_")
    if "extensions" in options:
        options["extensions"] = [each for each in options["extensions"] if each not in gone]
    return environment(*args, **options)
