"""Prints, as Markdown, how many of TensorFlow 1.15's public names Evergraph has.

With --write, puts that table and the table of releases into docs/compatibility.md.
With --missing, lists the absent names instead.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import evergraph.v1 as tf
from evergraph.base import releases

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "compatibility.md"
_NAMESPACES = """app compat data distributions dtypes errors estimator feature_column gfile
    graph_util image initializers io keras.initializers keras.layers layers linalg logging
    losses math metrics nn nn.rnn_cell python_io random saved_model signal sparse strings
    summary test train contrib.crf contrib.data contrib.framework contrib.layers
    contrib.legacy_seq2seq contrib.lookup contrib.losses contrib.metrics contrib.opt contrib.rnn
    contrib.seq2seq contrib.slim contrib.training"""
PATHS = ["tf", *(f"tf.{each}" for each in _NAMESPACES.split())]
_LISTING = """
import json, sys, types
import tensorflow as tf

def names(namespace):
    public = (name for name in dir(namespace) if not name.startswith("_"))
    kinds = types.ModuleType, type(__import__("__future__").division)
    return [name for name in public if not isinstance(getattr(namespace, name), kinds)]

print(json.dumps({path: names(eval(path)) for path in sys.argv[1:]}))
"""


def tensorflow_names(python: str) -> dict[str, list[str]]:
    """Each namespace's public names, other than its modules, as the real release lists them."""
    command = [python, "-c", _LISTING, *PATHS]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    if listing.returncode:
        sys.exit(f"{python} could not list TensorFlow's names:\n{listing.stderr}")
    return json.loads(listing.stdout.splitlines()[-1])


def missing(path: str, names: list[str]) -> list[str]:
    namespace: object = tf
    for part in path.split(".")[1:]:
        namespace = getattr(namespace, part, None)
    return [name for name in names if not hasattr(namespace, name)]


def table(listed: dict[str, list[str]]) -> str:
    counts = {
        f"`{path}`": (len(names) - len(missing(path, names)), len(names))
        for path, names in listed.items()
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
    parser.add_argument("python", help="a Python that has real TensorFlow 1.15")
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--missing", action="store_true")
    options = parser.parse_args()
    listed = tensorflow_names(options.python)
    if options.missing:
        for path, names in listed.items():
            print(f"{path}:", *missing(path, names))
    elif options.write:
        page = with_section(PAGE.read_text(), "coverage", table(listed))
        PAGE.write_text(with_section(page, "releases", release_table()))
    else:
        print(table(listed))


if __name__ == "__main__":
    main()
