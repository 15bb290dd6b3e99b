"""Sparse tensors and sets."""

from evergraph.ops.sparse import parking
from evergraph.ops.sparse.arithmetic import *
from evergraph.ops.sparse.converting import *
from evergraph.ops.sparse.layout import *
from evergraph.ops.sparse.sets import *
