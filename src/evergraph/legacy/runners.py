"""Adapts the user's files where a tool, and not `import`, loads them.

Debuggers, profilers and IPython's `%run` hand the file's text to `compile`. Programs load their
settings with a SourceFileLoader of their own. pytest has an importer that rewrites `assert`.
"""

import __future__

import builtins
import functools
import os
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from evergraph.base import callsite
from evergraph.legacy import after_import, loader, ownership, source, translation

_compile = compile


@functools.cache
def install() -> None:
    builtins.compile = _compile_adapting
    _adapt_what_is_loaded_by_path()
    after_import.call("_pytest.assertion.rewrite", _adapt_tests)


def _is_adapted(filename: Any) -> bool:
    is_source = isinstance(filename, str) and filename.endswith(".py") and loader.is_adapting()
    return is_source and ownership.is_users(str(filename)) and os.path.isfile(filename)


@functools.wraps(_compile)
def _compile_adapting(
    source: Any,
    filename: Any,
    mode: str,
    flags: int = 0,
    dont_inherit: bool = False,
    *args: Any,
    **options: Any,
) -> Any:
    caller = sys._getframe(1).f_code
    is_plain = isinstance(source, str | bytes) and mode == "exec" and not flags
    # importlib counts as internal, so what `compileall` writes is never adapted.
    if is_plain and not callsite.is_internal(caller.co_filename) and _is_adapted(filename):
        data = source.encode("utf-8-sig") if isinstance(source, str) else source
        return loader.compile_file(str(filename), data)
    if not dont_inherit:
        flags |= caller.co_flags & __future__.annotations.compiler_flag
    return _compile(source, filename, mode, flags, True, *args, **options)


def _adapt_what_is_loaded_by_path() -> None:
    get_plain_code = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, fullname: str) -> Any:
        is_adapted = _is_adapted(self.path)
        return loader.compile_file(self.path) if is_adapted else get_plain_code(self, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _adapt_tests(rewrite: Any) -> None:
    """Passes by pytest's own cache, which runs without Evergraph would read too."""
    execute_plain = rewrite.AssertionRewritingHook.exec_module

    def exec_module(self: Any, module: ModuleType) -> None:
        __tracebackhide__ = True
        filename = module.__spec__ and module.__spec__.origin
        if not filename or not _is_adapted(filename):
            return execute_plain(self, module)
        self._rewritten_names[module.__name__] = filename
        with open(filename, "rb") as file:
            text = source.decode(file.read(), filename)
        dialect = loader.dialect_of(filename)
        tree, _ = source.parse(text, filename, dialect is translation.Dialect.PYTHON2)
        tree = translation.translate(tree, dialect, loader.neighbours_of(filename))
        rewrite.rewrite_asserts(tree, text.encode(), filename, self.config)
        exec(_compile(tree, filename, "exec", dont_inherit=True), vars(module))

    rewrite.AssertionRewritingHook.exec_module = exec_module
