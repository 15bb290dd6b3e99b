"""Prints, as Markdown, how many of TensorFlow 1.15's public names Evergraph has.

With --write, puts that table and the table of releases into docs/compatibility.md.
With --missing, lists the absent names instead.
"""

import argparse
import re
import sys
from pathlib import Path

import evergraph.v1 as tf
from evergraph.base import releases

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "compatibility.md"


def tensorflow_names() -> dict[str, list[str]]:
    text = (HERE / "tensorflow_names.txt").read_text()
    return {path: names.split() for path, names in re.findall(r"(?m)^(tf\S*)\n((?: .*\n)+)", text)}


def missing(path: str, names: list[str]) -> list[str]:
    namespace: object = tf
    for part in path.split(".")[1:]:
        namespace = getattr(namespace, part, None)
    return [name for name in names if not hasattr(namespace, name)]


def table() -> str:
    counts = {
        f"`{path}`": (len(names) - len(missing(path, names)), len(names))
        for path, names in tensorflow_names().items()
    }
    counts["all of these"] = sum(n for n, _ in counts.values()), sum(n for _, n in counts.values())
    rows = [f"| {path} | {had} | {of} | {had / of:.0%} |" for path, (had, of) in counts.items()]
    return "\n".join(["| namespace | names here | in 1.15 | share |", "|---|--:|--:|--:|", *rows])


def release_table() -> str:
    rows = ["| behaviour | releases |", "|---|---|"]
    for each in vars(releases).values():
        if isinstance(each, releases.Behaviour):
            span = "–".join(map(releases.label, sorted({each.first, each.last})))
            rows.append(f"| {each.description} | {span} |")
    return "\n".join(rows)


def with_section(page: str, name: str, text: str) -> str:
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, start, rest = page.partition(opening)
    _, end, after = rest.partition(closing)
    if not (start and end):
        sys.exit(f"{PAGE} needs the lines {opening} and {closing}")
    return f"{before}{opening}\n{text}\n{closing}{after}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--missing", action="store_true")
    options = parser.parse_args()
    if options.missing:
        for path, names in tensorflow_names().items():
            print(f"{path}:", *missing(path, names))
    elif options.write:
        page = with_section(PAGE.read_text(), "coverage", table())
        PAGE.write_text(with_section(page, "releases", release_table()))
    else:
        print(table())


if __name__ == "__main__":
    main()
