"""Array names that only 0.12 had."""

from evergraph.ops import pack, split_v, unpack
