"""`tf.contrib.data`, with the names that it had in any release."""

from evergraph.contrib.data import (
    Dataset,
    FixedLengthRecordDataset,
    TextLineDataset,
    TFRecordDataset,
)
from evergraph.data.grouping import reduce_dataset
from evergraph.data.iterators import Iterator
from evergraph.data.recipes import read_batch_features
from evergraph.data.transformations import (
    assert_element_shape,
    batch_and_drop_remainder,
    padded_batch_and_drop_remainder,
    sliding_window_batch,
    sloppy_interleave,
)
from evergraph.v1.data.experimental import *
