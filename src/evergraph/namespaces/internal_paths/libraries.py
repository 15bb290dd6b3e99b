"""What libraries built on TensorFlow reach for. A row here adds to another file's for its path."""

from evergraph.namespaces.internal_paths.common import CONTROL, PROTOS, Sources, rows

_GRADIENTS = "evergraph.contrib.gradient_functions"
_HELPERS = "evergraph.contrib.internals"
_TOOLS = "evergraph.base.library_tools"
_TRACKING = "evergraph.saving.tracking"
_REFUSED = "evergraph.base.unavailable"
_MODES = "evergraph.base.modes"
_ADD_ONS = "evergraph.keras.add_ons"
_KERAS_LAYERS = "evergraph.keras.layers"
_OPERATORS = "evergraph.distributions.linear_operators"

_TRACKABLES = (
    _TRACKING,
    f"{_TRACKING}:CheckpointableBase=Trackable,Checkpointable=AutoTrackable",
    "train:Checkpoint",
)

ROWS: dict[str, Sources] = {
    # Imported at the top of a library, for a part of it that Evergraph cannot run.
    **rows(
        "python",
        """autograph.converters.break_statements autograph.converters.continue_statements
        autograph.converters.return_statements autograph.core.converter autograph.core.naming
        autograph.pyct.anno autograph.pyct.common_transformers.anf autograph.pyct.compiler
        autograph.pyct.inspect_utils autograph.pyct.parser autograph.pyct.qual_names
        autograph.pyct.templates eager.tape ops.resources saved_model.nested_structure_coder
        tpu.ops.tpu_ops tpu.tpu_feed keras.engine.training_arrays keras.engine.training_generator
        keras.saving.hdf5_format estimator.canned.optimizers estimator.head.head_utils""",
        "-",
    ),
    **rows(
        "contrib",
        "quantize.python.graph_matcher tpu.python.ops.tpu_ops tpu.python.tpu.device_assignment",
        "-",
    ),
    **rows("core", "framework.cost_graph_pb2 protobuf.struct_pb2", PROTOS),
    "python.autograph.pyct.transformer": (f"{_REFUSED}:Base",),
    "python.autograph.impl.api": ("autograph.experimental",),
    "python.tf2": (f"{_MODES}:enabled=v2_enabled",),
    "python.eager.context": (f"{_MODES}:graph_mode",),
    "python.eager.backprop": (":GradientTape",),
    "python.eager.def_function": ("evergraph.compat.functions:function,Function=TracedFunction",),
    "python.eager.function": ("contrib.eager:defun",),
    "python.eager.monitoring": (f"{_HELPERS}:BoolGauge=Gauge,IntGauge=Gauge,StringGauge=Gauge",),
    "contrib.eager.python.tfe": ("contrib.eager",),
    "python.pywrap_tensorflow": (
        f"{_HELPERS}:TF_TryEvaluateConstant_wrapper=try_evaluate_constant",
    ),
    "python.pywrap_tensorflow_internal": ("python.pywrap_tensorflow",),
    "python.framework.common_shapes": ("evergraph.graph.shapes:broadcast_shape",),
    "python.framework.composite_tensor": ("evergraph.graph.composites:CompositeTensor",),
    "python.framework.constant_op": (
        f"{_HELPERS}:_tensor_shape_tensor_conversion_function=shape_as_tensor",
    ),
    "python.framework.device_spec": (":DeviceSpecV1=DeviceSpec,DeviceSpecV2=DeviceSpec",),
    "python.framework.load_library": (":load_op_library",),
    "python.framework.ops": (
        f"{_REFUSED}:EagerTensor",
        f"{_MODES}:executing_eagerly_outside_functions=executing_eagerly,inside_function=v2_enabled",
        f"{_HELPERS}:uid,register_dense_tensor_like_type=accept_type",
        f"{_HELPERS}:set_shapes_for_outputs=infer_shapes",
        f"{_GRADIENTS}:_gradient_registry=gradient_registry",
        "compat.v2:convert_to_tensor_v2=convert_to_tensor,name_scope_v2=name_scope",
    ),
    "python.framework.tensor_spec": (f"{_HELPERS}:BoundedTensorSpec",),
    "python.framework.type_spec": (":TypeSpec,BatchableTypeSpec=TypeSpec",),
    # These are TensorFlow's own imports, which `from tensorflow.python import` finds.
    **{
        f"python.{each}_ops": (f"python.ops.{each}_ops",)
        for each in ("array", "control_flow", "math", "state")
    },
    "python.ops": (":colocate_with,control_dependencies,convert_to_tensor,init_scope,name_scope",),
    "python.ops.confusion_matrix": ("evergraph.ops:remove_squeezable_dimensions",),
    "python.ops.control_flow_ops": (
        f"{_HELPERS}:_case_helper=case_helper",
        f"{_REFUSED}:XLAControlFlowContext",
    ),
    "python.ops.control_flow_util": (
        f"{_HELPERS}:GraphOrParentsInXlaContext=is_in_xla_context",
        f"{_HELPERS}:GetContainingXLAContext=containing_xla_context",
    ),
    "python.ops.custom_gradient": (f"{_HELPERS}:_graph_mode_decorator=graph_mode_decorator",),
    "python.ops.gen_array_ops": (f"{_HELPERS}:unique_with_counts_v2",),
    "python.ops.distributions.util": (
        f"{_HELPERS}:gen_new_seed",
        "evergraph.distributions.authoring",
    ),
    "python.ops.distributions.special_math": (
        "evergraph.distributions.authoring:erfinv,log_cdf_laplace,log_ndtr,ndtr,ndtri",
    ),
    "python.ops.losses.loss_reduction": ("compat.v2.keras.losses:ReductionV2=Reduction",),
    "python.ops.gradients_impl": ("compat.v2:gradients_v2=gradients",),
    **rows("python.ops", "array_grad math_grad nn_grad", _GRADIENTS),
    "python.ops.gradients_util": (":AggregationMethod",),
    "python.ops.inplace_ops": (
        f"{_HELPERS}:alias_inplace_update,inplace_update=alias_inplace_update",
    ),
    "python.ops.linalg": ("linalg",),
    "python.ops.linalg.linear_operator_addition": (
        "evergraph.distributions.compound_operators:add_operators",
    ),
    "python.ops.linalg.linear_operator_util": (
        f"{_OPERATORS}:broadcast_matrix_batch_dims=with_common_batch",
        f"{_OPERATORS}:matrix_triangular_solve_with_broadcast=triangular_solve",
        f"{_OPERATORS}:matrix_solve_with_broadcast=broadcasting_solve",
        f"{_OPERATORS}:cholesky_solve_with_broadcast=broadcasting_cholesky_solve",
    ),
    "python.ops.list_ops": ("evergraph.contrib.list_functions", "python.ops.gen_list_ops"),
    "python.ops.metrics_impl": (
        f"{_HELPERS}:_remove_squeezable_dimensions=remove_squeezable_dimensions",
        f"{_HELPERS}:_confusion_matrix_at_thresholds=confusion_matrix_at_thresholds",
        ":_safe_scalar_div=div_no_nan",
    ),
    **rows(
        "python.ops.ragged",
        "ragged_factory_ops ragged_functional_ops ragged_tensor ragged_tensor_value",
        "ragged",
        ":RaggedTensor,RaggedTensorSpec",
        "evergraph.ragged.overloads:is_ragged=_is_ragged",
        "evergraph.ragged.tensor:convert_to_tensor_or_ragged_tensor=as_ragged_or_tensor",
    ),
    "python.ops.ragged.ragged_string_ops": ("strings", "compat.v2.strings:string_split_v2=split"),
    "python.ops.nn_ops": (f"{_HELPERS}:Convolution",),
    **rows(
        "python",
        "ops.summary_op_util distribute.summary_op_util",
        f"{_HELPERS}:summary_scope,skip_summary",
    ),
    "python.ops.summary_ops_v2": (
        "contrib.summary",
        f"{_HELPERS}:summary_scope,_INVALID_SCOPE_CHARACTERS=NOT_IN_SCOPES",
    ),
    "python.ops.cond_v2": (":cond_v2=cond",),
    "python.ops.while_v2": (f"{_HELPERS}:while_loop=whole_structure_loop",),
    "python.ops.data_flow_ops": ("contrib.staging",),
    "python.ops.unconnected_gradients": (":UnconnectedGradients",),
    "python.layers.utils": (f"{_HELPERS}:convert_data_format,normalize_padding",),
    "python.ops.random_ops": (f"{_HELPERS}:parameterized_truncated_normal",),
    "python.keras.wrappers.scikit_learn": ("keras.wrappers.scikit_learn",),
    "python.keras.backend": (
        f"{_ADD_ONS}:_get_available_gpus=available_gpus,is_placeholder,track_variable",
        f"{_KERAS_LAYERS}.settings:normalize_data_format=channel_order",
        "keras.backend:get_variable_shape=int_shape",
        ":identity,_to_tensor=convert_to_tensor,get_graph=get_default_graph",
    ),
    "python.keras.callbacks": ("keras.utils:Progbar",),
    "python.keras.engine.base_layer": (
        f"{_KERAS_LAYERS}.calls:Node=LayerCall",
        f"{_KERAS_LAYERS}.keras_layer:_to_snake_case=snake_case",
    ),
    "python.keras.engine.input_spec": (
        f"{_KERAS_LAYERS}.input_spec:assert_input_compatibility=check_inputs",
    ),
    **rows("python.keras.engine", "training training_utils", f"{_ADD_ONS}:make_batches"),
    "python.keras.initializers": (
        "keras.initializers:zero=Zeros,one=Ones",
        "evergraph.variables.initializers:_compute_fans=fans",
    ),
    "python.keras.layers": (
        f"{_KERAS_LAYERS}.recurrent_variants:ConvLSTM2DCell",
        "keras.utils:deserialize_keras_object",
    ),
    **rows("python.keras.layers", "convolutional_recurrent cudnn_recurrent local", "keras.layers"),
    "python.keras.layers.convolutional": (f"{_KERAS_LAYERS}.convolutional:_Conv=_Convolution",),
    "python.keras.layers.pooling": tuple(
        f"{_KERAS_LAYERS}.pooling:_{kind}{rank}D=_{kind}"
        for kind in ("Pooling", "GlobalPooling")
        for rank in (1, 2, 3)
    ),
    "python.keras.layers.recurrent": (
        f"{_ADD_ONS}:_generate_dropout_mask=dropout_masks",
        f"{_REFUSED}:PeepholeLSTMCell,Recurrent",
    ),
    "python.keras.legacy.interfaces": tuple(
        f"{_ADD_ONS}:legacy_{kind}_support=unchanged"
        for kind in (
            "add_weight", "batchnorm", "conv1d", "conv2d", "conv3d", "convlstm2d", "deconv2d",
            "dense", "dropout", "embedding", "get_updates", "global_pooling", "pooling1d",
            "pooling2d", "prelu", "recurrent", "separable_conv2d", "upsampling2d",
        )
    ),
    "python.keras.legacy.layers": (
        f"{_KERAS_LAYERS}:Highway,MaxoutDense",
        f"{_REFUSED}:ConvRecurrent2D,Recurrent",
    ),
    "python.keras.losses": ("evergraph.keras.losses:LossFunctionWrapper",),
    "python.keras.metrics": ("keras.losses:logcosh",),
    "python.keras.models": ("keras.layers:InputLayer",),
    "python.keras.optimizers": (f"{_ADD_ONS}:clip_norm", "evergraph.keras.optimizer:TFOptimizer"),
    **rows("python.keras", "utils utils.layer_utils", f"{_ADD_ONS}:count_params,print_summary"),
    "python.keras.utils.generic_utils": (
        f"{_ADD_ONS}:has_arg,is_all_none,object_list_uid,slice_arrays,to_list,transpose_shape",
        f"{_ADD_ONS}:make_batches,unpack_singleton",
        f"{_KERAS_LAYERS}.keras_layer:to_snake_case=snake_case",
    ),
    "python.keras.utils.io_utils": (f"{_ADD_ONS}:ask_to_proceed_with_overwrite",),
    "python.keras.utils.multi_gpu_utils": ("keras.utils:multi_gpu_model",),
    "python.keras.backend_config": ("keras.backend",),
    "python.keras.utils.conv_utils": (
        f"{_HELPERS}:convert_data_format,normalize_padding",
        f"{_ADD_ONS}:deconv_length",
    ),
    "python.keras.utils.losses_utils": ("compat.v2.keras.losses:ReductionV2=Reduction",),
    "python.keras.utils.tf_utils": (
        CONTROL,
        "evergraph.keras.layers.calls:register_symbolic_tensor_type",
    ),
    "python.keras.optimizer_v2.learning_rate_schedule": (
        "keras.optimizers.schedules",
        "keras.experimental",
    ),
    "python.estimator.canned.prediction_keys": (f"{_HELPERS}:PredictionKeys",),
    "python.estimator.util": (
        "python.util.function_utils",
        "evergraph.estimator.estimator:parse_input_fn_result",
    ),
    "python.estimator.estimator": ("estimator:EstimatorV2=Estimator",),
    **rows(
        "python.estimator.head",
        "base_head binary_class_head multi_class_head multi_head multi_label_head regression_head",
        "estimator",
    ),
    "python.data.ops.dataset_ops": (
        "data:get_legacy_output_shapes=get_output_shapes,get_legacy_output_types=get_output_types",
    ),
    **rows("python.tpu", "tpu_config tpu_estimator tpu_optimizer", "contrib.tpu"),
    **dict.fromkeys(
        ("python.tpu.tpu_function", "contrib.tpu.python.tpu.tpu_function"),
        (f"{_HELPERS}:get_tpu_context=TpuContext",),
    ),
    **rows("python.training.tracking", "base data_structures tracking util", *_TRACKABLES),
    **rows("python.training.checkpointable", "base data_structures tracking util", *_TRACKABLES),
    "python.module.module": (":Module",),
    "python.util.all_util": (f"{_TOOLS}:make_all,remove_undocumented,reveal_undocumented",),
    "python.util.lazy_loader": (f"{_TOOLS}:LazyLoader",),
    "python.util.tf_decorator": (f"{_TOOLS}:make_decorator,unwrap",),
    "python.util.tf_inspect": ("evergraph.base.introspection:_inspect",),
    "python.util.nest": (
        "evergraph.base.nest:_is_namedtuple=_is_named_tuple,_sequence_like=sequence_like",
    ),
}  # fmt: skip
