"""The rows for `tensorflow.core`, and for the rest of `tensorflow.python`."""

from evergraph.namespaces.internal_paths.common import CONTROL, PROTOS, STATIC, Sources, rows

ROWS: dict[str, Sources] = {
    **rows(
        "core.framework",
        """attr_value_pb2 device_attributes_pb2 function_pb2 graph_pb2 node_def_pb2 op_def_pb2
        step_stats_pb2 summary_pb2 tensor_pb2 tensor_shape_pb2 types_pb2 variable_pb2
        versions_pb2""",
        PROTOS,
    ),
    **rows(
        "core.protobuf",
        """cluster_pb2 config_pb2 meta_graph_pb2 queue_runner_pb2 rewriter_config_pb2
        saved_model_pb2 saver_pb2 tensorflow_server_pb2""",
        PROTOS,
    ),
    **rows("core", "example.example_pb2 example.feature_pb2 util.event_pb2", PROTOS),
    "python": ("",),
    **rows(
        "python",
        """debug debug.lib.debug_data debug.wrappers.dumping_wrapper debug.wrappers.framework
        debug.wrappers.grpc_wrapper debug.wrappers.hooks debug.wrappers.local_cli_wrapper""",
        "evergraph.testing.debugger:DumpingDebugHook,DumpingDebugWrapperSession,LocalCLIDebugHook,"
        "LocalCLIDebugWrapperSession,TensorBoardDebugHook,TensorBoardDebugWrapperSession,"
        "GrpcDebugHook=TensorBoardDebugHook,GrpcDebugWrapperSession=TensorBoardDebugWrapperSession,"
        "WatchOptions",
        "evergraph.testing.dumps:DebugDumpDir,DebugTensorDatum,has_inf_or_nan,"
        "load_tensor_from_event,load_tensor_from_event_file,WatchKeyDoesNotExistInDebugDumpDirError",
    ),
    **rows(
        "python",
        """framework.common_shapes
        framework.load_library ops.control_flow_util ops.data_flow_grad
        ops.image_grad ops.tensor_array_grad""",
        "-",
    ),
    "python.pywrap_tensorflow": (
        "train:NewCheckpointReader",
        "evergraph.summaries.writer:EventsWriter",
    ),
    "python.client.device_lib": ("evergraph.session.device_lib:list_local_devices",),
    "python.client.session": (
        ":Session,InteractiveSession,BaseSession=Session,SessionInterface=Session",
        "evergraph.session.conversions:register_session_run_conversion_functions",
    ),
    "python.client.timeline": ("evergraph.runtime.timeline:Timeline",),
    "python.framework.tensor_spec": (":TensorSpec",),
    "python.eager.context": (
        "evergraph.base.modes:executing_eagerly,in_eager_mode=executing_eagerly,in_graph_mode",
    ),
    "python.framework.op_def_registry": ("evergraph.graph.registry:get_registered_ops",),
    **rows("python.framework", "constant_op importer sparse_tensor versions", ""),
    "python.framework.ops": (
        "",
        ":internal_convert_to_tensor=convert_to_tensor",
        "evergraph.graph:convert_n_to_tensor,get_gradient_function,get_name_scope,uid",
        "evergraph.graph:internal_convert_n_to_tensor=convert_n_to_tensor,IndexedSlicesValue",
        "evergraph.graph:_get_graph_from_inputs=graph_of",
        "evergraph.graph:_TensorLike=Tensor,is_dense_tensor_like",
        "evergraph.variables.slices:strip_name_scope,prepend_name_scope",
        "evergraph.saving.meta_graph:register_proto_function",
    ),
    "python.framework.device": (":DeviceSpec", "evergraph.graph:canonical_name,merge_device"),
    "python.framework.dtypes": ("dtypes", "evergraph.base.reference_types"),
    **rows(
        "python.framework",
        "errors errors_impl",
        "errors",
        "evergraph.base.errors:OperatorNotAllowedInGraphError",
    ),
    **rows("python.framework", "graph_util graph_util_impl", "graph_util"),
    "python.framework.function": ("evergraph.variables.functions:Defun",),
    "python.framework.meta_graph": (
        "evergraph.saving.meta_graph:export_scoped_meta_graph,import_scoped_meta_graph,"
        "read_meta_graph_file,stripped_op_list_for_graph,create_meta_graph_def,copy_scoped_meta_graph",
    ),
    "python.framework.graph_io": ("train:write_graph",),
    "python.framework.random_seed": (
        ":get_seed,set_random_seed",
        "evergraph.ops.random.streams:DEFAULT_GRAPH_SEED",
    ),
    "python.framework.smart_cond": (CONTROL, "contrib.framework:smart_cond,smart_constant_value"),
    "python.framework.tensor_shape": (
        ":Dimension,TensorShape,dimension_value,dimension_at_index",
        "evergraph.graph.shapes:as_dimension,as_shape,matrix,scalar,unknown_shape,vector",
    ),
    "python.framework.tensor_util": (
        ":make_tensor_proto,MakeNdarray=make_ndarray,is_tensor,constant_value=get_static_value",
        STATIC,
    ),
    "python.framework.test_util": ("test:TensorFlowTestCase=TestCase",),
    "python.lib.io.file_io": (
        "evergraph.base.gfile:FileIO=GFile,atomic_write_string_to_file,copy=Copy,create_dir=MkDir,"
        "delete_file=Remove,delete_recursively=DeleteRecursively,file_exists=Exists,"
        "get_matching_files=Glob,is_directory=IsDirectory,list_directory=ListDirectory,"
        "read_file_to_string,recursive_create_dir=MakeDirs,rename=Rename,stat=Stat,walk=Walk,"
        "write_string_to_file",
    ),
    **rows("python.lib.io", "python_io tf_record", "python_io"),
    **{f"python.platform.{n}": (n,) for n in ("app", "flags", "gfile", "resource_loader", "test")},
    "python.platform.googletest": ("test",),
    **rows("python.platform", "logging tf_logging", "logging", ":get_logger"),
    "python.util.tf_contextlib": ("evergraph.base.introspection:contextmanager",),
    "python.util.tf_inspect": ("evergraph.base.introspection",),
    "python.util.function_utils": ("evergraph.base.introspection:fn_args",),
    "python.util.tf_export": ("evergraph.base.introspection:tf_export,keras_export=tf_export",),
    "python.util.compat": ("compat",),
    "python.util.deprecation": (
        "evergraph.base.deprecation",
        "evergraph.base.old_signatures:deprecated_argument_lookup=renamed",
    ),
    "python.util.nest": ("evergraph.base.nest", "nest"),
}
