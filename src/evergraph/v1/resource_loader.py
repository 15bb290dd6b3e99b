"""`tf.resource_loader`."""

from evergraph.base.resource_loader import (
    get_data_files_path,
    get_path_to_datafile,
    readahead_file_path,
)
