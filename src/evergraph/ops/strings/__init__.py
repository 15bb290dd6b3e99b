"""Ops on strings."""

from evergraph.ops.strings.characters import *
from evergraph.ops.strings.converting import *
from evergraph.ops.strings.editing import *
from evergraph.ops.strings.hashing import *
from evergraph.ops.strings.joining import *
