"""Reads saved notebooks, of formats 3 and 4."""

import contextlib
import json
import re
from typing import NamedTuple

_MAGIC = re.compile(r"^(\s*)(?:(?:\w+\s*=\s*)?(?:%[a-z]|![^=]|\?).*|[\w.]+\?\??\s*$)")
_NOT_PYTHON = re.compile(r"\s*%%(?!time|capture|prun)|(cat|cd|ls|mkdir|pip|pwd|rm)( [^=(].*)?\Z")


class Notebook(NamedTuple):
    cells: list[str]  # Those of code.
    kernel: str
    python: int | None  # The major version that it was saved by, if it says.


def read(data: bytes) -> Notebook:
    try:
        notebook = json.loads(data)
        sheets = notebook.get("worksheets", [notebook])
        cells = [cell for sheet in sheets for cell in sheet["cells"] if cell["cell_type"] == "code"]
        sources = ["".join(cell.get("source", cell.get("input"))) for cell in cells]
        about = notebook.get("metadata", {})
        kernel = (about.get("kernelspec") or {}).get("name") or ""
        version = (about.get("language_info") or {}).get("version") or ""
        major = re.fullmatch(r"python([23])", kernel) or re.match(r"([23])\.", version)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"it is not a notebook ({error!r})") from None
    return Notebook(sources, kernel, int(major[1]) if major else None)


def code_of(data: bytes) -> str:
    """A saved notebook's code, each line where it stands in the file if that has one to a line."""
    sources = [each for each in read(data).cells if each and not _NOT_PYTHON.match(each)]
    places: dict[str, list[int]] = {}
    for number, line in enumerate(data.decode("utf-8-sig").split("\n")):
        with contextlib.suppress(ValueError):
            if isinstance(text := json.loads(line.strip().rstrip(",")), str):
                places.setdefault(text.rstrip("\n"), []).append(number)
    lines: list[str] = []
    for source in sources:
        own = source.split("\n")
        start = next((n for n in places.get(own[0], ()) if n >= len(lines)), len(lines))
        code = [
            _MAGIC.sub(r"\1pass", line.removeprefix("%") if line[:2] == "%%" else line)
            for line in own
        ]
        lines += [""] * (start - len(lines)) + code
    return "\n".join(lines) + "\n"
