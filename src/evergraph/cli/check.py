"""`evergraph check`: what in a project would not run, all at once, without running it."""

import argparse
import dataclasses
import json
import os
import sys
from pathlib import Path
from typing import Any

from evergraph.base import releases
from evergraph.cli import commands
from evergraph.legacy import environments
from evergraph.legacy.audit import Audit, Problem
from evergraph.legacy.survey import Evidence, Survey
from evergraph.projects import pins
from evergraph.projects.declared import Declared
from evergraph.projects.libraries import Libraries

_NOT_PYTHON = (".cfg", ".sh", ".toml", ".txt", ".yaml", ".yml", "Pipfile")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="evergraph check",
        description="Lists what would stop a project: unsupported names, missing packages, old "
        "libraries that fail, requirements that pip cannot meet. The status is 1 if there is any.",
    )
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="path",
        help="a folder, or a script or notebook to follow the imports of",
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    options = parser.parse_args(arguments)
    for path in options.paths:
        if not os.path.exists(path):
            parser.error(f"there is no file or folder {path!r}")
    commands.move_to_project(options.paths[0], ["check", *arguments])
    # `python -m evergraph` puts the project on the path, where a library could import its files.
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != os.getcwd()]
    lists = [each for each in options.paths if each.endswith(_NOT_PYTHON) and os.path.isfile(each)]
    audit = Audit(*(each for each in options.paths if each not in lists))
    folders = dict.fromkeys([*audit.folders, *(os.path.dirname(os.path.abspath(e)) for e in lists)])
    declared = [Declared(Path(each)) for each in folders]
    if not (audit.survey.files or audit.problems or any(each.files for each in declared)):
        parser.error(f"there is no Python file in {' or '.join(map(repr, options.paths))}")
    libraries = Libraries(audit)
    problems = {each for each in audit.problems if each.name not in libraries.assigned}
    problems.update(libraries.problems)
    unjudged = [*audit.unjudged(), *libraries.unjudged]
    if not environments.is_enabled():  # Then pip has nothing left to do.
        problems.update(problem for each in declared for problem in pins.problems(each))
    unjudged += [
        f"whether it needs {_short(str(folder))} installed, which `evergraph setup` does"
        for each in declared
        for folder in pins.uninstalled_parts(each)
    ]
    unjudged += [
        f"{_short(str(path))}:{line}: {why}" for each in declared for path, line, why in each.unread
    ]
    unjudged += [f"the commands in {each}" for each in lists if each.endswith(".sh")]
    report = _report(audit, sorted(problems)) | {"libraries": libraries.names, "unjudged": unjudged}
    print(json.dumps(report, indent=2, ensure_ascii=False) if options.json else _as_text(report))
    return 1 if problems else 0


def _report(audit: Audit, problems: list[Problem]) -> dict[str, Any]:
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
            dataclasses.asdict(problem) | {"file": _short(problem.file)} for problem in problems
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
    if report["libraries"]:
        lines.append(f"Old libraries that were tried: {', '.join(report['libraries'])}")
    lines += [f"Not judged: {each}" for each in report["unjudged"]]
    lines += [f"{each['file']}:{each['line']}: {each['message']}" for each in problems]
    lines.append(f"{_counted(len(problems), 'problem')} in {_counted(report['files'], 'file')}")
    return "\n".join(lines)


def _because(evidence: str | None) -> str:
    return f" ({evidence})" if evidence else ""


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
