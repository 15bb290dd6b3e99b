"""tf.contrib.data's datasets from releases 1.2 to 1.4, whose methods took other arguments."""

import functools
from collections.abc import Callable
from typing import Any

from evergraph.data import dataset as current, grouping, readers, transformations
from evergraph.graph import Tensor


def _kept_old(function: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> "Dataset":
        made = function(*args, **kwargs)
        return Dataset(made._variant_tensor, made.element_spec)

    return call


class Dataset(current.Dataset):
    from_tensors = staticmethod(_kept_old(current.Dataset.from_tensors))
    from_tensor_slices = staticmethod(_kept_old(current.Dataset.from_tensor_slices))
    from_sparse_tensor_slices = staticmethod(_kept_old(current.Dataset.from_sparse_tensor_slices))
    from_generator = staticmethod(_kept_old(current.Dataset.from_generator))
    range = staticmethod(_kept_old(current.Dataset.range))
    zip = staticmethod(_kept_old(current.Dataset.zip))
    enumerate = _kept_old(current.Dataset.enumerate)

    @staticmethod
    @_kept_old
    def list_files(file_pattern: Any, shuffle: Any = False, seed: Any = None) -> Any:
        return current.Dataset.list_files(file_pattern, shuffle, seed)

    def _like(self, variant: Tensor, spec: Any) -> "Dataset":
        return Dataset(variant, spec, self._options)

    def map(  # type: ignore[override]
        self,
        map_func: Any,
        num_threads: Any = None,
        output_buffer_size: Any = None,
        num_parallel_calls: Any = None,
    ) -> Any:
        mapped = super().map(map_func, num_parallel_calls if num_threads is None else num_threads)
        return mapped if output_buffer_size is None else mapped.prefetch(output_buffer_size)

    def group_by_window(self, key_func: Any, reduce_func: Any, window_size: Any) -> Any:
        return self.apply(grouping.group_by_window(key_func, reduce_func, window_size))

    def dense_to_sparse_batch(self, batch_size: Any, row_shape: Any) -> Any:
        """Gives each batch as its indices, values and shape."""
        batches = self.apply(transformations.dense_to_sparse_batch(batch_size, row_shape))
        return batches.map(lambda batch: (batch.indices, batch.values, batch.dense_shape))

    def ignore_errors(self) -> Any:
        return self.apply(transformations.ignore_errors())


class TextLineDataset(readers.TextLineDataset, Dataset):  # type: ignore[misc]
    pass


class TFRecordDataset(readers.TFRecordDataset, Dataset):  # type: ignore[misc]
    pass


class FixedLengthRecordDataset(readers.FixedLengthRecordDataset, Dataset):  # type: ignore[misc]
    pass
