"""How well a release of a library suits the code that uses it, from the two sources alone."""

import ast
import contextlib
import re
import zipfile
from collections import defaultdict

from evergraph.legacy import rewriting, source
from evergraph.legacy.survey import Survey
from evergraph.projects.index import Release


def lacking(release: Release, project: Survey) -> set[str]:
    """The names and keywords that the project uses of this library, and that it surely lacks."""
    names, keywords = set(), set()
    for found in project.files.values():
        for use in (*found.imports, *found.names):
            top, *parts = re.findall(r"\w+", use.path) or [""]
            if top in release.modules and use.path[0] != "." and not use.guarded:
                names.update(parts)
        for use, keyword in found.keywords:
            if use.path.partition(".")[0] in release.modules:
                keywords.add((use.path.rpartition(".")[2], keyword))
    if not (names and release.wheel):
        return set()
    with zipfile.ZipFile(release.wheel) as wheel:
        files = {each: wheel.read(each) for each in wheel.namelist() if each.endswith(".py")}
    text = b"\n".join([*files.values(), *map(str.encode, files)]).decode(errors="replace")
    taken = _parameters(files) if keywords else {}
    return (names - set(re.findall(r"\w+", text))) | {
        f"{function}({keyword}=)"
        for function, keyword in keywords
        if function in taken and not taken[function] & {keyword, "**"}
    }


def _parameters(files: dict[str, bytes]) -> dict[str, set[str]]:
    """For each name, what any function or class of that name takes."""
    taken: dict[str, set[str]] = defaultdict(set)
    aliases = []
    for filename, data in files.items():
        with contextlib.suppress(SyntaxError, ValueError):
            for node in source.parse(source.decode(data, filename), filename).tree.body:
                match node:
                    case ast.FunctionDef(name):
                        taken[name] |= _taken_by(node)
                    case ast.ClassDef(name):
                        makers = [each for each in node.body if _is_maker(each)]
                        taken[name] |= _taken_by(makers[0]) if makers else {"**"}  # type: ignore[arg-type]
                    case ast.Assign([ast.Name(name)], value):
                        aliases.append((name, rewriting.last_name(value)))
    for name, original in aliases:
        taken[name] |= taken.get(original, {"**"})
    return taken


def _is_maker(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef) and node.name == "__init__"


def _taken_by(function: ast.FunctionDef) -> set[str]:
    """A decorator may take more, as those that keep an old keyword working do."""
    arguments = function.args
    names = {each.arg for each in (*arguments.args, *arguments.kwonlyargs)}
    return names | ({"**"} if arguments.kwarg or function.decorator_list else set())
