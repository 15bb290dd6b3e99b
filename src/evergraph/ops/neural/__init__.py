"""The ops of neural networks."""

from evergraph.ops.neural.activations import *
from evergraph.ops.neural.batch_norm import *
from evergraph.ops.neural.biases import *
from evergraph.ops.neural.convolutions import *
from evergraph.ops.neural.dropouts import *
from evergraph.ops.neural.eight_bit import *
from evergraph.ops.neural.embeddings import *
from evergraph.ops.neural.entropies import *
from evergraph.ops.neural.fractional_pooling import *
from evergraph.ops.neural.local_response import *
from evergraph.ops.neural.morphology import *
from evergraph.ops.neural.pooling import *
from evergraph.ops.neural.ranking import *
from evergraph.ops.neural.statistics import *
