"""Variables' storage and the ops that write it."""

from evergraph.ops.state.assignments import *
