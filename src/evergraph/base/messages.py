"""Pieces of what Evergraph says to the user."""

import difflib
import heapq
import sys
from collections.abc import Iterable

_MOST_COMPARED = 200
_said: set[str] = set()


def notice(text: str) -> None:
    """Says one line on stderr, once in a process."""
    if text not in _said:
        _said.add(text)
        print(f"evergraph: {text}", file=sys.stderr, flush=True)


def did_you_mean(name: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence, with a leading space, that offers the nearest names; empty if none is near."""
    if len(parts := set(name.split("/"))) > 1:  # Programs probe large graphs, and difflib is slow.
        known = heapq.nsmallest(_MOST_COMPARED, known, lambda x: len(parts ^ set(x.split("/"))))
    nearest = difflib.get_close_matches(name, list(known), n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(prefix + each for each in nearest)}?" if nearest else ""
