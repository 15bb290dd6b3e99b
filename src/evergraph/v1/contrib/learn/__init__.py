"""tf.contrib.learn"""

from evergraph.contrib.learn.canned import (
    DNNClassifier,
    DNNLinearCombinedClassifier,
    DNNLinearCombinedRegressor,
    DNNRegressor,
    LinearClassifier,
    LinearRegressor,
)
from evergraph.contrib.learn.estimator import (
    Estimator,
    Estimator as BaseEstimator,
    InputFnOps,
    MetricSpec,
    ModeKeys,
    ModelFnOps,
    NotFittedError,
    PredictionKey,
    RunConfig,
    SKCompat,
    build_parsing_serving_input_fn,
    infer_real_valued_columns_from_input,
    infer_real_valued_columns_from_input_fn,
    pandas_input_fn,
)
from evergraph.contrib.learn.experiment import Experiment, ExportStrategy, make_export_strategy
from evergraph.contrib.learn.reading import (
    read_batch_examples,
    read_batch_features,
    read_batch_record_features,
)
from evergraph.contrib.learn.running import infer, run_feeds, run_n
from evergraph.train.hooks import NanLossDuringTrainingError
