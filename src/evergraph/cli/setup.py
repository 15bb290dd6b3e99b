"""`evergraph setup`: an environment in which an old project simply runs."""

import argparse
import os
import shlex
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

from evergraph.projects import installing, known
from evergraph.projects.choosing import Choice, Chooser, is_pinned
from evergraph.projects.declared import Declared, Package, Wanted, inner_packages
from evergraph.projects.environment import Environment
from evergraph.projects.index import Index
from evergraph.projects.sources import Sources


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="evergraph setup",
        description="Makes FOLDER/.venv, in which `python`, shell scripts, pytest and Jupyter run "
        "the project on Evergraph. None of the project's files is changed.",
        allow_abbrev=False,
    )
    parser.add_argument("folder", nargs="?", default=".", help="the project (default: here)")
    parser.add_argument("--dry-run", action="store_true", help="only print what would be installed")
    for flag, destination, meaning in (
        ("--with", "added", "also install this, or this release in place of the project's"),
        ("--without", "omitted", "leave this package out"),
    ):
        parser.add_argument(
            flag,
            dest=destination,
            type=Requirement,
            action="append",
            default=[],
            metavar="PACKAGE",
            help=f"{meaning} (repeatable)",
        )
    parser.add_argument(
        "--python",
        choices=("2", "3"),
        help="the Python that the project was written for (default: told from its source)",
    )
    return parser


def main(arguments: list[str]) -> int:
    parser = make_parser()
    options = parser.parse_args(arguments)
    folder = Path(os.path.abspath(options.folder))
    if not folder.is_dir():
        parser.error(f"there is no folder {options.folder!r}")
    environment = Environment(folder)
    if os.path.lexists(environment.path) and environment.record() is None:
        refusal = (
            f"{environment.path} was not made by `evergraph setup`, and is left as it is. Move it "
            "away, or install Evergraph in it and run `evergraph enable` there."
        )
        if not options.dry_run:
            parser.exit(2, f"evergraph: {refusal}\n")
        print(refusal)
    declared, sources = Declared(folder), Sources(folder)
    if not (declared.files or sources.survey.files or sources.survey.unreadable):
        parser.error(f"there is no Python file or list of requirements in {options.folder!r}")
    try:
        with tempfile.TemporaryDirectory(prefix="evergraph-setup-") as scratch:
            return _set_up(options, environment, declared, sources, Path(scratch))
    except (installing.Failure, OSError, ValueError) as error:
        parser.exit(1, f"evergraph: {environment.path} could not be set up: {error}\n")


def _set_up(
    options: argparse.Namespace,
    environment: Environment,
    declared: Declared,
    sources: Sources,
    scratch: Path,
) -> int:
    parts = declared.parts()
    files = [file for each in (declared, *parts) for file in each.files]
    names = [os.path.relpath(each, declared.folder) for each in files]
    print(f"Reading {', '.join([*names, 'the imports'])}", flush=True)
    for path, line, why in (row for each in (declared, *parts) for row in each.unread):
        print(f"  {os.path.relpath(path, declared.folder)}:{line}: {why}")
    index = Index(installing.shared_folders(environment), scratch, declared.index_options)
    imports = sources.imports()
    found = filter(None, [*reversed(inner_packages(parts)), declared.package])
    packages = list({known.current_name(each.name): each for each in found}.values())
    for part in parts:  # A list that belongs to one of many examples counts only where imported.
        is_installed = part.package in packages
        declared.wanted += [
            each for each in part.wanted if is_installed or _is_among(each, imports)
        ]
    unknown = {name: place for name, place in imports.items() if name not in known.IMPORTS}
    for each in (advice for part in (declared, *parts) for advice in part.advised()):
        names = [known.current_name(other.requirement.name) for other in declared.wanted]
        if _is_among(each, unknown) and known.current_name(each.requirement.name) not in names:
            declared.wanted.append(each)
    choices, reasons = _choose(options, declared, packages, sources, imports, index)
    releases = {name: each.release for name, each in choices.items() if each.release}
    wheels = {name: each.wheel for name, each in releases.items() if each.wheel}
    _print_choices(choices, reasons)

    provided = {
        name for each in (*releases.values(), *index.shared.values()) for name in each.modules
    }
    absent = {name: place for name, place in imports.items() if name not in provided}
    failed = {name for name, each in choices.items() if each.has_failed}
    for name, place in absent.items():
        if _distribution_of(name) not in choices:
            print(f"  {place} imports {name}, which is not installed. `--with PACKAGE` adds one.")
    enabling = [f"--kernel={name}" for name in sorted(sources.kernels())]
    if options.python:
        enabling.append(f"--python={options.python}")
    elif evidence := sources.python2(declared.python):
        enabling.append("--python=2")
        print(f"The project is read as Python 2 ({evidence}); `--python 3` says otherwise.")
    for package in packages:
        commands = ", ".join([*package.commands, *(each.name for each in package.scripts)])
        print(
            f"{package.name} runs from its own files"
            + f", with the commands: {commands}" * bool(commands)
        )
    if options.dry_run:
        print("Nothing was installed (--dry-run).")
    else:
        print(f"Installing into {environment.path}, which shares Evergraph's PyTorch", flush=True)
        installing.install(environment, wheels, packages, enabling, scratch)
        script = os.path.relpath(environment.scripts / "activate")
        activate = script if os.name == "nt" else f"source {shlex.quote(script)}"
        print(f"Done. `evergraph run` now uses it, and so does `python` after: {activate}")
    if needed := sorted(failed & {*map(_distribution_of, absent), *_names(options.added)}):
        print(f"evergraph: the project will lack {', '.join(needed)}", file=sys.stderr)
    return bool(needed)


