"""Regular expressions that Python accepted before 3.7 and 3.11 made errors of them."""

import ast
import re
import warnings

FUNCTIONS = frozenset(
    f"re.{name}"
    for name in ["compile", "findall", "finditer", "match", "search", "split", "sub", "subn"]
)
_FLAGS = re.compile(r"\(\?[aimsux]+\)")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_KNOWN_IN_PATTERNS, _KNOWN_IN_REPLACEMENTS = "AaBbDdfNnrSstUuvWwxZ", "abfgnrtv"


def _with_unknown_escapes(text: str, known: str, prefix: str) -> str:
    def mended(match: re.Match[str]) -> str:
        is_unknown = match[1].isascii() and match[1].isalpha() and match[1] not in known
        return prefix + match[1] if is_unknown else match[0]

    return _ESCAPE.sub(mended, text)


def _compiles(pattern: str) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return bool(re.compile(pattern))
        except re.error:
            return False


def mend_literals(function: str, call: ast.Call) -> None:
    """Flags could stand anywhere, and an unknown escape was a plain letter, or kept as it was."""
    match call.args:
        case [ast.Constant(str(text)) as pattern, *_] if not _compiles(text):
            text = "".join(_FLAGS.findall(text)) + _FLAGS.sub("", text)
            pattern.value = _with_unknown_escapes(text, _KNOWN_IN_PATTERNS, "")
    match call.args:
        case [_, ast.Constant(str(text)) as replacement, *_] if function.startswith("re.sub"):
            replacement.value = _with_unknown_escapes(text, _KNOWN_IN_REPLACEMENTS, "\\\\")
