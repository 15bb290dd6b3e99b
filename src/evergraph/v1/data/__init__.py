"""`tf.data`."""

from evergraph.data.dataset import Dataset, DatasetSpec
from evergraph.data.iterators import Iterator, make_initializable_iterator, make_one_shot_iterator
from evergraph.data.options import Options
from evergraph.data.readers import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from evergraph.data.specs import get_output_classes, get_output_shapes, get_output_types
