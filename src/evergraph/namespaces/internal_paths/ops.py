"""The rows for `tensorflow.python.ops`."""

from evergraph.namespaces.internal_paths.common import (
    CELLS,
    CONTROL,
    GENERATED,
    UNROLLED_MODELS,
    Sources,
    rows,
)

# By the public namespace that gives the names which are no op type's.
_GENERATED_FAMILIES = {
    "": """array bitwise candidate_sampling control_flow ctc data_flow dataset io linalg list
        logging lookup manip parsing random resource_variable set sparse spectral state
        stateless_random string""",
    "audio": "audio",
    "image": "image",
    "nn": "nn",
}
_DISTRIBUTIONS = """bernoulli beta bijector categorical dirichlet dirichlet_multinomial distribution
    exponential gamma identity_bijector kullback_leibler laplace multinomial normal student_t
    transformed_distribution uniform util"""
_WRAPPING_FAMILIES = {"linalg": "linalg", "parsing": "io", "random": "random"}

ROWS: dict[str, Sources] = {
    "python.ops.constant_op": (":constant",),
    **rows(
        "python.ops",
        "parallel_for parallel_for.gradients",
        "evergraph.gradients.matrices:jacobian,batch_jacobian",
    ),
    "python.ops.gradient_checker": ("test:compute_gradient,compute_gradient_error",),
    **rows(
        "python.ops",
        """check_ops clip_ops gradients histogram_ops numerics
        partitioned_variables script_ops standard_ops template tensor_array_ops
        custom_gradient manip_ops map_fn sort_ops""",
        "",
    ),
    "python.ops.functional_ops": ("", "evergraph.ops.control.by_functions:For,If,While"),
    "python.ops.gradients_impl": (
        "",
        "evergraph.gradients.matrices:_hessian_vector_product=hessian_vector_product",
    ),
    "raw_ops": ("evergraph.graphdef.raw_ops",),
    **{
        f"python.ops.gen_{family}_ops": (GENERATED, public)
        for public, families in _GENERATED_FAMILIES.items()
        for family in families.split()
    },
    # These have the generated functions too, behind their own.
    **{
        f"python.ops.{family}_ops": ("", *public.split(), GENERATED)
        for family, public in _WRAPPING_FAMILIES.items()
    },
    "python.ops.state_ops": (
        "",
        "evergraph.ops.state.assignments:variable_op",
        GENERATED,
    ),
    "python.ops.special_math_ops": ("", "math"),
    **{f"python.ops.{name}_ops": (name,) for name in ("bitwise", "spectral")},
    **rows("python.ops", "sets sets_impl", "sets"),
    "python.ops.session_ops": ("",),
    "python.ops.stateless_random_ops": ("contrib.stateless",),
    **rows(
        "python.ops.signal",
        """dct_ops fft_ops mel_ops mfcc_ops reconstruction_ops shape_ops signal spectral_ops
        window_ops""",
        "signal",
    ),
    "python.ops.weights_broadcast_ops": (
        "evergraph.nn.weighting:assert_broadcastable,broadcast_weights",
    ),
    "python.ops.gen_math_ops": (GENERATED, "", "math"),
    "python.ops.array_ops": (
        "",
        "linalg",
        "quantization",
        "evergraph.ops.core.shaping:shape_internal",
        GENERATED,
    ),
    "python.ops.confusion_matrix": ("", "evergraph.ops:remove_squeezable_dimensions"),
    "python.ops.math_ops": (
        "",
        "math",
        "linalg",
        "evergraph.ops:_bucketize=bucketize",
        GENERATED,
    ),
    "python.ops.sparse_ops": (
        "",
        "sparse",
        "sparse:sparse_cross=cross,sparse_cross_hashed=cross_hashed",
        "evergraph.ops:deserialize_sparse,sparse_dense_cwise_add",
        GENERATED,
    ),
    "python.ops.string_ops": (
        "",
        "strings",
        "strings:string_format=format,string_length=length,string_split_v2=split",
        GENERATED,
    ),
    "python.ops.logging_ops": ("", ":print_v2=print", GENERATED),
    "python.ops.io_ops": ("", GENERATED),
    "contrib.framework.python.ops.audio_ops": (
        "evergraph.ops:audio_spectrogram,decode_wav,encode_wav,mfcc",
    ),
    "python.ops.control_flow_ops": ("", CONTROL),
    "python.ops.init_ops": (
        "",
        ":Constant=constant_initializer,Ones=ones_initializer,Orthogonal=orthogonal_initializer,"
        "RandomNormal=random_normal_initializer,RandomUniform=random_uniform_initializer,"
        "TruncatedNormal=truncated_normal_initializer,VarianceScaling=variance_scaling_initializer,"
        "Zeros=zeros_initializer",
        "evergraph.variables.initializers:Initializer,GlorotNormal,GlorotUniform,Identity,"
        "identity_initializer,he_normal,he_uniform,lecun_normal,lecun_uniform,_compute_fans=fans",
        "contrib.framework:convolutional_delta_orthogonal,convolutional_orthogonal_1d,"
        "convolutional_orthogonal_2d,convolutional_orthogonal_3d",
    ),
    "python.ops.resource_variable_ops": (
        "evergraph.variables.variable:ResourceVariable",
        ":resource_scatter_add=scatter_add,resource_scatter_update=scatter_update",
        "evergraph.variables.variable:is_resource_variable",
        GENERATED,
    ),
    "python.ops.variable_scope": (
        "",
        ":variable=Variable",
        "evergraph.variables:_get_default_variable_store=variable_store,"
        "_get_unique_variable_scope=unique_scope_name,_pure_variable_scope=pure_variable_scope,"
        "_PartitionInfo=PartitionInfo",
    ),
    "python.ops.variables": (
        "",
        ":RefVariable=Variable,VariableV1=Variable",
        "evergraph.variables.partitioned:PartitionedVariable",
    ),
    **rows(
        "python.ops",
        "candidate_sampling_ops ctc_ops embedding_ops",
        "nn",
    ),
    "python.ops.nn_impl": ("nn", "evergraph.ops:_compute_sampled_logits=compute_sampled_logits"),
    **rows("python.ops", "nn nn_ops", "nn", GENERATED),
    "python.ops.rnn": ("nn", *CELLS),
    **rows("python.ops", "rnn.rnn_cell_impl rnn_cell rnn_cell_impl", *CELLS),
    "python.ops.seq2seq": UNROLLED_MODELS,
    **rows(
        "python.ops",
        "image_ops image_ops_impl",
        "image",
        "image:non_max_suppression_with_overlaps=non_max_suppression_overlaps",
        GENERATED,
    ),
    "python.ops.lookup_ops": (
        "contrib.lookup",
        "lookup",
        "lookup.experimental",
        ":tables_initializer,initialize_all_tables",
    ),
    **rows("python.ops", "losses losses.losses losses.losses_impl losses.util", "losses"),
    **rows(
        "python.ops",
        "metrics metrics_impl",
        "metrics",
        "evergraph.nn.metrics:_streaming_confusion_matrix=running_confusion,metric_variable",
    ),
    **rows(
        "python.ops",
        " ".join(["distributions", *(f"distributions.{each}" for each in _DISTRIBUTIONS.split())]),
        "distributions",
        "contrib.distributions",
        "contrib.distributions.bijectors",
    ),
    "python.ops.data_flow_ops": ("", "contrib.framework:RecordInput", "contrib.staging", GENERATED),
    "python.ops.nccl_ops": ("contrib.nccl",),
}
