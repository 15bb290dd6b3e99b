"""How rows are written, and the sources that several families share."""

Sources = tuple[str, ...]


def rows(package: str, modules: str, *sources: str) -> dict[str, Sources]:
    return {f"{package}.{module}": sources for module in modules.split()}


DATA_EXTRAS = """batching counter enumerate_ops error_ops get_single_element grouping
    interleave_ops iterator_ops parsing_ops prefetching_ops readers resampling scan_ops shuffle_ops
    cardinality random_ops take_while_ops unique writers"""
GENERATED = "evergraph.graphdef.gen_ops"
PROTOS = "evergraph.formats.protos"
CELLS = (
    "nn.rnn_cell",
    "contrib.rnn",
    "evergraph.nn.rnn:LayerRNNCell,_RNNCell=RNNCell,_linear=linear,linear,_Linear,"
    "_zero_state_tensors=zero_state_tensors,assert_like_rnncell,_like_rnncell,_checked_scope,"
    "_concat,_state_size_with_prefix,_maybe_tensor_shape_from_tensor,_infer_state_dtype,_rnn_step,"
    "_reverse_seq=reversed_steps,_transpose_batch_time=transpose_batch_time,_create_zero_outputs,"
    "_best_effort_input_batch_size=best_effort_input_batch_size,_WEIGHTS_VARIABLE_NAME,"
    "_BIAS_VARIABLE_NAME",
)
UNROLLED_MODELS = (
    "contrib.legacy_seq2seq",
    "evergraph.contrib.legacy_seq2seq:_extract_argmax_and_embed,linear",
)
CONTROL = "evergraph.ops:with_dependencies,switch,merge,smart_cond,smart_constant_value"
STATIC = "evergraph.ops.static:constant_value,constant_value_as_shape=static_shape"
