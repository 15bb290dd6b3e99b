"""Ops that read records: Examples, CSV lines, tensors and sound."""

from evergraph.ops.parsing.audio import *
from evergraph.ops.parsing.examples import *
from evergraph.ops.parsing.records import *
