"""Reads a file of Python 2 or 3 source into a syntax tree with the file's own line numbers."""

import ast
import codecs
import io
import re
import tokenize
import warnings
from typing import NamedTuple

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CODING_LINE = re.compile(rb"^[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")
_CHINESE = ("gb2312", "gbk")


class Parsed(NamedTuple):
    tree: ast.Module
    python2_line: int | None  # The first line that Python 3 cannot read.


def decode(data: bytes, filename: str) -> str:
    """The text, with Unix line ends."""
    encoding = next((e for bom, e in _BYTE_ORDER_MARKS.items() if data.startswith(bom)), None)
    encoding = encoding or _declared_encoding(data, filename)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = _decode_all_but_comments(data, encoding, filename, error)
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _declared_encoding(data: bytes, filename: str) -> str:
    for number, line in enumerate(data.splitlines()[:2], 1):
        if found := _CODING_LINE.match(line):
            name = found[1].decode()
            try:
                # Emacs adds the kind of line end to the name.
                known = codecs.lookup(re.sub(r"-(unix|dos|mac)$", "", name)).name
            except LookupError:
                raise SyntaxError(f"unknown encoding: {name}", (filename, number, 1, "")) from None
            return "gb18030" if known in _CHINESE else known  # Editors say GB2312 and write more.
    return "utf-8"


def _decode_all_but_comments(
    data: bytes, encoding: str, filename: str, error: UnicodeDecodeError
) -> str:
    """Stray bytes do no harm in a comment. Elsewhere a guess could change a result."""
    number = data.count(b"\n", 0, error.start) + 1
    if encoding in ("utf-8", "utf-8-sig", "ascii"):
        text = data.decode("utf-8-sig", "replace")
        damaged = (
            token.start[0]
            for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
            if token.type != tokenize.COMMENT and "\ufffd" in token.string
        )
        try:
            number = next(damaged)
        except StopIteration:
            return text
        except (tokenize.TokenError, SyntaxError):
            pass
    raise SyntaxError(
        f"this file is not valid {encoding}. Save it as UTF-8, or name its encoding on its first "
        "line, as in `# coding: gbk` or `# coding: latin-1`",
        (filename, number, 1, ""),
    )


def parse(text: str, filename: str, as_python2: bool = False) -> Parsed:
    """Reads Python 3 where that is possible, unless `as_python2`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Escapes such as "\d" were not warned of then.
        try:
            modern, failure = ast.parse(text, filename), None
        except SyntaxError as error:
            modern, failure = None, error
        if modern and not (as_python2 and re.search(r"\b(print|exec|__metaclass__)\b", text)):
            return Parsed(modern, None)

        from evergraph.legacy.python2 import syntax

        if failure and (renamed := syntax.parse_with_async_as_name(text, filename)):
            return Parsed(renamed, None)
        try:
            return Parsed(syntax.parse(text, filename), (failure.lineno or 1) if failure else None)
        except SyntaxError as error:
            if modern:
                return Parsed(modern, None)
            assert failure
            # The reading that got further has found the real mistake.
            raise (error if (error.lineno or 0) > (failure.lineno or 0) else failure) from None
