"""An order for ops in which each follows those that it needs."""

from collections.abc import Callable, Iterable, Iterator

from evergraph.graph.operation import Operation


def inputs_first(
    ops: Iterable[Operation],
    needs: Callable[[Operation], Iterable[Operation]],
    refusal: Callable[[list[str]], Exception],
) -> Iterator[Operation]:
    """The ops in the order that they were built, unless moved edges have upset that.

    `refusal` makes the error for a cycle from its names, each of which needs the next.
    """
    built = sorted(ops, key=lambda op: op._id)
    unfinished = set(built)
    entered: set[Operation] = set()
    stack: list[tuple[Operation | None, Iterator[Operation]]] = [(None, iter(built))]
    while stack:
        following = next((each for each in stack[-1][1] if each in unfinished), None)
        if following is None:
            if (op := stack.pop()[0]) is not None:
                unfinished.remove(op)
                yield op
        elif following in entered:
            path = [op.name for op, _ in stack if op is not None] + [following.name]
            raise refusal(path[path.index(following.name) :])
        else:
            entered.add(following)
            stack.append((following, iter(needs(following))))
