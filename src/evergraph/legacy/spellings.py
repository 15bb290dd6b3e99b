"""Which TensorFlow releases a file's spellings are possible in."""

import ast
import re

from evergraph.base.releases import NEWEST, OLDEST, Release

Span = tuple[Release, Release]

_LAST_IN = {
    (
        0,
        12,
    ): """audio_summary batch_cholesky batch_matmul complex_abs histogram_summary image_summary
        inv list_diff listdiff merge_all_summaries merge_summary models mul neg nn.bidirectional_rnn
        nn.rnn nn.seq2seq nn.state_saving_rnn pack scalar_summary select sub train.SummaryWriter
        unpack""",
    (1, 0): """contrib.seq2seq.attention_decoder_fn_train contrib.seq2seq.dynamic_rnn_decoder
        contrib.seq2seq.prepare_attention contrib.seq2seq.simple_decoder_fn_train""",
    (1, 1): "contrib.rnn.core_rnn_cell contrib.rnn.python.ops.core_rnn_cell_impl",
}
_FIRST_IN = {
    (1, 0): """contrib.legacy_seq2seq contrib.rnn.BasicLSTMCell contrib.rnn.BasicRNNCell
        contrib.rnn.DropoutWrapper contrib.rnn.GRUCell contrib.rnn.LSTMCell contrib.rnn.MultiRNNCell
        contrib.rnn.static_rnn layers losses metrics""",
    (1, 1): "contrib.seq2seq.BasicDecoder contrib.seq2seq.dynamic_decode estimator",
    (1, 2): "contrib.data nn.static_rnn",
    (1, 4): "AUTO_REUSE data initializers keras linalg nn.leaky_relu",
    (
        1,
        5,
    ): """flags.DEFINE_enum flags.DEFINE_list flags.DEFINE_multi_integer flags.DEFINE_multi_string
        flags.FLAGS.flag_values_dict flags.mark_flag_as_required flags.mark_flags_as_required
        nn.softmax_cross_entropy_with_logits_v2""",
    (1, 8): "math strings",
    (1, 10): "debugging io",
    (1, 12): "random",
    (1, 13): "compat.v1",
}
_SPAN_OF_NAME: dict[str, Span] = {
    **{name: (OLDEST, last) for last, names in _LAST_IN.items() for name in names.split()},
    **{name: (first, NEWEST) for first, names in _FIRST_IN.items() for name in names.split()},
}
_ONLY_OLDEST: Span = (OLDEST, OLDEST)
_SINCE_1_0: Span = ((1, 0), NEWEST)
ARGPARSE_FLAGS: Span = (OLDEST, (1, 4))


def of_name(path: str) -> Span | None:
    """For a full name, such as "tensorflow.nn.rnn"."""
    if not path.startswith("tensorflow."):
        return None
    parts = path.replace(".app.flags", ".flags").split(".")[1:]
    prefixes = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    return next((_SPAN_OF_NAME[each] for each in prefixes if each in _SPAN_OF_NAME), None)


def of_call(path: str, call: ast.Call) -> Span | None:
    """For the functions whose arguments 1.0 reordered or renamed."""
    keywords = {keyword.arg for keyword in call.keywords}
    first, second = (*call.args, None, None)[:2]
    match path.removeprefix("tensorflow.") if path.startswith("tensorflow.") else "":
        case "concat" if _is_integer(first) or "concat_dim" in keywords:
            return _ONLY_OLDEST
        case "concat" if _is_integer(second) or isinstance(first, ast.List) or "axis" in keywords:
            return _SINCE_1_0
        case "split" if _is_integer(first) or keywords & {"split_dim", "num_split"}:
            return _ONLY_OLDEST
        case "split" if keywords & {"axis", "num_or_size_splits"}:
            return _SINCE_1_0
        case "zeros_initializer":
            return _ONLY_OLDEST if isinstance(first, ast.List | ast.Tuple) else None
        case name if name.endswith("_cross_entropy_with_logits") and "weighted" not in name:
            return _ONLY_OLDEST if call.args or "targets" in keywords else None
    return None


def of_variable(name: str) -> Span | None:
    """For a name by which a program looks up a cell's own variable."""
    if re.search(r"Cell/(\w+/)?Linear/(Matrix|Bias)(:0)?$", name):
        return _ONLY_OLDEST
    if found := re.search(r"(lstm|gru|rnn)_cell/(\w+/)?(weights|biases|kernel|bias)(:0)?$", name):
        return ((1, 0), (1, 1)) if found[3] in ("weights", "biases") else ((1, 2), NEWEST)
    return None


def _is_integer(node: ast.expr | None) -> bool:
    if isinstance(node, ast.UnaryOp):
        node = node.operand
    return isinstance(node, ast.Constant) and type(node.value) is int
