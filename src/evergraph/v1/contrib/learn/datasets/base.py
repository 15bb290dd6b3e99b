"""tf.contrib.learn.datasets.base"""

from evergraph.contrib.learn.tables import (
    Dataset,
    Datasets,
    load_boston,
    load_csv_with_header,
    load_csv_without_header,
    load_iris,
    maybe_download,
    shrink_csv,
)
