"""The heads of `tf.estimator` whose arguments come in another order than contrib's."""

from typing import Any

from evergraph.estimator.canned import heads


class RegressionHead(heads.RegressionHead):
    def __init__(
        self, label_dimension: int = 1, weight_column: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(weight_column, label_dimension, *args, **kwargs)


def PoissonRegressionHead(
    label_dimension: int = 1, weight_column: Any = None, *args: Any, **kwargs: Any
) -> heads.RegressionHead:
    return heads.poisson_regression_head(weight_column, label_dimension, *args, **kwargs)
