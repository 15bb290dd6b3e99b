"""Arithmetic, reductions and linear algebra."""

from evergraph.ops.math import operators
from evergraph.ops.math.arithmetic import *
from evergraph.ops.math.assertions import *
from evergraph.ops.math.casts import *
from evergraph.ops.math.clipping import *
from evergraph.ops.math.contractions import *
from evergraph.ops.math.counting import *
from evergraph.ops.math.decompositions import *
from evergraph.ops.math.formulas import *
from evergraph.ops.math.fourier import *
from evergraph.ops.math.functions import *
from evergraph.ops.math.logic import *
from evergraph.ops.math.norms import *
from evergraph.ops.math.printing import *
from evergraph.ops.math.products import *
from evergraph.ops.math.reductions import *
from evergraph.ops.math.segments import *
from evergraph.ops.math.sequences import *
from evergraph.ops.math.signals import *
from evergraph.ops.math.solving import *
from evergraph.ops.math.special import *
