"""tf.ragged."""

from evergraph.ragged.making import constant, constant_value, placeholder, range
from evergraph.ragged.overloads import boolean_mask, map_flat_values, stack
from evergraph.ragged.tensor import (
    RaggedTensorValue,
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
)
