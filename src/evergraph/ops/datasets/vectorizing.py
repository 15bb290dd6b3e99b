"""Runs a mapped function once for a whole batch, where that gives the same results."""

from evergraph.ops.context import Context
from evergraph.ops.datasets.source import Call, Rows


def deferred(rows: Rows, call: Call, context: Context) -> Rows | None:
    return None
