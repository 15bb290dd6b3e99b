"""matplotlib as it was before 3. Importing pyplot is left until it is used: it picks a backend."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

_CHOICES = {"box-forced": "box", "normal": "auto"}
_GONE_SETTINGS = {"savefig.frameon", "text.latex.preview", "text.latex.unicode"}
_RENAMED_SETTINGS = {"text.fontsize": "font.size"}


def _pyplot() -> Any:
    return importlib.import_module("matplotlib.pyplot")


def use(backend: str, warn: bool = True, force: bool = True) -> None:
    importlib.import_module("matplotlib").use(backend, force=force)


def use_style(style: Any) -> None:
    def renamed(name: Any) -> Any:
        is_old = isinstance(name, str) and name.startswith("seaborn") and "v0_8" not in name
        return name.replace("seaborn", "seaborn-v0_8") if is_old else name

    _pyplot().style.use(list(map(renamed, style)) if isinstance(style, list) else renamed(style))


def update_settings(settings: Any = (), **more: Any) -> None:
    """A LaTeX preamble could be a list of lines, and a few settings that are gone did no harm."""
    current = importlib.import_module("matplotlib").rcParams
    for key, value in dict(settings, **more).items():
        if key.endswith(".preamble") and isinstance(value, list | tuple):
            value = "\n".join(value)
        if key not in _GONE_SETTINGS:
            current[_RENAMED_SETTINGS.get(key, key)] = value


def hold(b: bool | None = True) -> None:
    if not b:
        raise ValueError("matplotlib now always holds: call plt.cla() in place of hold(False).")


def bivariate_normal(
    X: Any, Y: Any, sigmax: float = 1.0, sigmay: float = 1.0, mux: float = 0.0, muy: float = 0.0,
    sigmaxy: float = 0.0,
) -> Any:  # fmt: skip
    covariance = [[sigmax**2, sigmaxy], [sigmaxy, sigmay**2]]
    normal = importlib.import_module("scipy.stats").multivariate_normal([mux, muy], covariance)
    return normal.pdf(np.stack(np.broadcast_arrays(X, Y), -1))


def making_axes(gca: Any, **options: Any) -> Any:
    if not options:
        return gca()
    return (getattr(gca, "__self__", None) or _pyplot().gcf()).add_subplot(**options)


def with_frame_option(savefig: Any, *args: Any, **options: Any) -> Any:
    if options.pop("frameon", None) is False:
        options["facecolor"] = "none"
    return savefig(*args, **options)


def with_a_base_for_each_axis(loglog: Any, *args: Any, **options: Any) -> Any:
    scales = {
        axis: {key: options.pop(key + axis) for key in ("base", "subs") if key + axis in options}
        for axis in "xy"
    }
    lines = loglog(*args, **options)
    axes = getattr(loglog, "__self__", None) or _pyplot().gca()
    for axis, scale in scales.items():
        if scale:
            getattr(axes, f"set_{axis}scale")("log", **scale)
    return lines


def with_whole_numbers(subplot: Any, *args: Any, **options: Any) -> Any:
    whole = (int(each) if isinstance(each, float | str) else each for each in args)
    return subplot(*whole, **options)


def with_renamed_choices(function: Any, *args: Any, **options: Any) -> Any:
    return function(*(_CHOICES.get(e, e) if isinstance(e, str) else e for e in args), **options)


def beside_current_axes(colorbar: Any, *args: Any, **options: Any) -> Any:
    if len(args) == 1 and not hasattr(args[0], "axes") and not {"ax", "cax"} & options.keys():
        options["ax"] = _pyplot().gca()
    return colorbar(*args, **options)


def set_window_title_method(canvas: Any) -> Callable[[str], None]:
    return canvas.manager.set_window_title


def tostring_rgb_method(canvas: Any) -> Callable[[], bytes]:
    pixels = canvas.buffer_rgba
    return lambda: np.asarray(pixels())[..., :3].tobytes()
