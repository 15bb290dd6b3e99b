"""The modules of TensorFlow's source tree that programs import, and what serves each.

A row is a module's path under `tensorflow`, with its sources in order of preference:

- "nn", or "" for the top: every name of that public namespace;
- "evergraph.base.nest": every public name of that module;
- "-": nothing. Programs import these modules and seldom use them, so only a use is an error;
- "evergraph.ops.control:a,b=c": just those names (`b` being `c` there), from the module or from
  any module of the package.

Nothing is looked up until it is used. A module none of whose sources exists is absent.
"""

Sources = tuple[str, ...]


def _rows(package: str, modules: str, *sources: str) -> dict[str, Sources]:
    return {f"{package}.{module}": sources for module in modules.split()}


def _contrib(package: str, modules: str, *sources: str) -> dict[str, Sources]:
    """Under contrib.X.python, each package on the way to a module has its names too."""
    paths = [f"python.{module}".split(".") for module in modules.split()]
    every = {".".join(path[:length]) for path in paths for length in range(1, len(path) + 1)}
    return _rows(f"contrib.{package}", " ".join(sorted(every)), f"contrib.{package}", *sources)


_DATA_EXTRAS = """batching counter enumerate_ops error_ops get_single_element grouping
    interleave_ops iterator_ops parsing_ops prefetching_ops readers resampling scan_ops shuffle_ops
    writers"""
_PROTOS = "evergraph.formats.protos"
_FREEZING = "evergraph.train.freezing"
_CELLS = (
    "nn.rnn_cell",
    "contrib.rnn",
    "evergraph.nn.rnn:LayerRNNCell,_RNNCell=RNNCell,_linear=linear,linear,_Linear,"
    "_zero_state_tensors=zero_state_tensors,assert_like_rnncell,_like_rnncell,_checked_scope,"
    "_concat,_state_size_with_prefix,_maybe_tensor_shape_from_tensor,_infer_state_dtype,_rnn_step,"
    "_reverse_seq=reversed_steps,_transpose_batch_time=transpose_batch_time,_create_zero_outputs,"
    "_best_effort_input_batch_size=best_effort_input_batch_size,_WEIGHTS_VARIABLE_NAME,"
    "_BIAS_VARIABLE_NAME",
)
_UNROLLED_MODELS = (
    "contrib.legacy_seq2seq",
    "evergraph.contrib.legacy_seq2seq:_extract_argmax_and_embed,linear",
)
_CONTROL = "evergraph.ops:with_dependencies,switch,merge,smart_cond,smart_constant_value"
_STATIC = (
    "evergraph.ops.static:constant_value,constant_value_as_shape",
    "evergraph.graph:constant_value,constant_value_as_shape",
)
_CONVOLUTIONS = (
    "evergraph.nn.layers.settings:normalize_data_format=channel_order,normalize_tuple=sizes,"
    "conv_output_length,deconv_output_length"
)
_KERAS = """activations applications applications.densenet applications.imagenet_utils
    applications.inception_resnet_v2 applications.inception_v3 applications.mobilenet
    applications.mobilenet_v2 applications.resnet50 applications.vgg16 applications.vgg19
    applications.xception backend callbacks constraints datasets datasets.boston_housing
    datasets.cifar10 datasets.cifar100 datasets.fashion_mnist datasets.imdb datasets.mnist
    datasets.reuters initializers layers losses metrics models optimizers preprocessing
    preprocessing.image preprocessing.sequence preprocessing.text regularizers utils"""

