"""matplotlib as it was before 3. Importing pyplot is left until it is used: it picks a backend."""

import importlib
from typing import Any

# `savefig` took these, and no backend used them for an image.
_NEVER_DRAWN = ("papertype", "frameon", "additional_artists")


def _pyplot() -> Any:
    return importlib.import_module("matplotlib.pyplot")


def use(backend: str, warn: bool = True, force: bool = True) -> None:
    importlib.import_module("matplotlib").use(backend, force=force)


def use_style(style: Any) -> None:
    def renamed(name: Any) -> Any:
        is_old = isinstance(name, str) and name.startswith("seaborn") and "v0_8" not in name
        return name.replace("seaborn", "seaborn-v0_8") if is_old else name

    _pyplot().style.use(list(map(renamed, style)) if isinstance(style, list) else renamed(style))


def hold(b: bool | None = True) -> None:
    if not b:
        raise ValueError("matplotlib now always holds: call plt.cla() in place of hold(False).")


def gca(**options: Any) -> Any:
    return _pyplot().subplot(**options) if options else _pyplot().gca()


def grid(*args: Any, **options: Any) -> None:
    if "b" in options:
        options["visible"] = options.pop("b")
    _pyplot().grid(*args, **options)


def hist(*args: Any, **options: Any) -> Any:
    if "normed" in options:
        options["density"] = bool(options.pop("normed"))
    return _pyplot().hist(*args, **options)


def savefig(*args: Any, **options: Any) -> None:
    if options.get("frameon") is False:
        options["facecolor"] = "none"
    _pyplot().savefig(*args, **{k: v for k, v in options.items() if k not in _NEVER_DRAWN})


def subplot(*args: Any, **options: Any) -> Any:
    if "axisbg" in options:
        options["facecolor"] = options.pop("axisbg")
    whole = (int(each) if isinstance(each, float | str) else each for each in args)
    return _pyplot().subplot(*whole, **options)
