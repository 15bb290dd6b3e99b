"""Constants, placeholders, identities and shapes."""

from evergraph.ops.core.forwarding import *
from evergraph.ops.core.shaping import *
from evergraph.ops.core.sources import *