TABLE: dict[str, Sources] = {
    **_rows(
        "core.framework",
        """attr_value_pb2 device_attributes_pb2 function_pb2 graph_pb2 node_def_pb2 op_def_pb2
        step_stats_pb2 summary_pb2 tensor_pb2 tensor_shape_pb2 types_pb2 variable_pb2
        versions_pb2""",
        _PROTOS,
    ),
    **_rows(
        "core.protobuf",
        """cluster_pb2 config_pb2 meta_graph_pb2 queue_runner_pb2 rewriter_config_pb2
        saved_model_pb2 saver_pb2 tensorflow_server_pb2""",
        _PROTOS,
    ),
    **_rows("core", "example.example_pb2 example.feature_pb2 util.event_pb2", _PROTOS),
    "python": ("",),
    **_rows(
        "python",
        """debug debug.lib.debug_data debug.wrappers.hooks framework.common_shapes
        framework.load_library ops.array_grad ops.control_flow_util ops.data_flow_grad
        ops.image_grad ops.math_grad ops.nn_grad ops.tensor_array_grad""",
        "-",
    ),
    "python.pywrap_tensorflow": (
        "train:NewCheckpointReader",
        "evergraph.train.summary_writer:EventsWriter",
    ),
    "python.client.device_lib": ("evergraph.runtime.device_lib:list_local_devices",),
    "python.client.session": (":Session,InteractiveSession",),
    "python.client.timeline": ("evergraph.runtime.timeline:Timeline",),
    **_rows(
        "python",
        "data data.ops.dataset_ops data.ops.iterator_ops data.ops.readers",
        "data",
        "data:DatasetV1=Dataset,DatasetV2=Dataset",
        "data.experimental:AUTOTUNE,get_next_as_optional,get_structure",
    ),
    **_rows("python.data.experimental.ops", _DATA_EXTRAS, "data.experimental"),
    "python.data.experimental": ("data.experimental",),
    "python.framework.tensor_spec": (":TensorSpec",),
    "python.data.util.nest": ("evergraph.base.nest", "nest"),
    "python.eager.context": (
        "evergraph.base.modes:executing_eagerly,in_eager_mode=executing_eagerly,in_graph_mode",
    ),
    "python.framework.op_def_registry": ("evergraph.graph.registry:get_registered_ops",),
    "python.ops.constant_op": (":constant",),
    **_rows("python.estimator", "estimator model_fn run_config training", "estimator"),
    **_rows("python.estimator.export", "export export_output", "estimator.export"),
    **_rows("python.estimator.canned", "baseline dnn dnn_linear_combined linear", "estimator"),
    **_rows("python.estimator.inputs", "numpy_io pandas_io", "estimator.inputs"),
    **_rows(
        "python.feature_column",
        "feature_column feature_column_lib feature_column_v2",
        "feature_column",
        "evergraph.nn.columns:_LazyBuilder=Inputs,FeatureColumn=Column,_FeatureColumn=Column,"
        "DenseColumn,_DenseColumn=DenseColumn,CategoricalColumn,NumericColumn,EmbeddingColumn,"
        "_CategoricalColumn=CategoricalColumn,_NumericColumn=NumericColumn,IndicatorColumn,"
        "_EmbeddingColumn=EmbeddingColumn,BucketizedColumn,CrossedColumn,DenseFeatures",
    ),
    **_rows("python.framework", "constant_op importer sparse_tensor versions", ""),
    "python.framework.ops": (
        "",
        ":internal_convert_to_tensor=convert_to_tensor",
        "evergraph.graph:convert_n_to_tensor,get_gradient_function,get_name_scope,uid",
        "evergraph.graph:_get_graph_from_inputs=graph_of",
        "evergraph.graph:_TensorLike=Tensor,is_dense_tensor_like",
        "evergraph.variables.slices:strip_name_scope,prepend_name_scope",
        "evergraph.train.meta_graph:register_proto_function",
    ),
    "python.framework.device": (":DeviceSpec", "evergraph.graph:canonical_name,merge_device"),
    "python.framework.dtypes": ("dtypes",),
    **_rows("python.framework", "errors errors_impl", "errors"),
    **_rows("python.framework", "graph_util graph_util_impl", "graph_util"),
    "python.framework.function": ("evergraph.variables.functions:Defun",),
    "python.framework.meta_graph": (
        "evergraph.train.meta_graph:export_scoped_meta_graph,import_scoped_meta_graph,"
        "read_meta_graph_file,stripped_op_list_for_graph",
    ),
    **_rows(
        "python.ops",
        "parallel_for parallel_for.gradients",
        "evergraph.gradients.matrices:jacobian,batch_jacobian",
    ),
    "python.ops.gradient_checker": ("test:compute_gradient,compute_gradient_error",),
    "python.framework.graph_io": ("train:write_graph",),
    "python.framework.random_seed": (":get_seed,set_random_seed",),
    "python.framework.smart_cond": (_CONTROL, "contrib.framework:smart_cond,smart_constant_value"),
    "python.framework.tensor_shape": (
        ":Dimension,TensorShape,dimension_value,dimension_at_index",
        "evergraph.graph.shapes:as_dimension,as_shape,matrix,scalar,unknown_shape,vector",
    ),
    "python.framework.tensor_util": (
        ":make_tensor_proto,MakeNdarray=make_ndarray,is_tensor,constant_value=get_static_value",
        *_STATIC,
    ),
    "python.framework.test_util": ("test:TensorFlowTestCase=TestCase",),
    "python.keras": ("keras",),
    **{f"python.keras.{name}": (f"keras.{name}",) for name in _KERAS.split()},
    **_rows(
        "python.keras.layers",
        """advanced_activations convolutional core embeddings merge noise normalization pooling
        recurrent wrappers""",
        "keras.layers",
    ),
    **_rows(
        "python.keras",
        """engine engine.base_layer engine.input_layer engine.input_spec engine.network
        engine.sequential engine.training""",
        "keras.layers",
        "keras.models",
        "keras.models:Network=Model",
    ),
    **_rows("python.keras.utils", "data_utils generic_utils layer_utils np_utils", "keras.utils"),
    **_rows(
        "python.keras.optimizer_v2",
        "adadelta adagrad adam adamax ftrl gradient_descent nadam optimizer_v2 rmsprop",
        "keras.optimizers",
        "keras.optimizers:OptimizerV2=Optimizer",
    ),
    **_rows(
        "python.layers",
        "base convolutional core layers normalization pooling",
        "layers",
        "layers:_Layer=Layer,Convolution1D=Conv1D,Convolution2D=Conv2D,Convolution3D=Conv3D,"
        "Convolution2DTranspose=Conv2DTranspose,Convolution3DTranspose=Conv3DTranspose,"
        "SeparableConvolution2D=SeparableConv2D",
    ),
    "python.layers.utils": ("contrib.layers.utils", _CONTROL, *_STATIC, _CONVOLUTIONS),
    "python.keras.utils.conv_utils": (_CONVOLUTIONS,),
    "python.lib.io.file_io": (
        "evergraph.base.gfile:FileIO=GFile,atomic_write_string_to_file,copy=Copy,create_dir=MkDir,"
        "delete_file=Remove,delete_recursively=DeleteRecursively,file_exists=Exists,"
        "get_matching_files=Glob,is_directory=IsDirectory,list_directory=ListDirectory,"
        "read_file_to_string,recursive_create_dir=MakeDirs,rename=Rename,stat=Stat,walk=Walk,"
        "write_string_to_file",
    ),
    **_rows("python.lib.io", "python_io tf_record", "python_io"),
    **_rows(
        "python.ops",
        """check_ops clip_ops functional_ops gen_array_ops
        gen_data_flow_ops gen_state_ops gradients gradients_impl histogram_ops logging_ops
        numerics parsing_ops partitioned_variables random_ops script_ops sparse_ops standard_ops
        state_ops string_ops template tensor_array_ops confusion_matrix custom_gradient
        gen_control_flow_ops gen_io_ops gen_linalg_ops gen_logging_ops gen_parsing_ops
        gen_random_ops gen_sparse_ops gen_string_ops manip_ops map_fn sort_ops""",
        "",
    ),
    **_rows("python.ops", "gen_math_ops math_ops special_math_ops", "", "math"),
    **{f"python.ops.{name}_ops": (name,) for name in ("bitwise", "spectral")},
    "python.ops.sets": ("sets",),
    "python.ops.weights_broadcast_ops": ("evergraph.nn.weighting:broadcast_weights",),
    "python.ops.array_ops": ("", "evergraph.ops.core.shaping:shape_internal"),
    "python.ops.io_ops": ("", "evergraph.ops.checkpoints:restore_v2,save_v2"),
    "python.ops.linalg_ops": ("", "linalg"),
    **dict.fromkeys(
        ("python.ops.gen_audio_ops", "contrib.framework.python.ops.audio_ops"),
        ("evergraph.ops:audio_spectrogram,decode_wav,encode_wav,mfcc",),
    ),
    "python.ops.control_flow_ops": ("", _CONTROL),
    "python.ops.init_ops": (
        "",
        ":Constant=constant_initializer,Ones=ones_initializer,Orthogonal=orthogonal_initializer,"
        "RandomNormal=random_normal_initializer,RandomUniform=random_uniform_initializer,"
        "TruncatedNormal=truncated_normal_initializer,VarianceScaling=variance_scaling_initializer,"
        "Zeros=zeros_initializer",
        "evergraph.variables.initializers:Initializer,GlorotNormal,GlorotUniform,Identity,"
        "identity_initializer,he_normal,he_uniform,lecun_normal,lecun_uniform,_compute_fans=fans",
    ),
    "python.ops.resource_variable_ops": (
        "evergraph.variables.variable:ResourceVariable",
        ":resource_scatter_add=scatter_add,resource_scatter_update=scatter_update",
    ),
    "python.ops.variable_scope": (
        "",
        ":variable=Variable",
        "evergraph.variables:_get_default_variable_store=variable_store,"
        "_get_unique_variable_scope=unique_scope_name,_pure_variable_scope=pure_variable_scope",
    ),
    "python.ops.variables": (
        "",
        ":RefVariable=Variable,VariableV1=Variable",
        "evergraph.variables.partitioned:PartitionedVariable",
    ),
    **_rows(
        "python.ops",
        "candidate_sampling_ops ctc_ops embedding_ops nn nn_impl nn_ops",
        "nn",
    ),
    "python.ops.gen_nn_ops": (
        "nn",
        "evergraph.ops.neural:"
        + ",".join(
            f"{name},_{name}={name}"
            for name in ("avg_pool_grad", "elu_grad", "max_pool_grad", "relu6_grad", "relu_grad")
        ),
    ),
    "python.ops.rnn": ("nn", *_CELLS),
    **_rows("python.ops", "rnn.rnn_cell_impl rnn_cell rnn_cell_impl", *_CELLS),
    "python.ops.seq2seq": _UNROLLED_MODELS,
    **_rows("python.ops", "gen_image_ops image_ops image_ops_impl", "image"),
    "python.ops.lookup_ops": (
        "contrib.lookup",
        "lookup",
        "lookup.experimental",
        ":tables_initializer,initialize_all_tables",
    ),
    **_rows("python.ops", "losses losses.losses losses.losses_impl losses.util", "losses"),
    **_rows(
        "python.ops",
        "metrics metrics_impl",
        "metrics",
        "evergraph.nn.metrics:_streaming_confusion_matrix=running_confusion,metric_variable",
    ),
    **_rows(
        "python.ops",
        """distributions distributions.bernoulli distributions.beta distributions.categorical
        distributions.dirichlet distributions.distribution distributions.gamma
        distributions.kullback_leibler distributions.normal distributions.uniform""",
        "distributions",
    ),
    **{f"python.platform.{n}": (n,) for n in ("app", "flags", "gfile", "resource_loader", "test")},
    "python.platform.googletest": ("test",),
    **_rows("python.platform", "logging tf_logging", "logging", ":get_logger"),
    "python.saved_model": ("saved_model",),
    **{
        f"python.saved_model.{module}": (f"saved_model.{module.removesuffix('_impl')}",)
        for name in ("builder", "loader", "signature_def_utils", "utils")
        for module in (name, f"{name}_impl")
    },
    **_rows("python.summary", "summary writer.writer writer.writer_cache", "summary"),
    "python.summary.summary_iterator": ("train:summary_iterator",),
    **_rows(
        "python.training",
        """adadelta adagrad adam basic_session_run_hooks checkpoint_management checkpoint_utils
        coordinator ftrl gradient_descent input learning_rate_decay momentum
        optimizer rmsprop server_lib session_manager session_run_hook supervisor
        sync_replicas_optimizer training training_util""",
        "train",
    ),
    **_rows("python.training", "queue_runner queue_runner_impl", "train"),
    "python.training.monitored_session": (
        "train",
        "evergraph.train.monitored_session:_HookedSession=_Hooked",
    ),
    "python.training.evaluation": (
        "evergraph.train.evaluation:_get_or_create_eval_step=get_or_create_eval_step,"
        "_StopAfterNEvalsHook=StopAfterNEvalsHook,_evaluate_once=evaluate_once",
    ),
    "python.training.device_setter": (
        "train:replica_device_setter",
        "evergraph.train.device_setter:STANDARD_PS_OPS,_RoundRobinStrategy=RoundRobinStrategy",
    ),
    "python.tools.inspect_checkpoint": (
        "evergraph.train.checkpoint_utils:print_tensors_in_checkpoint_file",
    ),
    "python.tools.freeze_graph": (f"{_FREEZING}:freeze_graph,freeze_graph_with_def_protos",),
    "python.tools.optimize_for_inference_lib": (f"{_FREEZING}:optimize_for_inference",),
    "python.tools.strip_unused_lib": (f"{_FREEZING}:strip_unused",),
    **_rows("python.profiler", "model_analyzer option_builder", "profiler"),
    "python.ops.data_flow_ops": ("", "contrib.framework:RecordInput"),
    "python.ops.nccl_ops": ("contrib.nccl",),
    "python.training.checkpoint_state_pb2": (_PROTOS,),
    "python.training.moving_averages": (
        "train:ExponentialMovingAverage",
        "evergraph.train.moving_averages:assign_moving_average,weighted_moving_average",
    ),
    "python.training.saver": ("train", "evergraph.train:BaseSaverBuilder"),
    "python.training.slot_creator": (
        "evergraph.train.slot_creator:create_slot,create_slot_with_initializer,create_zeros_slot",
    ),
    "python.training.summary_io": (
        "summary:SummaryWriter=FileWriter,SummaryWriterCache=FileWriterCache",
    ),
    "python.training.training_ops": ("evergraph.train.training_ops",),
    "python.util.tf_contextlib": ("evergraph.base.introspection:contextmanager",),
    "python.util.tf_inspect": ("evergraph.base.introspection",),
    "python.util.function_utils": ("evergraph.base.introspection:fn_args",),
    "python.util.tf_export": ("evergraph.base.introspection:tf_export,keras_export=tf_export",),
    "python.util.compat": ("compat",),
    "python.util.deprecation": ("evergraph.base.deprecation",),
    "python.util.nest": ("evergraph.base.nest", "nest"),
    **_contrib("crf", "ops.crf"),
    **_contrib("copy_graph", "util.copy_elements"),
    **_contrib("integrate", "ops.odes"),
    **_contrib("data", " ".join(f"ops.{each}" for each in _DATA_EXTRAS.split())),
    **_contrib("data", "ops.dataset_ops ops.sliding"),
    "contrib.lookup.lookup_ops": ("contrib.lookup",),
    **_contrib(
        "framework",
        "framework.checkpoint_utils framework.tensor_util ops.arg_scope ops.ops ops.variables",
    ),
    **_contrib(
        "layers",
        """layers.embedding_ops layers.encoders layers.initializers layers.layers
        layers.normalization layers.optimizers layers.regularizers layers.summaries""",
    ),
    "contrib.layers.python.layers.utils": (
        "contrib.layers.utils",
        "evergraph.contrib.layers.utils",
        _CONTROL,
    ),
    **_contrib(
        "learn",
        """learn.datasets learn.preprocessing.text learn.estimators.estimator learn.estimators.dnn
        learn.estimators.linear learn.estimators.model_fn learn.estimators.run_config
        learn.estimators.prediction_key learn.experiment learn.metric_spec learn.export_strategy
        learn.utils.input_fn_utils learn.utils.saved_model_export_utils""",
    ),
    "contrib.learn.python.learn.run_config": ("contrib.learn:RunConfig",),
    "contrib.learn.python.learn.learn_runner": ("contrib.learn.learn_runner",),
    "contrib.learn.python.learn.monitors": ("contrib.learn.monitors",),
    "contrib.learn.python.learn.learn_io": ("contrib.learn.io",),
    "contrib.learn.python.learn.monitored_session": ("train",),
    **_rows("contrib.learn", "estimators utils utils.input_fn_utils", "contrib.learn"),
    "contrib.learn.python.learn.datasets": ("contrib.learn.datasets",),
    "contrib.learn.python.learn.datasets.base": ("contrib.learn.datasets.base",),
    "contrib.learn.python.learn.datasets.mnist": (
        "contrib.learn.datasets.mnist",
        "examples.tutorials.mnist.input_data",
    ),
    **_rows(
        "contrib.learn.python.learn",
        """preprocessing preprocessing.categorical preprocessing.categorical_vocabulary
        preprocessing.text""",
        "contrib.learn.preprocessing",
    ),
    **_contrib("legacy_seq2seq", "ops.seq2seq", *_UNROLLED_MODELS),
    **_contrib("cudnn_rnn", "layers.cudnn_rnn ops.cudnn_rnn_ops", "evergraph.contrib.rnn.cudnn"),
    **_contrib("losses", "losses.loss_ops"),
    **_contrib("metrics", "ops.confusion_matrix_ops ops.metric_ops ops.set_ops"),
    **_contrib("image", "ops.dense_image_warp ops.image_ops ops.sparse_image_warp"),
    **_contrib("distributions", "ops.bernoulli ops.categorical ops.kullback_leibler ops.normal"),
    **_contrib("opt", "training.model_average_optimizer training.elastic_average_optimizer"),
    **_contrib(
        "rnn",
        """ops.core_rnn ops.core_rnn_cell ops.core_rnn_cell_impl ops.fused_rnn_cell ops.gru_ops
        ops.lstm_ops ops.rnn ops.rnn_cell""",
        *_CELLS,
    ),
    **_contrib(
        "seq2seq",
        """ops.attention_wrapper ops.basic_decoder ops.beam_search_decoder ops.decoder ops.helper
        ops.loss ops.attention_decoder_fn ops.beam_search_ops ops.decoder_fn ops.seq2seq""",
        "evergraph.contrib.seq2seq:_BaseAttentionMechanism,_BaseMonotonicAttentionMechanism,"
        "_bahdanau_score,_luong_score,_compute_attention,_prepare_memory,_maybe_mask_score,"
        "_monotonic_probability_fn,_unstack_ta,gather_tree_from_array",
        _CELLS[-1],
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
    **_rows(
        "contrib.slim.python.slim.nets",
        "inception_v1 inception_v2 inception_v3",
        "contrib.slim.nets.inception",
    ),
    **_contrib("tpu", "tpu.tpu_config tpu.tpu_estimator tpu.tpu_optimizer"),
    **_contrib("training", "training.evaluation training.hparam training.training"),
}
