"""Branches, loops and the lists that loops fill."""

from evergraph.ops.control import mutable_arrays
from evergraph.ops.control.branches import *
from evergraph.ops.control.functional import *
from evergraph.ops.control.loops import *
from evergraph.ops.control.routing import *
from evergraph.ops.control.tensor_array import *
