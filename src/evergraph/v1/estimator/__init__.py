"""tf.estimator"""

from evergraph.estimator.canned.class_heads import BinaryClassHead, MultiClassHead, MultiLabelHead
from evergraph.estimator.canned.estimators import (
    BaselineClassifier,
    BaselineEstimator,
    BaselineRegressor,
    DNNClassifier,
    DNNEstimator,
    DNNLinearCombinedClassifier,
    DNNLinearCombinedEstimator,
    DNNLinearCombinedRegressor,
    DNNRegressor,
    LinearClassifier,
    LinearEstimator,
    LinearRegressor,
    classifier_parse_example_spec,
    regressor_parse_example_spec,
)
from evergraph.estimator.canned.heads import (
    MultiHead,
    logistic_regression_head as LogisticRegressionHead,
)
from evergraph.estimator.canned.second_heads import PoissonRegressionHead, RegressionHead
from evergraph.estimator.estimator import Estimator
from evergraph.estimator.exporting import BestExporter, Exporter, FinalExporter, LatestExporter
from evergraph.estimator.extenders import add_metrics
from evergraph.estimator.run_config import RunConfig
from evergraph.estimator.specs import EstimatorSpec, ModeKeys, WarmStartSettings
from evergraph.estimator.training import EvalSpec, TrainSpec, train_and_evaluate
from evergraph.saving.warm_starting import VocabInfo
from evergraph.train.hooks import (
    CheckpointSaverHook,
    CheckpointSaverListener,
    FeedFnHook,
    FinalOpsHook,
    GlobalStepWaiterHook,
    LoggingTensorHook,
    NanLossDuringTrainingError,
    NanTensorHook,
    ProfilerHook,
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
    StepCounterHook,
    StopAtStepHook,
    SummarySaverHook,
)
