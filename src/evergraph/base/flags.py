"""`tf.flags`: absl's flags, which also accept what the argparse flags before 1.5 accepted.

FLAGS is a view of absl's own FLAGS, so a program may mix the two libraries.
"""

import argparse
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from absl import app as _defines_absls_own_flags, flags  # noqa: F401

from evergraph.base import releases
from evergraph.base.messages import did_you_mean

flags.disclaim_key_flags()

_values = flags.FLAGS
_OLD_KEYWORDS = {"flag_name": "name", "default_value": "default", "docstring": "help"}
_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")


class _Assigned(flags.Flag):
    """A flag that was never defined, only assigned."""

    def __init__(self, name: str) -> None:
        super().__init__(flags.ArgumentParser(), flags.ArgumentSerializer(), name, None, "")


class _WholeFloat(float):
    """A float flag's integer default. It stayed an int before 1.5, and programs index with it."""

    def __index__(self) -> int:
        return int(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def _staying_whole(name: str) -> Callable[[Any, Any], Any]:
    def operate(self: Any, other: Any) -> Any:
        result = getattr(float, name)(self, other)
        return _WholeFloat(result) if isinstance(other, int | _WholeFloat) else result

    return operate


for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "floordiv", "rfloordiv"):
    setattr(_WholeFloat, f"__{_name}__", _staying_whole(f"__{_name}__"))


class _ValuesByName(dict):
    """The old `FLAGS.__flags`: plain values, and writing to it changes the flag."""

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        setattr(FLAGS, name, value)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _Flags:
    """Parses `sys.argv` when it is first read."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return flags.FlagValues

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        state: dict[str, Any] = {"__wrapped": _values}
        if releases.ARGPARSE_FLAGS.accepted:
            state |= {"__flags": _values_by_name(), "__parsed": _values.is_parsed()}
        return state

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        if releases.ARGPARSE_FLAGS.accepted:
            if name == "_parse_flags":
                return lambda args=None: parse(sys.argv[:1] + args if args else sys.argv)[1:]
            if name == "__parsed":
                return _values.is_parsed()
            if name == "__flags" and releases.ARGPARSE_FLAGS.meant:
                return _values_by_name()
        _parse_once()
        try:
            return getattr(_values, _defined_name(name))
        except AttributeError:
            hint = did_you_mean(name, _values, "--")
            raise AttributeError(f"{name}: no such flag is defined.{hint}", name=None) from None

    def __setattr__(self, name: str, value: Any) -> None:
        name = _defined_name(name)
        if name not in _values and releases.ARGPARSE_FLAGS.accepted:
            _values[name] = _Assigned(name)
        if releases.ARGPARSE_FLAGS.meant:
            _parse_once()
        setattr(_values, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(_values, name)

    def __call__(self, argv: Sequence[str], known_only: bool = False) -> list[str]:
        return _values(_respelled(argv), known_only)

    def __getitem__(self, name: str) -> flags.Flag:
        _parse_once()
        return _values[name]

    def __setitem__(self, name: str, flag: flags.Flag) -> None:
        _values[name] = flag

    def __contains__(self, name: str) -> bool:
        return name in _values

    def __iter__(self) -> Iterator[str]:
        return iter(_values)

    def __len__(self) -> int:
        return len(_values)

    def __dir__(self) -> list[str]:
        return dir(_values)

    def __str__(self) -> str:
        return str(_values)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Programs pickle and copy FLAGS to keep a run's settings."""
        return argparse.Namespace, (), dict(_values_by_name())


FLAGS: Any = _Flags()


def parse(argv: Sequence[str]) -> list[str]:
    """Sets the flags that are defined, and returns the program's name with all other arguments."""
    return FLAGS(argv, known_only=True)


def _parse_once() -> None:
    if not _values.is_parsed():
        parse(sys.argv or [""])


def _defined_name(name: str) -> str:
    """argparse made a flag `max-steps` readable as `max_steps`."""
    if name in _values or not releases.ARGPARSE_FLAGS.accepted:
        return name
    return next((each for each in _values if each.replace("-", "_") == name), name)


def _is_absls_own(name: str) -> bool:
    return (_values.find_module_defining_flag(name) or "").startswith("absl.")


def _values_by_name() -> _ValuesByName:
    _parse_once()
    return _ValuesByName((n, _values[n].value) for n in _values if not _is_absls_own(n))


def _respelled(argv: Sequence[str]) -> list[str]:
    """Rewrites argparse's `--flag True` and `--abbrev` as absl spells them."""
    if isinstance(argv, str | bytes) or not releases.ARGPARSE_FLAGS.accepted:
        return argv  # type: ignore[return-value]
    is_argparse = releases.ARGPARSE_FLAGS.meant
    result, rest = list(argv[:1]), list(argv[1:])
    while rest and rest[0] != "--":
        argument = rest.pop(0)
        name, equals, value = argument.lstrip("-").partition("=")
        if is_argparse and argument.startswith("--") and name not in _values:
            longer = [n for n in _values if n.startswith(name) and not _is_absls_own(n)]
            if len(longer) == 1 and name.removeprefix("no") not in _values:
                name, argument = longer[0], f"--{longer[0]}{equals}{value}"
        if not argument.startswith("-") or name not in _values:
            result.append(argument)
        elif not _values[name].boolean:
            result += [argument] if equals or not rest else [argument, rest.pop(0)]
        else:
            if not equals and rest:
                is_value = is_argparse and not rest[0].startswith("-") and not _is_absls_own(name)
                if is_value or rest[0].lower() in _TRUE + _FALSE:
                    equals, value = "=", rest.pop(0)
            if equals and is_argparse:
                value = str(value.lower() in _TRUE)
            result.append(f"--{name}{equals}{value}")
    return result + rest


def _also_as_before(define: Callable[..., Any]) -> Callable[..., Any]:
    """An absl DEFINE function that takes the old keywords, and a default of any type."""

    def define_flag(name: str, default: Any, help: Any, *args: Any, **kwargs: Any) -> Any:
        if not releases.ARGPARSE_FLAGS.accepted:
            return define(name, default, help, *args, **kwargs)
        values = kwargs.get("flag_values", _values)
        is_taken = values is _values and name in values
        if is_taken and (_is_absls_own(name) or isinstance(values[name], _Assigned)):
            delattr(values, name)  # Programs define `log_dir`, which absl has too.
        help = help if help is None else str(help)
        keep_default = releases.ARGPARSE_FLAGS.meant and not isinstance(default, str)
        try:
            holder = define(name, default, help, *args, **kwargs)
        except flags.IllegalFlagValueError:
            if args or kwargs.keys() & {"lower_bound", "upper_bound"}:  # Written for absl.
                raise
            holder, keep_default = define(name, None, help, **kwargs), True
        if keep_default:
            flag = values[name]
            flag.default = flag.value = default
            flag.default_as_str = repr(default)
        elif type(default) is int and type(values[name].value) is float:
            values[name].value = _WholeFloat(default)
            values[name].using_default_value = True
        return holder

    @functools.wraps(define)
    def with_old_keywords(*args: Any, **kwargs: Any) -> Any:
        return define_flag(*args, **{_OLD_KEYWORDS.get(k, k): v for k, v in kwargs.items()})

    return with_old_keywords


DEFINE_bool = DEFINE_boolean = _also_as_before(flags.DEFINE_boolean)
DEFINE_float = _also_as_before(flags.DEFINE_float)
DEFINE_integer = _also_as_before(flags.DEFINE_integer)
DEFINE_string = _also_as_before(flags.DEFINE_string)
