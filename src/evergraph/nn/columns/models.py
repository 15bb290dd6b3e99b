"""What turns feature columns into a network's first layer, or into a linear model."""

import contextlib
from collections.abc import Iterator
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import GraphKeys, Tensor, get_collection, name_scope
from evergraph.nn.columns.base import CategoricalColumn, DenseColumn, Inputs, in_name_order
from evergraph.nn.columns.dense import EmbeddingColumn
from evergraph.nn.layers.keras_layer import KerasLayer
from evergraph.variables import PartitionedVariable, get_variable, variable_scope, zeros_initializer


def model_collections(given: Any) -> list[str]:
    return list(
        dict.fromkeys([*(given or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES])
    )


def dense_columns(columns: Any, over_time: bool = False) -> list[Any]:
    ordered = in_name_order(columns)
    for column in ordered:
        if not isinstance(column, DenseColumn):
            raise ValueError(
                "Items of feature_columns must be a _DenseColumn. You can wrap a categorical "
                f"column with an embedding_column or indicator_column. Given: {column}"
            )
        if over_time != (column._sequence_source() is not None):
            raise ValueError(
                f"Column {column.name} is {'not ' * over_time}a sequence column. Sequence columns, "
                "and only they, go to sequence_input_layer."
            )
    return ordered


def as_rows(column: DenseColumn, value: Tensor) -> Tensor:
    return ops.reshape(value, [ops.shape(value)[0], column.variable_shape.num_elements()])


@contextlib.contextmanager
def _scope_of(column: Any, made: dict[Any, Any] | None, name: str | None = None) -> Iterator[None]:
    """Notes in `made` the variables that the column makes."""
    with variable_scope(name, column._var_scope_name) as scope:
        yield
    if made is not None:
        made[column] = get_collection(GraphKeys.GLOBAL_VARIABLES, f"{scope.name}/")


def input_layer(
    features: Any, feature_columns: Any, weight_collections: Any = None, trainable: bool = True,
    cols_to_vars: Any = None, cols_to_output_tensors: Any = None,
) -> Tensor:  # fmt: skip
    inputs, collections = Inputs(features), model_collections(weight_collections)
    outputs = {}
    with variable_scope(None, "input_layer"):
        for column in dense_columns(feature_columns):
            with _scope_of(column, cols_to_vars):
                value = column._get_dense_tensor(inputs, collections, trainable)
                outputs[column] = as_rows(column, value)
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(outputs)
        return ops.concat(list(outputs.values()), 1)


def _lengths(sparse: Any) -> Tensor:
    rows, steps = sparse.indices[:, 0], sparse.indices[:, 1]
    return ops.maximum(ops.unsorted_segment_max(steps + 1, rows, sparse.dense_shape[0]), 0)


def _joined_steps(values: dict[Any, Tensor], inputs: Inputs) -> tuple[Tensor, Tensor]:
    steps = [
        ops.reshape(x, [ops.shape(x)[0], ops.shape(x)[1], column.variable_shape.num_elements()])
        for column, x in values.items()
    ]
    first, *others = (_lengths(inputs.get(column._sequence_source())) for column in values)
    complaint = "The sequence columns of an example must have one length."
    checks = [ops.assert_equal(first, each, message=complaint) for each in others]
    return ops.concat(steps, -1), ops.with_dependencies(checks, first)


def sequence_input_layer(
    features: Any, feature_columns: Any, weight_collections: Any = None, trainable: bool = True
) -> tuple[Tensor, Tensor]:
    """Values as [batch, time, width], and each example's length."""
    inputs, values = Inputs(features), {}
    with variable_scope(None, "sequence_input_layer"):
        for column in dense_columns(feature_columns, over_time=True):
            with _scope_of(column, None):
                values[column] = column._get_dense_tensor(inputs, weight_collections, trainable)
        return _joined_steps(values, inputs)


def zero_weights(name: str, shape: list[int], collections: Any, trainable: bool) -> Any:
    return get_variable(
        name, shape, dtypes.float32, zeros_initializer(), None, trainable, collections
    )


def weighted_sum(
    column: Any, inputs: Inputs, units: int, combiner: str, collections: Any, trainable: bool,
    dense_name: str = "weights",
) -> Tensor:  # fmt: skip
    """One column's share of a linear model, as [batch, units]."""
    if not isinstance(column, CategoricalColumn):
        shape = [column.variable_shape.num_elements(), units]
        weights = zero_weights(dense_name, shape, collections, trainable)
        value = column._get_dense_tensor(inputs, collections, trainable)
        return ops.matmul(as_rows(column, value), weights, name="weighted_sum")
    weights = zero_weights("weights", [column.num_buckets, units], collections, trainable)
    ids, amounts = column._get_sparse_tensors(inputs)
    if ids.get_shape().rank != 2:
        ids = ops.sparse_reshape(ids, [ids.dense_shape[0], ops.reduce_prod(ids.dense_shape[1:])])
    return ops.safe_embedding_lookup_sparse(weights, ids, amounts, combiner, name="weighted_sum")


def linear_model(
    features: Any, feature_columns: Any, units: int = 1, sparse_combiner: str = "sum",
    weight_collections: Any = None, trainable: bool = True, cols_to_vars: Any = None,
) -> Tensor:  # fmt: skip
    inputs, collections = Inputs(features), model_collections(weight_collections)
    # A column's name is numbered among all the models of the enclosing scope.
    names = {}
    for column in in_name_order(feature_columns):
        with variable_scope(None, column._var_scope_name, auxiliary_name_scope=False) as scope:
            names[column] = scope.name.rpartition("/")[2]
    with variable_scope(None, "linear_model"):
        sums = []
        for column, name in names.items():
            with _scope_of(column, cols_to_vars, name):
                sums.append(
                    weighted_sum(column, inputs, units, sparse_combiner, collections, trainable)
                )
        bias = zero_weights("bias_weights", [units], collections, trainable)
        if cols_to_vars is not None:
            cols_to_vars["bias"] = list(bias) if isinstance(bias, PartitionedVariable) else [bias]
        return ops.bias_add(ops.add_n(sums), bias, name="weighted_sum")


class DenseFeatures(KerasLayer):
    _over_time = False

    def __init__(
        self, feature_columns: Any, trainable: bool = True, name: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(trainable, name, **{"dtype": dtypes.float32} | kwargs)
        self._feature_columns = dense_columns(feature_columns, self._over_time)
        self._tables: dict[str, Any] = {}

    def build(self, input_shape: Any) -> None:
        for column in self._feature_columns:
            if not isinstance(column, EmbeddingColumn):
                continue
            if column.shared_embedding_collection_name or column.ckpt_to_load_from:
                with variable_scope(f"{self.name}/{column._var_scope_name}"):
                    self._tables[column.name] = column.table(None, self.trainable)
                continue
            with name_scope(column._var_scope_name):
                self._tables[column.name] = self.add_weight(
                    column.variable_name,
                    [column.categorical_column.num_buckets, column.dimension],
                    initializer=column._table_initializer(),
                    trainable=column.trainable,
                )

    def call(self, features: Any, cols_to_output_tensors: Any = None) -> Any:
        inputs = Inputs(features)
        values = {
            column: column.look_up(self._tables[column.name], inputs)
            if column.name in self._tables
            else column._get_dense_tensor(inputs)
            for column in self._feature_columns
        }
        if self._over_time:
            return _joined_steps(values, inputs)
        outputs = {column: as_rows(column, value) for column, value in values.items()}
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(outputs)
        return ops.concat(list(outputs.values()), 1)


class SequenceFeatures(DenseFeatures):
    _over_time = True
