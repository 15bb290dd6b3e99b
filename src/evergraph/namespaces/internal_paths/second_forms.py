"""`softmax_v2` and its like: what `tf.compat.v2` offers, under its name in TensorFlow's source."""

from evergraph.namespaces.internal_paths.common import Sources

_COMPARISONS = "equal none_equal near less less_equal greater greater_equal"
_CHECKS = (
    "negative positive non_negative non_positive rank rank_at_least rank_in integer type scalar"
)
_INITIALIZERS = """Constant GlorotNormal GlorotUniform Identity Initializer Ones Orthogonal
    RandomNormal RandomUniform TruncatedNormal VarianceScaling Zeros he_normal he_uniform
    lecun_normal lecun_uniform"""

# A module of `python.ops`: the functions that it takes from each namespace.
_FORMS = {
    "array_ops": {
        "": """batch_to_space boolean_mask expand_dims gather gather_nd ones_like pad
            reverse_sequence shape size space_to_batch squeeze transpose zeros_like""",
        "nn": "depth_to_space space_to_depth",
    },
    "check_ops": {
        "debugging": " ".join(f"assert_{x}" for x in f"{_COMPARISONS} {_CHECKS}".split())
    },
    "control_flow_ops": {"": "case tuple while_loop"},
    "embedding_ops": {
        "nn": "embedding_lookup embedding_lookup_sparse safe_embedding_lookup_sparse"
    },
    "image_ops": {"image": "crop_and_resize draw_bounding_boxes sample_distorted_bounding_box"},
    "linalg_ops": {"": "norm"},
    "math_ops": {"math": "argmax argmin count_nonzero scalar_mul"},
    "nn_impl": {
        "nn": """batch_norm_with_global_normalization depthwise_conv2d l2_normalize moments nce_loss
            sampled_softmax_loss separable_conv2d sigmoid_cross_entropy_with_logits
            sufficient_statistics weighted_cross_entropy_with_logits weighted_moments"""
    },
    "nn_ops": {
        "nn": """conv1d conv2d conv2d_transpose conv3d conv3d_transpose convolution crelu dilation2d
            dropout erosion2d fractional_avg_pool fractional_max_pool in_top_k log_softmax
            max_pool_with_argmax pool softmax sparse_softmax_cross_entropy_with_logits"""
    },
    "parsing_ops": {"io": "decode_csv parse_example"},
    "sparse_ops": {"io": "serialize_many_sparse serialize_sparse"},
    "string_ops": {"strings": "reduce_join substr"},
}


def _source(namespace: str, names: str) -> str:
    listed = ",".join(f"{name}_v2={name}" for name in names.split())
    return f"compat.v2.{namespace}".rstrip(".") + f":{listed}"


ROWS: dict[str, Sources] = {
    f"python.ops.{module}": tuple(_source(*each) for each in forms.items())
    for module, forms in _FORMS.items()
}
ROWS["python.ops.image_ops"] += (
    "compat.v2.image:resize_images_v2=resize,resize_image_with_pad_v2=resize_with_pad,ResizeMethod",
    "image:ResizeMethodV1=ResizeMethod,resize_image_with_pad_v1=resize_image_with_pad",
)
ROWS["python.ops.image_ops_impl"] = ROWS["python.ops.image_ops"]
ROWS["python.ops.cond_v2"] = (":cond_v2=cond",)
ROWS["python.ops.init_ops_v2"] = (
    "compat.v2.keras.initializers",
    "evergraph.variables.initializers:_compute_fans=fans",
)
ROWS["python.keras.initializers"] = tuple(
    f"compat.v2.keras.initializers:{name}V2={name}" for name in _INITIALIZERS.split()
)
ROWS["python.keras.layers.recurrent_v2"] = ("compat.v2.keras.layers",)
ROWS["python.keras.layers.normalization_v2"] = ("compat.v2.keras.layers",)
ROWS["python.ops.variables"] = ("compat.v2:VariableAggregationV2=VariableAggregation",)