def _is_among(wanted: Wanted, imports: dict[str, str]) -> bool:
    name = known.current_name(wanted.requirement.name).replace("-", "")
    return any(_distribution_of(each).replace("-", "") == name for each in imports)


def _distribution_of(module: str) -> str:
    return known.current_name(known.IMPORTS.get(module) or module.strip("_") or "python")


def _names(requirements: list[Requirement]) -> set[str]:
    return {known.current_name(each.name) for each in requirements}


def _choose(
    options: argparse.Namespace,
    declared: Declared,
    packages: list[Package],
    sources: Sources,
    imports: dict[str, str],
    index: Index,
) -> tuple[dict[str, Choice], dict[str, str]]:
    """The choices, and why each package that the project does not declare is among them."""
    wanted, skipped = list(options.added), {}
    own = {known.current_name(each.name) for each in packages}
    pythons = {
        *map(_distribution_of, imports),
        *known.IMPORTS.values(),
        *known.FLOORS,
        *index.shared,
    }
    for each in declared.wanted:
        name = known.current_name(each.requirement.name)
        if each.is_condas and name not in pythons and not known.why_left_out(name):
            skipped[name] = Choice(each.requirement, None, None, "conda's, and not imported")
        elif name not in own:
            wanted.append(each.requirement)
    omitted = _names(options.omitted)
    chooser = Chooser(index, sources, omitted)
    choices = chooser.choose(wanted)
    provided = {name for each in choices.values() if each.release for name in each.release.modules}
    reasons = {
        _distribution_of(name): f"imported at {place}"
        for name, place in imports.items()
        if name in known.IMPORTS and name not in provided
    }
    if sources.has_tests:
        reasons.setdefault("pytest", "for the tests")
    if sources.notebooks:
        reasons |= dict.fromkeys(("ipykernel", "notebook"), "for the notebooks")
    reasons = {name: why for name, why in reasons.items() if name not in _names(wanted)}
    return skipped | chooser.choose(wanted + list(map(Requirement, reasons))), reasons


def _print_choices(choices: dict[str, Choice], reasons: dict[str, str]) -> None:
    rows = []
    for name, (asked, asker, release, why, _, has_failed) in choices.items():
        is_overruled = release and not asked.specifier.contains(release.version, prereleases=True)
        if asker and not (is_overruled or has_failed or (release and why and release.wheel)):
            continue
        if name in reasons and release and not release.wheel:
            continue
        if not release:
            outcome = "NOT INSTALLED" if has_failed else "left out"
        elif name != asked.name.lower().replace("_", "-").replace(".", "-"):
            outcome, why = (
                f"{name} {release.version}",
                "the build for a server" if name.endswith("-headless") else "its proper name",
            )
        elif (is_pinned(asked) or asked.url) and not (is_overruled or why):
            outcome = "kept"
        else:
            outcome = release.version
        whose = f"{asker} asks for it" if asker else reasons.get(name)
        if asker and is_overruled:
            whose = f"{asker}'s pin would hold back the rest"
        notes = "; ".join(filter(None, (whose, why)))
        rows.append((f"{asked.name}{asked.specifier}", outcome + f": {notes}" * bool(notes)))
    width = min(max((len(asked) for asked, _ in rows), default=0), 36)
    for asked_for, outcome in rows:
        print(f"  {asked_for:<{width}}  {outcome}")
