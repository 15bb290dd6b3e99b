"""Parses Python 2's syntax, with fissix. What the syntax means is left to meaning.py."""

import ast
import functools
import io
import os
import re
import tempfile
from typing import Any
from unittest import mock

try:
    from fissix import refactor
except OSError:  # It keeps its grammar in the user's cache folder, which may be read-only.
    with tempfile.TemporaryDirectory() as _folder:  # noqa: SIM117
        with mock.patch.dict(os.environ, XDG_CACHE_HOME=_folder, HOME=_folder):
            from fissix import refactor

from fissix.pgen2 import parse as parser, token, tokenize

_FIXERS = ("except", "exec", "metaclass", "ne", "numliterals", "paren", "print", "raise", "repr")
_STRING_PREFIX = re.compile(r"[a-zA-Z]*")


@functools.cache
def _tool() -> Any:
    return refactor.RefactoringTool([f"fissix.fixes.fix_{n}" for n in (*_FIXERS, "tuple_params")])


def parse(text: str, filename: str) -> ast.Module:
    lines = text.split("\n")
    try:
        tree = _tool().refactor_string(_rename_async(_expand_tabs(text + "\n")), filename)
    except parser.ParseError as error:
        number, column = error.context[1]
        line = lines[min(number, len(lines)) - 1]
        raise SyntaxError("invalid syntax", (filename, number, column + 1, line)) from None
    except tokenize.TokenError as error:
        raise SyntaxError(error.args[0], (filename, 0, 0, "")) from None
    except IndentationError as error:
        error.filename = filename
        raise
    for leaf in tree.leaves():
        if leaf.type == token.STRING:
            leaf.value = _string_literal(leaf.value, "unicode_literals" in tree.future_features)
    translated, origins = str(tree), _origins(tree)
    try:
        module = ast.parse(translated, filename)
    except SyntaxError as error:
        number = origins[min(error.lineno or 0, len(origins) - 1)]
        raise SyntaxError(error.msg, (filename, number, 1, "")) from None
    _restore_positions(module, origins, translated.split("\n"), lines)
    return module


def parse_with_async_as_name(text: str, filename: str) -> ast.Module | None:
    """Up to Python 3.6, `async` could name a variable."""
    try:
        return ast.parse(_rename_async(text), filename) if "async" in text else None
    except (SyntaxError, tokenize.TokenError):
        return None


def _tokens(text: str) -> list[Any]:
    return list(tokenize.generate_tokens(io.StringIO(text).readline))


def _rename_async(text: str) -> str:
    if "async" not in text:
        return text
    lines = text.split("\n")
    for kind, value, _, (row, end), _ in reversed(_tokens(text)):
        if kind == token.NAME and value == "async":
            lines[row - 1] = f"{lines[row - 1][:end]}_{lines[row - 1][end:]}"
    return "\n".join(lines)


def _expand_tabs(text: str) -> str:
    """A tab in an indent reached the next multiple of eight. Strings keep theirs."""
    if "\t" not in text:
        return text
    in_strings = {
        row
        for kind, _, (first, _), (last, _), _ in _tokens(text)
        if kind == token.STRING
        for row in range(first + 1, last + 1)
    }
    return "\n".join(
        line if row in in_strings else re.sub(r"^[ \t]+", lambda m: m[0].expandtabs(8), line)
        for row, line in enumerate(text.split("\n"), 1)
    )


def _string_literal(literal: str, unicode_literals: bool) -> str:
    prefix = _STRING_PREFIX.findall(literal)[0].lower()
    body = literal[len(prefix) :]
    if prefix == "ur":  # Raw, but for \u.
        raw = ast.literal_eval("r" + body)
        text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda m: chr(int(m[1], 16)), raw)
        return "(" + repr(text) + "\n" * body.count("\n") + ")" if "\n" in body else repr(text)
    if not prefix and not unicode_literals:  # "C:\users" held no escape.
        return re.sub(r"\\(.)", lambda m: "\\" + m[0] if m[1] in "uUN" else m[0], body)
    if prefix == "b":
        return "b" + re.sub(r"[^\0-\x7f]", lambda m: repr(m[0].encode())[2:-1], body)
    return literal


def _origins(tree: Any) -> list[int]:
    """For each line of the translation, the line that it came from. Fixers add and drop lines."""
    origins = [0, 0]
    for leaf in tree.leaves():
        origins += [0] * leaf.prefix.count("\n")
        is_original = leaf.lineno and leaf.value.strip()
        if is_original and not origins[-1]:
            origins[-1] = leaf.lineno
        for extra in range(1, leaf.value.count("\n") + 1):
            origins.append(leaf.lineno + extra if is_original else 0)
    for row in range(1, len(origins)):
        origins[row] = origins[row] or origins[row - 1] or 1
    return origins


def _restore_positions(
    module: ast.Module, origins: list[int], new: list[str], old: list[str]
) -> None:
    node: Any
    for node in ast.walk(module):
        if hasattr(node, "lineno"):
            rows = node.lineno, node.end_lineno
            node.lineno, node.end_lineno = origins[rows[0]], max(origins[row] for row in rows)
            if any(new[row - 1] != old[min(origins[row], len(old)) - 1] for row in rows):
                node.col_offset = node.end_col_offset = -1  # No carets, rather than wrong ones.
