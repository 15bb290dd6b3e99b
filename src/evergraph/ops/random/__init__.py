"""Random tensors."""

from evergraph.ops.random.basic import *
from evergraph.ops.random.sampling import *
from evergraph.ops.random.streams import *
