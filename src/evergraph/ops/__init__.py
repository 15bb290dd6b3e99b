"""Every op's builder, under TensorFlow's name for it: `ops.reshape`, `ops.conv2d`.

Families use each other's builders as `ops.name(...)` inside functions, so import order is free.
"""

from evergraph.ops import datasets, memory_stats, summaries
from evergraph.ops.accumulators import *
from evergraph.ops.arrays import *
from evergraph.ops.checkpoints import *
from evergraph.ops.control import *
from evergraph.ops.core import *
from evergraph.ops.images import *
from evergraph.ops.inputs import *
from evergraph.ops.math import *
from evergraph.ops.neural import *
from evergraph.ops.parsing import *
from evergraph.ops.random import *
from evergraph.ops.sequences import *
from evergraph.ops.sparse import *
from evergraph.ops.state import *
from evergraph.ops.static import constant_value
from evergraph.ops.strings import *

# A builder that a factory made goes by its own name, as libraries and pickle expect.
for _name, _builder in list(globals().items()):
    if "<locals>" in getattr(_builder, "__qualname__", ""):
        _builder.__name__ = _builder.__qualname__ = _name
        _builder.__module__ = __name__
