"""The rows for `tensorflow.contrib.*.python`."""

from evergraph.namespaces.internal_paths.common import (
    CELLS,
    CONTROL,
    DATA_EXTRAS,
    UNROLLED_MODELS,
    Sources,
    rows,
)


def _contrib(package: str, modules: str, *sources: str) -> dict[str, Sources]:
    """Under contrib.X.python, each package on the way to a module has its names too."""
    paths = [f"python.{module}".split(".") for module in modules.split()]
    every = {".".join(path[:length]) for path in paths for length in range(1, len(path) + 1)}
    return rows(f"contrib.{package}", " ".join(sorted(every)), f"contrib.{package}", *sources)


def _under(folder: str, modules: str) -> str:
    return " ".join(f"{folder}.{each}" for each in modules.split())


_OPTIMIZERS = """adam_gs_optimizer adamax addsign agn_optimizer drop_stale_gradient_optimizer
    elastic_average_optimizer external_optimizer lars_optimizer lazy_adam_gs_optimizer
    lazy_adam_optimizer model_average_optimizer moving_average_optimizer multitask_optimizer_wrapper
    nadam_optimizer powersign reg_adagrad_optimizer variable_clipping_optimizer
    weight_decay_optimizers"""
_DISTRIBUTIONS = """bernoulli binomial categorical cauchy chi2 deterministic distribution_util
    geometric half_normal independent inverse_gamma kullback_leibler kumaraswamy logistic mixture
    mixture_same_family mvn_diag mvn_full_covariance mvn_tril negative_binomial normal
    onehot_categorical poisson quantized_distribution relaxed_bernoulli relaxed_onehot_categorical
    sample_stats"""

