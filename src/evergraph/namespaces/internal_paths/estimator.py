"""The rows for `tensorflow.python.estimator` and `feature_column`."""

from evergraph.namespaces.internal_paths.common import Sources, rows

# Programs derive columns of their own from these, and copy the canned Estimators, which use them.
_COLUMNS = """_FeatureColumn=OldColumn _DenseColumn=OldDenseColumn
    _CategoricalColumn=OldCategoricalColumn _SequenceDenseColumn=SequenceDenseColumn
    _NumericColumn=NumericColumn _EmbeddingColumn=EmbeddingColumn _IndicatorColumn=IndicatorColumn
    _BucketizedColumn=BucketizedColumn _CrossedColumn=CrossedColumn _LazyBuilder=Inputs
    _LinearModel=ScopedLinearModel _transform_features=transform_features InputLayer
    FeatureColumn DenseColumn CategoricalColumn SequenceDenseColumn NumericColumn EmbeddingColumn
    IndicatorColumn BucketizedColumn CrossedColumn HashedCategoricalColumn IdentityCategoricalColumn
    VocabularyFileCategoricalColumn VocabularyListCategoricalColumn WeightedCategoricalColumn
    SequenceCategoricalColumn SequenceNumericColumn DenseFeatures SequenceFeatures LinearModel
    FeatureTransformationCache=Inputs StateManager _StateManagerImpl=StateManager
    _transform_features_v2=transform_features make_parse_example_spec_v2=make_parse_example_spec
    shared_embedding_columns_v2=shared_embeddings concatenate_context_input
    serialize_feature_column serialize_feature_columns deserialize_feature_column
    deserialize_feature_columns _column_name_with_class_name=name_with_class"""

ROWS: dict[str, Sources] = {
    **rows("python.estimator", "estimator model_fn run_config training", "estimator"),
    **rows("python.estimator.export", "export export_output", "estimator.export"),
    **rows("python.estimator.canned", "baseline dnn dnn_linear_combined linear", "estimator"),
    **rows("python.estimator.inputs", "numpy_io pandas_io", "estimator.inputs"),
    **rows(
        "python.feature_column",
        """dense_features dense_features_v2 feature_column feature_column_lib feature_column_v2
        sequence_feature_column serialization""",
        "feature_column",
        "evergraph.nn.columns:" + ",".join(_COLUMNS.split()),
    ),
}
