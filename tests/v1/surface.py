"""Lists every public name with its arguments. Run it to add today's names to `surface.txt`."""

import inspect
from inspect import isclass, ismodule
from pathlib import Path

import evergraph.v1 as tf
from evergraph.namespaces.internal_paths import TABLE
from evergraph.namespaces.modules import find_module

RECORD = Path(__file__).with_name("surface.txt")
_MARKS = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


def arguments_of(value):
    """Such as `x y= *args .key=`: `=` marks a default, and `.` a keyword-only argument."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        _MARKS.get(each.kind)
        or "." * (each.kind is each.KEYWORD_ONLY)
        + each.name
        + "=" * (each.default is not each.empty)
        for each in parameters
    ]


def find(path):
    found = tf
    for part in path.split("."):
        found = getattr(found, part)
    return found


def _is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("evergraph")


def _public():
    """Breadth first, so that a thing with several names is described under its shortest."""
    owners, seen = [("", tf)], {id(tf): tf}
    for path, owner in owners:
        in_class = isinstance(owner, type)
        for name in dir(owner):
            if name.startswith("_") or f"{path}{name}" in TABLE or name in ("python", "core"):
                continue
            value = inspect.getattr_static(owner, name) if in_class else getattr(owner, name)
            is_new = id(value) not in seen
            seen[id(value)] = value
            if in_class and not (is_new and hasattr(value, "__get__")):
                continue
            value = getattr(owner, name)
            yield f"{path}{name}", arguments_of(value) if is_new and _is_ours(value) else []
            inner = value.__name__.removeprefix("evergraph.v1.") if ismodule(value) else None
            if inner == f"{path}{name}" or is_new and isclass(value) and _is_ours(value):
                owners.append((f"{path}{name}.", value))


def listed():
    names = dict(_public())
    for path, sources in TABLE.items():
        if (module := find_module(path)) is not None:
            names[path] = []
            given = ",".join(source.partition(":")[2] for source in sources).split(",")
            given = (name.partition("=")[0] for name in given)
            names |= {f"{path}.{name}": [] for name in given if name and hasattr(module, name)}
    return names


def recorded():
    rows = (line.split() for line in RECORD.read_text().splitlines())
    return {name: arguments for name, *arguments in rows}


if __name__ == "__main__":
    names = listed() | (recorded() if RECORD.exists() else {})
    RECORD.write_text("".join(" ".join([name, *names[name]]) + "\n" for name in sorted(names)))
