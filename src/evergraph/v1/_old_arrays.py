"""Array names that only 0.12 had."""

from evergraph.ops import (
    concat as concat_v2,
    pack,
    setdiff1d as list_diff,
    setdiff1d as listdiff,
    split_v,
    unpack,
)
