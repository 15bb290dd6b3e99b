"""Array names that only 0.12 had."""

from evergraph.ops import pack, setdiff1d as list_diff, setdiff1d as listdiff, split_v, unpack
