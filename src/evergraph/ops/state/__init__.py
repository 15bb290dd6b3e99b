"""Variables' storage and the ops that write it."""

from evergraph.ops.state import updates
from evergraph.ops.state.assignments import *
from evergraph.ops.state.handles import *
from evergraph.ops.state.scatters import *
