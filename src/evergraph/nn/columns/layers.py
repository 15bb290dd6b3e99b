"""Keras layers made of feature columns."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, name_scope
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.nn.columns import configs, models
from evergraph.nn.columns.base import AnyCategoricalColumn, Inputs, in_name_order, scope_name
from evergraph.variables import make_template, variable_scope


class StateManager:
    """Keeps the columns' variables, as weights of a layer."""

    def __init__(self, layer: Any = None, trainable: bool = True) -> None:
        self._layer, self._trainable = layer, trainable
        self._variables: dict[tuple[Any, str], Any] = {}
        self._resources: dict[tuple[Any, str], Any] = {}

    def add_resource(self, feature_column: Any, name: str, resource: Any) -> None:
        self._resources[feature_column, name] = resource

    def get_resource(self, feature_column: Any, name: str) -> Any:
        if (feature_column, name) not in self._resources:
            raise ValueError(f"Resource {name} does not exist.")
        return self._resources[feature_column, name]

    def create_variable(
        self, feature_column: Any, name: str, shape: Any, dtype: Any = None, trainable: bool = True,
        use_resource: bool = True, initializer: Any = None,
    ) -> Any:  # fmt: skip
        if (feature_column, name) in self._variables:
            raise ValueError(f"Variable {name} of {feature_column.name} already exists.")
        made = self._variables[feature_column, name] = self._layer.add_weight(
            name,
            shape,
            dtype,
            initializer,
            trainable=bool(self._trainable and trainable),
            use_resource=use_resource,
        )
        return made

    def get_variable(self, feature_column: Any, name: str) -> Any:
        if (feature_column, name) not in self._variables:
            raise ValueError(f"Variable {name} of {feature_column.name} does not exist.")
        return self._variables[feature_column, name]


class _OfColumns(KerasLayer):
    def __init__(self, columns: list[Any], trainable: bool, name: Any, **kwargs: Any) -> None:
        super().__init__(trainable, name, **{"dtype": dtypes.float32} | kwargs)
        self._feature_columns = columns
        self._state_manager = StateManager(self, trainable)
        self._shared_tables: list[Any] = []

    def build(self, input_shape: Any) -> None:
        for column in self._feature_columns:
            if shared := getattr(column, "shared_embedding_collection_name", None):
                # The first form's table is named for the first layer that uses it.
                is_first_form = column.variable_name != shared
                with variable_scope(f"{self.name}/{shared}") if is_first_form else name_scope(None):
                    self._shared_tables.append(column.table(None, self.trainable))
            with name_scope(scope_name(column.name)):
                self._create_state(column)

    def _create_state(self, column: Any) -> None:
        if hasattr(column, "create_state"):
            column.create_state(self._state_manager)

    def get_config(self) -> dict[str, Any]:
        columns = configs.serialize_feature_columns(self._feature_columns)
        return super().get_config() | {"feature_columns": columns}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        columns = configs.deserialize_feature_columns(config["feature_columns"], custom_objects)
        return cls(columns, **{key: x for key, x in config.items() if key != "feature_columns"})


class DenseFeatures(_OfColumns):
    _over_time = False

    def __init__(
        self, feature_columns: Any, trainable: bool = True, name: Any = None, **kwargs: Any
    ) -> None:
        columns = models.dense_columns(feature_columns, self._over_time)
        super().__init__(columns, trainable, name, **kwargs)

    def compute_output_shape(self, input_shape: Any) -> Any:
        width = sum(column.variable_shape.num_elements() for column in self._feature_columns)
        return (*tuple(input_shape)[: 1 + self._over_time], width)

    def call(self, features: Any, cols_to_output_tensors: Any = None) -> Any:
        inputs = Inputs(features, self._state_manager)
        values = {x: x.get_dense_tensor(inputs, self._state_manager) for x in self._feature_columns}
        if self._over_time:
            return models.joined_steps(values, inputs)
        outputs = {column: models.as_rows(column, value) for column, value in values.items()}
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(outputs)
        return ops.concat(models.check_batch_sizes(outputs), 1)


class SequenceFeatures(DenseFeatures):
    _over_time = True


class LinearModel(_OfColumns):
    """`linear_model` as a layer."""

    def __init__(
        self, feature_columns: Any, units: int = 1, sparse_combiner: str = "sum",
        trainable: bool = True, name: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(in_name_order(feature_columns), trainable, name, **kwargs)
        self._units, self._sparse_combiner = units, sparse_combiner
        self._weight_counts = {each: models.weight_count(each) for each in self._feature_columns}

    def _create_state(self, column: Any) -> None:
        super()._create_state(column)
        shape = self._weight_counts[column], self._units
        self._state_manager.create_variable(column, "weights", shape, initializer="zeros")

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self.bias = self.add_weight("bias_weights", [self._units], initializer="zeros")

    def call(self, features: Any) -> Tensor:  # type: ignore[override]
        state, sums = self._state_manager, {}
        inputs = Inputs(features, state)
        for column in self._feature_columns:
            weights = state.get_variable(column, "weights")
            with name_scope(column._var_scope_name):
                sums[column] = (
                    models.sparse_sum(column, inputs, weights, self._sparse_combiner)
                    if isinstance(column, AnyCategoricalColumn)
                    else models.dense_sum(column, column.get_dense_tensor(inputs, state), weights)
                )
        return ops.bias_add(
            ops.add_n(models.check_batch_sizes(sums)), self.bias, name="weighted_sum"
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "units": self._units,
            "sparse_combiner": self._sparse_combiner,
        }


class InputLayer:
    """`input_layer` as an object, which makes its variables at its first call."""

    def __init__(
        self, feature_columns: Any, weight_collections: Any = None, trainable: bool = True,
        cols_to_vars: Any = None, name: str = "feature_column_input_layer",
        create_scope_now: bool = True,
    ) -> None:  # fmt: skip
        arguments = feature_columns, weight_collections, trainable, cols_to_vars
        self._template = make_template(
            name, lambda features: models.build_input_layer(features, *arguments), create_scope_now
        )

    def __call__(self, features: Any) -> Tensor:
        return self._template(features)

    name = property(lambda self: self._template.name)
    variables = weights = property(lambda self: self._template.variables)
    trainable_variables = trainable_weights = property(
        lambda self: self._template.trainable_variables
    )


class ScopedLinearModel(InputLayer):
    """`linear_model` as such an object."""

    def __init__(
        self, feature_columns: Any, units: int = 1, sparse_combiner: str = "sum",
        weight_collections: Any = None, trainable: bool = True, name: str | None = None,
    ) -> None:  # fmt: skip
        self._cols_to_vars: dict[Any, Any] = {}
        names = models.numbered_names(feature_columns)
        arguments = names, units, sparse_combiner, weight_collections, trainable, self._cols_to_vars
        self._template = make_template(
            name or "linear_model", lambda features: models.build_linear_model(features, *arguments)
        )

    def cols_to_vars(self) -> dict[Any, Any]:
        return self._cols_to_vars
