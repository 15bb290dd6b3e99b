"""Arithmetic, reductions and linear algebra."""

from evergraph.ops.math import operators
from evergraph.ops.math.arithmetic import *
from evergraph.ops.math.casts import *
from evergraph.ops.math.formulas import *
from evergraph.ops.math.functions import *
from evergraph.ops.math.logic import *
from evergraph.ops.math.products import *
from evergraph.ops.math.reductions import *
from evergraph.ops.math.sequences import *
