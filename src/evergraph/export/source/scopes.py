"""Turns the statements of each name scope into a method of a module, and a call of it."""

import graphlib
import heapq
import re
from collections import Counter
from collections.abc import Hashable

from evergraph.export.program import DEVICE, WEIGHT, Body, Statement, variables_in, walk
from evergraph.export.source import functions, names
from evergraph.export.source.members import MEMBER, Member, Tree, common_ancestor

Scope = tuple[str, ...]
Units = dict[Hashable, list[Statement]]

# A scope with no weights is worth a module from this many statements, up to this many results.
_FEWEST_STATEMENTS = 14
_MOST_RESULTS = 4
_DEEPEST = 24


def _scope(statement: Statement) -> Scope:
    return tuple(statement.origin.split("/")[:-1][:_DEEPEST])


def _expressions(statements: list[Statement]) -> list[str]:
    return [text for each in walk(Body(statements)) for text in each.expressions()]


class Organiser:
    def __init__(self, tree: Tree) -> None:
        self._tree, self._program = tree, tree.program
        self._uses = Counter(
            name for text in self._program.expressions() for name in variables_in(text)
        )

    def organise(self, body: Body, module: Member, inside: Scope = ()) -> None:
        """`body` is code of `module`, which stands for the name scope `inside`."""
        homes = self._homes(body.statements, module, inside)
        while True:
            units: Units = {}
            for each in body.statements:
                scope = _scope(each)
                prefixes = (scope[:depth] for depth in range(len(scope) + 1))
                units.setdefault(next(filter(homes.__contains__, prefixes), each), []).append(each)
            try:
                order = _in_order(units, body.statements)
                break
            except graphlib.CycleError as error:
                # Other code has to run in the middle of a scope, so that cannot be one call.
                places = {each: place for place, each in enumerate(body.statements)}
                spans = {k: places[units[k][-1]] - places[units[k][0]] for k in error.args[1]}
                del homes[max(spans, key=spans.__getitem__)]  # type: ignore[arg-type]
        body.statements = []
        for key in order:
            if isinstance(key, tuple):
                home = homes[key] or self._tree.child(module, key[-1], key[-1])
                body.statements += self._call(units[key], home, key)
            else:
                body.statements += units[key]
                for inner in units[key][0].bodies:
                    self.organise(inner, module, inside)

    def _homes(
        self, statements: list[Statement], module: Member, inside: Scope
    ) -> dict[Scope, Member | None]:
        """The scopes that can be calls, and the module of each that has weights."""
        groups: dict[Scope, list[Statement]] = {}
        for each in statements:
            scope = _scope(each)
            for depth in range(len(inside), len(scope)) if scope[: len(inside)] == inside else ():
                groups.setdefault(scope[: depth + 1], []).append(each)
        homes: dict[Scope, Member | None] = {}
        for scope, group in groups.items():
            tokens = set(MEMBER.findall(" ".join(_expressions(group))))
            if not tokens:
                count = sum(1 for _ in walk(Body(group)))
                is_part = count >= _FEWEST_STATEMENTS and 1 < len(group) < len(statements)
                if is_part and len(self._results(group)) <= _MOST_RESULTS:
                    homes[scope] = None
                continue
            # A second use of a scope's variables is built under a name such as `scope_1`.
            holder = common_ancestor([self._tree.members[token] for token in tokens])
            wanted = names.stem(names.identifier(scope[-1], "part"))
            for home in holder.lineage[len(module.lineage) :]:
                if names.stem(home.name) == wanted and not home.layer and not home.weight:
                    homes.setdefault(scope, home)
        return homes

    def _results(self, statements: list[Statement]) -> list[str]:
        inner = Counter(name for text in _expressions(statements) for name in variables_in(text))
        return [n for each in statements for n in each.targets if self._uses[n] > inner[n]]

    def _call(self, statements: list[Statement], module: Member, scope: Scope) -> list[Statement]:
        body = Body(statements, self._results(statements))
        results = list(body.results)
        state = next((each.state for each in walk(body) if each.state), None)
        self.organise(body, module, scope)
        if len(body.statements) == 1 and not body.statements[0].bodies:
            return body.statements
        arguments = functions.free_variables(body)
        variables = self._program.variables
        arguments.sort(
            key=lambda name: (not variables[name].is_tensor, bool(variables[name].theme))
        )
        if DEVICE in arguments and variables[arguments[0]].is_tensor:
            arguments.remove(DEVICE)
            body.statements.insert(0, Statement([DEVICE], f"{arguments[0]}.device", ""))
        passed = [_take_permutation(body, name) for name in arguments]
        self.settle(body, module)
        function = functions.FunctionText(variables, arguments, body)
        if (key := function.key()) not in module.methods:
            name = names.unused("forward", [name for name, _ in module.methods.values()])
            module.methods[key] = name, function.method(name)
        method = re.sub(r"^\.forward$", "", f".{module.methods[key][0]}")
        text = f"{module.token}{method}({', '.join(passed)})"
        return [Statement(results, text, "/".join(scope), state=state)]

    def settle(self, body: Body, module: Member) -> None:
        """Spells members as a method of `module` does."""

        def spelled(text: str) -> str:
            text = WEIGHT.sub(lambda found: self._tree.constant(module, found[0]).token, text)
            return MEMBER.sub(lambda at: f"self.{self._tree.members[at[0]].path(module)}", text)

        for statement in walk(body):
            statement.rewrite(spelled)
        body.results = list(map(spelled, body.results))


def _take_permutation(body: Body, name: str) -> str:
    """An argument that is always permuted first is permuted by the caller."""
    use = re.compile(rf"\b{name}\b((?:\.permute|\.transpose)\([\d, ]+\))?")
    found = set(use.findall(" ".join([*_expressions(body.statements), *body.results])))
    if len(found) > 1:
        return name
    for statement in walk(body):
        statement.rewrite(lambda text: use.sub(name, text))
    return name + found.pop()


def _in_order(units: Units, statements: list[Statement]) -> list[Hashable]:
    """As near to the order of the statements as what each unit needs allows."""
    unit_of = {each: key for key, group in units.items() for each in group}
    latest: dict[str, Hashable] = {}
    sorter: graphlib.TopologicalSorter[Hashable] = graphlib.TopologicalSorter()
    for each in statements:
        states = [inner.state for inner in each.walk() if inner.state]
        sources = [latest[name] for name in each.reads() + states if name in latest]
        sorter.add(unit_of[each], *(source for source in sources if source != unit_of[each]))
        latest.update(dict.fromkeys(each.targets + states, unit_of[each]))
    sorter.prepare()
    keys = list(units)
    places = {key: place for place, key in enumerate(keys)}
    order: list[Hashable] = []
    ready: list[int] = []
    while sorter.is_active():
        for key in sorter.get_ready():
            heapq.heappush(ready, places[key])
        order.append(keys[heapq.heappop(ready)])
        sorter.done(order[-1])
    return order
