"""Functions for what TensorFlow does and PyTorch does not. A written model gets a copy of each
that it calls, so they use nothing but `torch` and each other.

The ONNX writer runs them too, on tensors whose values and sizes are open. So, but for those that
it replaces, they branch and loop only on ranks and on their plain arguments.
"""

from evergraph.export.helpers.arrays import *
from evergraph.export.helpers.images import *
from evergraph.export.helpers.sequences import *
from evergraph.export.helpers.sparse import *
from evergraph.export.helpers.windows import *