ROWS: dict[str, Sources] = {
    **_contrib("feature_column", "feature_column.sequence_feature_column"),
    **_contrib("memory_stats", "ops.memory_stats_ops"),
    **_contrib("nn", "ops.alpha_dropout ops.cross_entropy ops.sampling_ops ops.scaled_softplus"),
    **_contrib("resampler", "ops.resampler_ops"),
    **_contrib("sparsemax", "ops.sparsemax ops.sparsemax_loss"),
    **_contrib("crf", "ops.crf"),
    **_contrib("copy_graph", "util.copy_elements"),
    **_contrib("integrate", "ops.odes"),
    **_contrib("data", _under("ops", DATA_EXTRAS)),
    **_contrib("data", "ops.dataset_ops ops.sliding"),
    "contrib.lookup.lookup_ops": ("contrib.lookup",),
    **_contrib(
        "framework",
        "framework.checkpoint_utils framework.tensor_util ops.arg_scope ops.ops ops.variables",
    ),
    "contrib.framework.python.ops": ("contrib.framework:arg_scope", "contrib.framework"),
    **_contrib(
        "layers",
        """layers.embedding_ops layers.encoders layers.initializers layers.layers
        layers.normalization layers.optimizers layers.regularizers layers.summaries
        layers.feature_column layers.feature_column_ops layers.rev_block_lib ops.bucketization_op
        ops.sparse_feature_cross_op ops.sparse_ops""",
        "evergraph.contrib.layers.sparse",
    ),
    "contrib.layers.python.layers.utils": (
        "contrib.layers.utils",
        "evergraph.contrib.layers.utils",
        CONTROL,
    ),
    **_contrib(
        "learn",
        """learn.datasets learn.preprocessing.text learn.estimators.estimator learn.estimators.dnn
        learn.estimators.linear learn.estimators.model_fn learn.estimators.run_config
        learn.estimators.prediction_key learn.experiment learn.metric_spec learn.export_strategy
        learn.estimators.dnn_linear_combined learn.graph_actions learn.learn_io.graph_io
        learn.learn_io.pandas_io learn.utils.input_fn_utils learn.utils.saved_model_export_utils""",
    ),
    "contrib.learn.python.learn.run_config": ("contrib.learn:RunConfig",),
    "contrib.learn.python.learn.learn_runner": ("contrib.learn.learn_runner",),
    "contrib.learn.python.learn.monitors": ("contrib.learn.monitors",),
    "contrib.learn.python.learn.learn_io": ("contrib.learn.io",),
    "contrib.learn.python.learn.monitored_session": ("train",),
    **rows("contrib.learn", "estimators utils utils.input_fn_utils", "contrib.learn"),
    "contrib.learn.python.learn.datasets": ("contrib.learn.datasets",),
    "contrib.learn.python.learn.datasets.base": ("contrib.learn.datasets.base",),
    "contrib.learn.python.learn.datasets.mnist": (
        "contrib.learn.datasets.mnist",
        "examples.tutorials.mnist.input_data",
    ),
    **rows(
        "contrib.learn.python.learn",
        """preprocessing preprocessing.categorical preprocessing.categorical_vocabulary
        preprocessing.text""",
        "contrib.learn.preprocessing",
    ),
    **_contrib("legacy_seq2seq", "ops.seq2seq", *UNROLLED_MODELS),
    **_contrib("cudnn_rnn", "layers.cudnn_rnn ops.cudnn_rnn_ops", "evergraph.contrib.rnn.cudnn"),
    **_contrib("quantize", "quantize_graph"),
    "contrib.quantize.python.quant_ops": (
        "evergraph.contrib.quantize.ranges:LastValueQuantize,MovingAvgQuantize",
    ),
    **_contrib("losses", "losses.loss_ops"),
    **_contrib(
        "metrics",
        """ops.confusion_matrix_ops ops.histogram_ops ops.metric_ops ops.set_ops
        metrics.classification""",
    ),
    **_contrib(
        "image", "ops.dense_image_warp ops.image_ops ops.interpolate_spline ops.sparse_image_warp"
    ),
    **_contrib("distributions", _under("ops", _DISTRIBUTIONS)),
    **_contrib("opt", _under("training", _OPTIMIZERS)),
    "contrib.opt.python.training.sign_decay": ("evergraph.contrib.opt.sign_decay",),
    **_contrib(
        "rnn",
        """ops.core_rnn ops.core_rnn_cell ops.core_rnn_cell_impl ops.fused_rnn_cell ops.gru_ops
        ops.lstm_ops ops.rnn ops.rnn_cell""",
        *CELLS,
    ),
    **_contrib(
        "seq2seq",
        """ops.attention_wrapper ops.basic_decoder ops.beam_search_decoder ops.decoder ops.helper
        ops.loss ops.attention_decoder_fn ops.beam_search_ops ops.decoder_fn ops.seq2seq""",
        "evergraph.contrib.seq2seq:_BaseAttentionMechanism,_BaseMonotonicAttentionMechanism,"
        "_bahdanau_score,_luong_score,_compute_attention,_prepare_memory,_maybe_mask_score,"
        "_monotonic_probability_fn,_unstack_ta,gather_tree_from_array",
        CELLS[-1],
    ),
    **_contrib("slim", "slim"),
    **{
        f"contrib.slim.python.slim.{name}": (f"contrib.slim.{name}",)
        for name in ("evaluation", "learning", "model_analyzer", "nets", "queues", "summaries")
    },
    **{
        f"contrib.slim.python.slim.data.{name}": (f"contrib.slim.{name}",)
        for name in (
            *("dataset", "dataset_data_provider", "parallel_reader", "prefetch_queue"),
            *("data_decoder", "data_provider", "tfexample_decoder"),
        )
    },
    **{
        f"contrib.slim.python.slim.nets.{name}": (f"contrib.slim.nets.{name}",)
        for name in (
            "alexnet",
            "inception",
            "overfeat",
            "resnet_utils",
            "resnet_v1",
            "resnet_v2",
            "vgg",
        )
    },
    **rows(
        "contrib.slim.python.slim.nets",
        "inception_v1 inception_v2 inception_v3",
        "contrib.slim.nets.inception",
    ),
    **_contrib("tpu", "tpu.tpu_config tpu.tpu_estimator tpu.tpu_optimizer"),
    **_contrib(
        "training",
        _under(
            "training", "bucket_ops device_setter evaluation hparam resample sampling_ops training"
        ),
    ),
}
