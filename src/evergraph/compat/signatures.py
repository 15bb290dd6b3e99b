"""The functions that TensorFlow 2 spells differently, as calls of TensorFlow 1's.

A row is `name(parameters)`, then `-> other(settings)` where the function that does the work has
another name or needs more arguments. `a: b` is a parameter `a` that the other function calls `b`.
"""

import ast
import functools
import inspect
from collections.abc import Callable
from typing import Any

from evergraph.base import dtypes

_REDUCTIONS = ("all", "any", "logsumexp", "max", "mean", "min", "prod", "sum")
_ASSERTION = "message=None, summarize=None, name=None"
_CONVOLUTION = "input, filters, strides, padding"
_TRANSPOSED = "input, filters, output_shape, strides, padding='SAME'"
_SAMPLED = (
    "weights, biases, labels, inputs, num_sampled, num_classes, num_true=1, sampled_values=None"
)
_BY_DIVISION = "(partition_strategy='div')"

_ROWS = [
    *(f"reduce_{op}(input_tensor, axis=None, keepdims=False, name=None)" for op in _REDUCTIONS),
    *(f"arg{end}(input, axis=None, output_type=int64, name=None)" for end in ("max", "min")),
    *(f"{fill}_like(input: tensor, dtype=None, name=None)" for fill in ("ones", "zeros")),
    *(f"{fact}(input, out_type=int32, name=None)" for fact in ("shape", "size")),
    *(
        f"debugging.assert_{test}(x, y, {_ASSERTION})"
        for test in ("equal", "greater", "greater_equal", "less", "less_equal")
    ),
    *(
        f"debugging.assert_{test}(x, {_ASSERTION})"
        for test in ("negative", "non_negative", "non_positive", "positive")
    ),
    f"debugging.assert_near(x, y, rtol=None, atol=None, {_ASSERTION})",
    "debugging.assert_all_finite(x, message, name=None)",
    "debugging.assert_none_equal(x, y, summarize=None, message=None, name=None)",
    "debugging.assert_rank(x, rank, message=None, name=None)",
    "debugging.assert_rank_at_least(x, rank, message=None, name=None)",
    "debugging.assert_rank_in(x, ranks, message=None, name=None)",
    "debugging.assert_scalar(tensor, message=None, name=None)",
    "batch_to_space(input, block_shape, crops, name=None) -> batch_to_space_nd()",
    "boolean_mask(tensor, mask, axis=None, name='boolean_mask')",
    "concat(values, axis, name='concat')",
    "cond(pred, true_fn=None, false_fn=None, name=None) -> cond(strict=True)",
    "convert_to_tensor(value, dtype=None, dtype_hint=None, name=None)",
    "device(device_name: device_name_or_function)",
    "gather(params, indices, validate_indices=None, axis=None, batch_dims=0, name=None)",
    "gather_nd(params, indices, batch_dims=0, name=None)",
    "gradients(ys, xs, grad_ys=None, name='gradients', gate_gradients=False,"
    " aggregation_method=None, stop_gradients=None, unconnected_gradients='none')",
    "hessians(ys, xs, gate_gradients=False, aggregation_method=None, name='hessians')",
    "pad(tensor, paddings, mode='CONSTANT', constant_values=0, name=None)",
    "range(start, limit=None, delta=1, dtype=None, name='range')",
    "space_to_batch(input, block_shape, paddings, name=None) -> space_to_batch_nd()",
    "transpose(a, perm=None, conjugate=False, name='transpose')",
    "tuple(tensors, control_inputs=None, name=None)",
    "where(condition, x=None, y=None, name=None) -> where_v2()",
    "while_loop(cond, body, loop_vars, shape_invariants=None, parallel_iterations=10,"
    " back_prop=True, swap_memory=False, maximum_iterations=None, name=None)"
    " -> while_loop(return_same_structure=True)",
    "feature_column.categorical_column_with_vocabulary_file(key, vocabulary_file,"
    " vocabulary_size=None, dtype=string, default_value=None, num_oov_buckets=0)",
    "image.draw_bounding_boxes(images, boxes, colors, name=None)",
    "image.sample_distorted_bounding_box(image_size, bounding_boxes, seed=None,"
    " min_object_covered=0.1, aspect_ratio_range=None, area_range=None, max_attempts=None,"
    " use_image_if_no_bounding_boxes=None, name=None)",
    "image.crop_and_resize(image, boxes, box_indices, crop_size, method='bilinear',"
    " extrapolation_value=0, name=None)",
    "io.decode_csv(records, record_defaults, field_delim=',', use_quote_delim=True, na_value='',"
    " select_cols=None, name=None)",
    *(
        f"io.{parse}(serialized, features, example_names=None, name=None)"
        for parse in ("parse_example", "parse_single_example")
    ),
    *(
        f"io.{serialize}(sp_input, out_type=string, name=None)"
        for serialize in ("serialize_many_sparse", "serialize_sparse")
    ),
    "math.confusion_matrix(labels, predictions, num_classes=None, weights=None, dtype=int32,"
    " name=None)",
    "math.count_nonzero(input, axis=None, keepdims=None, dtype=int64, name=None)",
    "nn.in_top_k(targets, predictions, k, name=None)",
    "nn.avg_pool(input, ksize, strides, padding, data_format=None, name=None) -> nn.avg_pool_v2()",
    "nn.max_pool(input, ksize, strides, padding, data_format=None, name=None) -> nn.max_pool_v2()",
    "nn.conv1d(input, filters, stride, padding, data_format='NWC', dilations=None, name=None)",
    f"nn.conv2d({_CONVOLUTION}, data_format='NHWC', dilations=None, name=None)",
    f"nn.conv3d({_CONVOLUTION}, data_format='NDHWC', dilations=None, name=None)",
    f"nn.conv2d_transpose({_TRANSPOSED}, data_format='NHWC', dilations=None, name=None)",
    f"nn.conv3d_transpose({_TRANSPOSED}, data_format='NDHWC', dilations=None, name=None)",
    "nn.convolution(input, filters, strides=None, padding='VALID', data_format=None,"
    " dilations=None, name=None)",
    "nn.crelu(features, axis=-1, name=None)",
    "nn.ctc_beam_search_decoder(inputs, sequence_length, beam_width=100, top_paths=1)"
    " -> nn.ctc_beam_search_decoder_v2()",
    "nn.ctc_loss(labels, logits, label_length, logit_length, logits_time_major=True, unique=None,"
    " blank_index=None, name=None) -> nn.ctc_loss_v2()",
    *(
        f"nn.{move}(input, block_size, data_format='NHWC', name=None)"
        for move in ("depth_to_space", "space_to_depth")
    ),
    "nn.depthwise_conv2d(input, filter, strides, padding, data_format=None, dilations=None,"
    " name=None)",
    "nn.separable_conv2d(input, depthwise_filter, pointwise_filter, strides, padding,"
    " data_format=None, dilations=None, name=None)",
    "nn.dropout(x, rate, noise_shape=None, seed=None, name=None)",
    "nn.embedding_lookup(params, ids, max_norm=None, name=None)"
    f" -> nn.embedding_lookup{_BY_DIVISION}",
    "nn.embedding_lookup_sparse(params, sp_ids, sp_weights, combiner=None, max_norm=None,"
    f" name=None) -> nn.embedding_lookup_sparse{_BY_DIVISION}",
    "nn.safe_embedding_lookup_sparse(embedding_weights, sparse_ids, sparse_weights=None,"
    " combiner='mean', default_id=None, max_norm=None, name=None)",
    "nn.max_pool_with_argmax(input, ksize, strides, padding, data_format='NHWC',"
    " output_dtype=int64, include_batch_in_index=False, name=None)",
    *(
        f"nn.{summary}(x, axes, shift=None, keepdims=False, name=None)"
        for summary in ("moments", "sufficient_statistics")
    ),
    "nn.weighted_moments(x, axes, frequency_weights, keepdims=False, name=None)",
    f"nn.nce_loss({_SAMPLED}, remove_accidental_hits=False, name='nce_loss')"
    f" -> nn.nce_loss{_BY_DIVISION}",
    f"nn.sampled_softmax_loss({_SAMPLED}, remove_accidental_hits=True, seed=None,"
    f" name='sampled_softmax_loss') -> nn.sampled_softmax_loss{_BY_DIVISION}",
    "nn.pool(input, window_shape, pooling_type, strides=None, padding='VALID', data_format=None,"
    " dilations=None, name=None)",
    "nn.sigmoid_cross_entropy_with_logits(labels=None, logits=None, name=None)",
    "nn.softmax_cross_entropy_with_logits(labels, logits, axis=-1, name=None)"
    " -> nn.softmax_cross_entropy_with_logits_v2()",
    "nn.sparse_softmax_cross_entropy_with_logits(labels, logits, name=None)",
    "nn.weighted_cross_entropy_with_logits(labels, logits, pos_weight, name=None)",
    "random.poisson(shape, lam, dtype=float32, seed=None, name=None)",
    "random.set_seed(seed) -> set_random_seed()",
    "sparse.concat(axis, sp_inputs, expand_nonconcat_dims=False, name=None)",
    *(
        f"sparse.segment_{op}(data, indices, segment_ids, num_segments=None, name=None)"
        for op in ("mean", "sqrt_n", "sum")
    ),
    "strings.length(input, unit='BYTE', name=None)",
    "strings.reduce_join(inputs, axis=None, keepdims=False, separator='', name=None)",
    "strings.split(input, sep=None, maxsplit=-1, name=None)"
    " -> strings.split(result_type='RaggedTensor')",
    "strings.substr(input, pos, len, unit='BYTE', name=None)",
]  # fmt: skip

