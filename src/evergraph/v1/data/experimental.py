"""`tf.data.experimental`."""

from evergraph.data.dataset import DatasetSpec as DatasetStructure
from evergraph.data.grouping import (
    Reducer,
    bucket_by_sequence_length,
    group_by_reducer,
    group_by_window,
)
from evergraph.data.iterators import (
    Optional,
    OptionalSpec as OptionalStructure,
    get_next_as_optional,
    make_saveable_from_iterator,
)
from evergraph.data.options import (
    DistributeOptions,
    MapVectorizationOptions,
    OptimizationOptions,
    ThreadingOptions,
)
from evergraph.data.readers import CsvDataset, SqlDataset, TFRecordWriter
from evergraph.data.recipes import make_batched_features_dataset, make_csv_dataset
from evergraph.data.sampling import (
    Counter,
    RandomDataset,
    choose_from_datasets,
    rejection_resample,
    sample_from_datasets,
)
from evergraph.data.specs import (
    SparseTensorStructure,
    Spec as Structure,
    TensorStructure,
    get_structure,
)
from evergraph.data.transformations import (
    cardinality,
    copy_to_device,
    dense_to_sparse_batch,
    enumerate_dataset,
    from_variant,
    get_single_element,
    ignore_errors,
    map_and_batch,
    map_and_batch as map_and_batch_with_legacy_function,
    parallel_interleave,
    parse_example_dataset,
    prefetch_to_device,
    scan,
    shuffle_and_repeat,
    take_while,
    to_variant,
    unbatch,
    unique,
)
from evergraph.estimator.input_checkpoints import CheckpointInputPipelineHook
from evergraph.ops.datasets.source import (
    AUTOTUNE,
    INFINITE as INFINITE_CARDINALITY,
    UNKNOWN as UNKNOWN_CARDINALITY,
)
