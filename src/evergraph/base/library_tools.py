"""The helpers of `tensorflow.python.util` with which libraries wrap functions and tidy modules."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any


def make_decorator(
    target: Any, decorator_func: Any, decorator_name: Any = None, decorator_doc: str = "",
    decorator_argspec: Any = None,
) -> Any:  # fmt: skip
    return functools.update_wrapper(decorator_func, target, updated=())


def unwrap(maybe_tf_decorator: Any) -> tuple[list[Any], Any]:
    """The wrappers, outermost first, and the function inside them."""
    layers = [maybe_tf_decorator]
    while hasattr(layers[-1], "__wrapped__"):
        layers.append(layers[-1].__wrapped__)
    return layers[:-1], layers[-1]


class LazyLoader(ModuleType):
    def __init__(
        self, local_name: str, parent_module_globals: dict[str, Any], name: str, warning: Any = None
    ) -> None:
        super().__init__(name)
        self._place: Callable[[Any], None] = functools.partial(
            parent_module_globals.__setitem__, local_name
        )

    def _load(self) -> ModuleType:
        module = importlib.import_module(self.__name__)
        self._place(module)
        return module

    def __getattr__(self, item: str) -> Any:
        return getattr(self._load(), item)

    def __dir__(self) -> list[str]:
        return dir(self._load())


def make_all(module_name: str, doc_string_modules: Iterable[ModuleType] | None = None) -> list[str]:
    """The module's names that the docstrings mark with `@@`."""
    module = sys.modules[module_name]
    docs = "\n".join(inspect.getdoc(each) or "" for each in doc_string_modules or [module])
    marked = {word[2:] for word in docs.split() if word.startswith("@@")}
    return sorted(marked & vars(module).keys())


_removed: dict[str, Any] = {}


def remove_undocumented(
    module_name: str, allowed_exception_list: Any = None, doc_string_modules: Any = None
) -> None:
    names = vars(sys.modules[module_name])
    kept = {*make_all(module_name, doc_string_modules), *(allowed_exception_list or ())}
    for name in [each for each in names if each[0] != "_" and each not in kept]:
        _removed[f"{module_name}.{name}"] = names.pop(name)


def reveal_undocumented(symbol_name: str, target_module: ModuleType | None = None) -> None:
    if symbol_name not in _removed:
        raise LookupError(f"Symbol {symbol_name} is not a hidden symbol")
    module, _, name = symbol_name.rpartition(".")
    setattr(target_module or sys.modules[module], name, _removed[symbol_name])
