"""What turns feature columns into a network's first layer, or into a linear model."""

import contextlib
from collections.abc import Iterator
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import GraphKeys, Tensor, convert_to_tensor, get_collection
from evergraph.nn.columns.base import AnyCategoricalColumn, AnyDenseColumn, Inputs, in_name_order
from evergraph.variables import PartitionedVariable, get_variable, variable_scope, zeros_initializer


def model_collections(given: Any) -> list[str]:
    return list(
        dict.fromkeys([*(given or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES])
    )


def dense_columns(columns: Any, over_time: bool = False) -> list[Any]:
    ordered = in_name_order(columns)
    for column in ordered:
        if not isinstance(column, AnyDenseColumn):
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


def check_batch_sizes(values: dict[Any, Tensor]) -> list[Tensor]:
    sizes = {column.name: x.shape[0].value for column, x in values.items() if x.shape[0].value}
    if len(set(sizes.values())) > 1:
        raise ValueError(
            f"Batch size (first dimension) of each feature must be same. They are {sizes}."
        )
    return list(values.values())


def as_rows(column: AnyDenseColumn, value: Tensor) -> Tensor:
    width = column.variable_shape.num_elements()
    if value.shape.rank == 2 and value.shape[1].value == width:
        return value
    return ops.reshape(value, [ops.shape(value)[0], width])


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
    with variable_scope(None, "input_layer"):
        return build_input_layer(
            features,
            feature_columns,
            weight_collections,
            trainable,
            cols_to_vars,
            cols_to_output_tensors,
        )


def build_input_layer(
    features: Any, columns: Any, collections: Any, trainable: bool, cols_to_vars: Any,
    cols_to_output_tensors: Any = None,
) -> Tensor:  # fmt: skip
    inputs, outputs = Inputs(features), {}
    for column in dense_columns(columns):
        with _scope_of(column, cols_to_vars):
            value = column._get_dense_tensor(inputs, model_collections(collections), trainable)
            outputs[column] = as_rows(column, value)
    if cols_to_output_tensors is not None:
        cols_to_output_tensors.update(outputs)
    return ops.concat(check_batch_sizes(outputs), 1)


def joined_steps(values: dict[Any, Tensor], inputs: Inputs) -> tuple[Tensor, Tensor]:
    steps = [
        ops.reshape(x, [ops.shape(x)[0], ops.shape(x)[1], column.variable_shape.num_elements()])
        for column, x in values.items()
    ]
    first, *others = (column.lengths(inputs) for column in values)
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
        return joined_steps(values, inputs)


def concatenate_context_input(context_input: Any, sequence_input: Any) -> Tensor:
    """Each step of [batch, time, width], followed by its example's row of [batch, width]."""
    context, steps = convert_to_tensor(context_input), convert_to_tensor(sequence_input)
    for name, value, rank in (("sequence_input", steps, 3), ("context_input", context, 2)):
        if value.shape.rank not in (None, rank):
            raise ValueError(f"{name} must have rank {rank}, but its shape is {value.shape}.")
        if value.dtype is not dtypes.float32:
            raise TypeError(f"{name} must have dtype float32, not {value.dtype.name}.")
    return ops.concat([steps, ops.tile(context[:, None], [1, ops.shape(steps)[1], 1])], 2)


def zero_weights(name: str, shape: list[int], collections: Any, trainable: bool) -> Any:
    return get_variable(
        name, shape, dtypes.float32, zeros_initializer(), None, trainable, collections
    )


def weighted_sum(
    column: Any, inputs: Inputs, units: int, combiner: str, collections: Any, trainable: bool,
    dense_name: str = "weights",
) -> Tensor:  # fmt: skip
    """One column's share of a linear model, as [batch, units]."""
    is_dense = not isinstance(column, AnyCategoricalColumn)
    shape = [weight_count(column), units]
    weights = zero_weights(dense_name if is_dense else "weights", shape, collections, trainable)
    if is_dense:
        return dense_sum(column, column._get_dense_tensor(inputs, collections, trainable), weights)
    return sparse_sum(column, inputs, weights, combiner)


def weight_count(column: Any) -> int:
    """How many rows of weights a column has in a linear model."""
    if isinstance(column, AnyCategoricalColumn):
        return column.num_buckets
    if not isinstance(column, AnyDenseColumn):
        raise ValueError(
            "Items of feature_columns must be either a _DenseColumn or _CategoricalColumn. "
            f"Given: {column}"
        )
    return int(column.variable_shape.num_elements() or 0)


def dense_sum(column: Any, value: Tensor, weights: Any) -> Tensor:
    return ops.matmul(as_rows(column, value), weights, name="weighted_sum")


def sparse_sum(column: Any, inputs: Inputs, weights: Any, combiner: str) -> Tensor:
    ids, amounts = column._get_sparse_tensors(inputs)
    if ids.get_shape().rank != 2:
        ids = ops.sparse_reshape(ids, [ids.dense_shape[0], ops.reduce_prod(ids.dense_shape[1:])])
    return ops.safe_embedding_lookup_sparse(weights, ids, amounts, combiner, name="weighted_sum")


def numbered_names(columns: Any) -> dict[Any, str]:
    """A column's name is numbered among all the models of the enclosing scope."""
    names = {}
    for column in in_name_order(columns):
        with variable_scope(None, column._var_scope_name, auxiliary_name_scope=False) as scope:
            names[column] = scope.name.rpartition("/")[2]
    return names


def linear_model(
    features: Any, feature_columns: Any, units: int = 1, sparse_combiner: str = "sum",
    weight_collections: Any = None, trainable: bool = True, cols_to_vars: Any = None,
) -> Tensor:  # fmt: skip
    names = numbered_names(feature_columns)
    with variable_scope(None, "linear_model"):
        return build_linear_model(
            features, names, units, sparse_combiner, weight_collections, trainable, cols_to_vars
        )


def build_linear_model(
    features: Any, names: dict[Any, str], units: int, combiner: str, collections: Any,
    trainable: bool, cols_to_vars: Any,
) -> Tensor:  # fmt: skip
    inputs, collections, sums = Inputs(features), model_collections(collections), {}
    for column, name in names.items():
        with _scope_of(column, cols_to_vars, name):
            sums[column] = weighted_sum(column, inputs, units, combiner, collections, trainable)
    bias = zero_weights("bias_weights", [units], collections, trainable)
    if cols_to_vars is not None:
        cols_to_vars["bias"] = list(bias) if isinstance(bias, PartitionedVariable) else [bias]
    return ops.bias_add(ops.add_n(check_batch_sizes(sums)), bias, name="weighted_sum")
