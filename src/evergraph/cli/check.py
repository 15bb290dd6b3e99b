"""`evergraph check`: what in a project would not run, all at once, without running it."""

import argparse
import dataclasses
import json
import os
import sys
from typing import Any

from evergraph.base import releases
from evergraph.legacy.audit import Audit
from evergraph.legacy.survey import Evidence, Survey


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="evergraph check",
        description="Lists every unsupported name and missing package. The status is 1 if any.",
    )
    parser.add_argument("path", help="a folder, or a script or notebook to follow the imports of")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    options = parser.parse_args(arguments)
    if not os.path.exists(options.path):
        parser.error(f"there is no file or folder {options.path!r}")
    # `python -m evergraph` puts the project on the path, where a library could import its files.
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != os.getcwd()]
    audit = Audit(options.path)
    if not audit.survey.files and not audit.problems:
        parser.error(f"there is no Python file in {options.path!r}")
    report = _report(audit)
    print(json.dumps(report, indent=2, ensure_ascii=False) if options.json else _as_text(report))
    return 1 if audit.problems else 0


def _report(audit: Audit) -> dict[str, Any]:
    (first, last), reason = audit.survey.release_bounds()
    python2 = _python2(audit.survey)
    return {
        "files": len(audit.survey.files) + len(audit.survey.unreadable),
        "release": {
            "first": releases.label(first),
            "last": releases.label(last),
            "mixed": first > last,
            "evidence": reason and str(reason),
        },
        "python": {"version": 2 if python2 else 3, "evidence": python2 and str(python2)},
        "adapted": audit.survey.dropped_names(),
        "problems": [
            dataclasses.asdict(problem) | {"file": _short(problem.file)}
            for problem in audit.problems
        ],
    }


def _python2(survey: Survey) -> Evidence | None:
    """In a folder of several programs, a stray file of Python 3 does not hide those of 2."""
    old = sum(bool(each.python2_syntax) for each in survey.files.values())
    new = sum(bool(each.python3_syntax) for each in survey.files.values())
    return survey.python2() or (survey.evidence("python2_syntax") if old > new else None)


def _short(filename: str) -> str:
    relative = os.path.relpath(filename)
    return filename if relative.startswith(os.pardir) else relative


def _as_text(report: dict[str, Any]) -> str:
    release, python, problems = report["release"], report["python"], report["problems"]
    first, last = release["first"], release["last"]
    span = last if first == last else f"{first} to {last}"
    if release["mixed"]:
        span = f"both {last} and {first}"
    lines = [
        f"TensorFlow: {span}" + _because(release["evidence"]),
        f"Python: {python['version']}" + _because(python["evidence"]),
    ]
    if report["adapted"]:
        lines.append(f"Will be adapted: {', '.join(report['adapted'])}")
    lines += [f"{each['file']}:{each['line']}: {each['message']}" for each in problems]
    lines.append(f"{_counted(len(problems), 'problem')} in {_counted(report['files'], 'file')}")
    return "\n".join(lines)


def _because(evidence: str | None) -> str:
    return f" ({evidence})" if evidence else ""


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
