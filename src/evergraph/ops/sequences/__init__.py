"""Losses and decoders for sequences and for large vocabularies."""

from evergraph.ops.sequences.candidates import *
from evergraph.ops.sequences.ctc import *
from evergraph.ops.sequences.cudnn import *
from evergraph.ops.sequences.decoders import *
from evergraph.ops.sequences.sampled_losses import *
