"""Ops that make, join, slice and rearrange tensors without computing on their elements."""

from evergraph.ops.arrays.axes import *
from evergraph.ops.arrays.blocks import *
from evergraph.ops.arrays.callbacks import *
from evergraph.ops.arrays.coarsening import *
from evergraph.ops.arrays.diagonals import *
from evergraph.ops.arrays.filling import *
from evergraph.ops.arrays.gathering import *
from evergraph.ops.arrays.growing import *
from evergraph.ops.arrays.joining import *
from evergraph.ops.arrays.packing import *
from evergraph.ops.arrays.quantizing import *
from evergraph.ops.arrays.scattering import *
from evergraph.ops.arrays.selecting import *
from evergraph.ops.arrays.sequences import *
from evergraph.ops.arrays.slicing import *
from evergraph.ops.arrays.viewing import *