ROWS = {row.partition("(")[0]: row for row in _ROWS}


def _value(node: ast.expr) -> Any:
    return dtypes.as_dtype(node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def respelled(path: str, find: Callable[[str], Any]) -> Callable[..., Any]:
    """The function of a row. `find` gives TensorFlow 1's function at a path."""
    own, _, other = ROWS[path].removeprefix(path).partition(" -> ")
    definition: Any = ast.parse(f"def _{own}: pass").body[0]
    given = definition.args.args
    defaults = [inspect.Parameter.empty] * len(given) + [*map(_value, definition.args.defaults)]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(a.arg, kind, default=d) for a, d in zip(given, defaults[-len(given) :])]
    )
    names = [each.annotation.id if each.annotation else each.arg for each in given]
    target: Any = ast.parse(other or f"{path}()", mode="eval").body
    function = find(ast.unparse(target.func))
    settings = {each.arg: _value(each.value) for each in target.keywords}

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"TensorFlow 2's tf.{path}{signature}: {error}") from None
        bound.apply_defaults()
        return function(**dict(zip(names, bound.args)), **settings)

    del call.__wrapped__
    call.__name__ = call.__qualname__ = path.rpartition(".")[2]
    call.__signature__, call.__annotations__ = signature, {}  # type: ignore[attr-defined]
    return call
