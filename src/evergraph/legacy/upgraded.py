"""Programs that `tf_upgrade_v2` converted: graphs through `tf.compat.v1`, the rest TensorFlow 2."""

import ast
import enum
from typing import Any

from evergraph.legacy import rewriting


class Sign(enum.Enum):
    ONLY_IN_1 = enum.auto()  # A bare name or keyword that TensorFlow 2 removed.
    ONLY_IN_2 = enum.auto()
    LEAVES_EAGER = enum.auto()  # Needless in TensorFlow 1.
    CONVERTED = enum.auto()  # Written as only the converter writes.
    COMPAT = enum.auto()  # Any `tf.compat.v1.`


_NAMES = {
    Sign.ONLY_IN_1: """AUTO_REUSE ConfigProto GraphDef GraphKeys InteractiveSession Session
        add_to_collection app assign contrib div examples flags get_collection get_default_graph
        get_variable get_variable_scope gfile global_variables global_variables_initializer
        image.resize_bilinear image.resize_images image.resize_nearest_neighbor
        initialize_all_variables layers log logging losses.softmax_cross_entropy
        losses.sparse_softmax_cross_entropy nn.dynamic_rnn nn.rnn_cell
        nn.softmax_cross_entropy_with_logits_v2 nn.xw_plus_b placeholder placeholder_with_default
        py_func python_io random_normal random_uniform reset_default_graph set_random_seed
        summary.FileWriter summary.merge_all to_float to_int32 train.AdagradOptimizer
        train.AdamOptimizer train.GradientDescentOptimizer train.MomentumOptimizer
        train.RMSPropOptimizer train.Saver train.exponential_decay trainable_variables
        truncated_normal truncated_normal_initializer variable_scope""",
    Sign.ONLY_IN_2: """image.resize_with_pad initializers.GlorotNormal initializers.GlorotUniform
        keras.initializers.GlorotNormal keras.initializers.GlorotUniform optimizers random.set_seed
        summary.create_file_writer""",
    Sign.LEAVES_EAGER: "compat.v1.disable_eager_execution compat.v1.disable_v2_behavior",
    Sign.COMPAT: "compat.v1",
}
_SIGNS = {f"tensorflow.{name}": sign for sign, names in _NAMES.items() for name in names.split()}
_REMOVED_KEYWORDS = {"align_corners", "dim", "keep_dims", "keep_prob", "reduction_indices"}


def sign_of_name(path: str) -> Sign | None:
    while path and path not in _SIGNS:
        path = path.rpartition(".")[0]
    return _SIGNS.get(path)


def sign_of_call(path: str, call: ast.Call) -> Sign | None:
    if not path.startswith("tensorflow.") or path.startswith(
        ("tensorflow.compat", "tensorflow.keras")
    ):
        return None
    if _REMOVED_KEYWORDS.intersection(each.arg for each in call.keywords):
        return Sign.ONLY_IN_1
    rates = call.args[1:2] + [each.value for each in call.keywords if each.arg == "rate"]
    match rates if path == "tensorflow.nn.dropout" else None:
        case [ast.BinOp(ast.Constant(1), ast.Sub(), kept) as rate]:
            # Brackets that a name does not need: `1 - (keep_prob)`.
            is_bracketed = kept.end_col_offset != rate.end_col_offset
            return Sign.CONVERTED if is_bracketed and not isinstance(kept, ast.BinOp) else None
    return None


def as_second_release(tree: ast.Module) -> ast.Module:
    """Makes the module's `tensorflow` stand for `tensorflow.compat.v2`."""
    if not any(isinstance(node, ast.Attribute) and node.attr == "value" for node in ast.walk(tree)):
        _PlainSizes().visit(tree)
    return _Imports().visit(tree)


def plain_size(size: Any) -> Any:
    """TensorFlow 2's shapes hold integers and None, where 1's held Dimensions."""
    return size.value if type(size).__name__ == "Dimension" else size


def plain_sizes(shape: Any) -> Any:
    return shape.as_list() if type(shape).__name__ == "TensorShape" else shape


def _is_shape(node: ast.expr) -> bool:
    return rewriting.last_name(getattr(node, "func", node)) in ("shape", "get_shape")


class _PlainSizes(ast.NodeTransformer):
    """Not for a module that asks anything for its `value`, as one written for Dimensions does."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_size = _is_shape(node.value) and isinstance(node.ctx, ast.Load)
        self.generic_visit(node)
        return rewriting.call("upgraded.plain_size", node, node) if is_size else node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        whole = node.value.value if isinstance(node.value, ast.Subscript) else node.value
        is_unpacked = _is_shape(whole) and all(isinstance(t, ast.Tuple) for t in node.targets)
        self.generic_visit(node)
        if is_unpacked:
            node.value = rewriting.call("upgraded.plain_sizes", node, node.value)
        return node


def moved(module: str) -> str:
    is_public = module.partition(".")[0] == "tensorflow" and not module.startswith(_NOT_MOVED)
    return module.replace("tensorflow", "tensorflow.compat.v2", 1) if is_public else module


_NOT_MOVED = tuple(f"tensorflow.{name}" for name in ("compat", "core", "examples", "python"))


class _Imports(ast.NodeTransformer):
    def visit_Import(self, node: ast.Import) -> Any:
        statements: list[ast.stmt] = [node]
        for alias in node.names:
            if alias.asname:
                alias.name = moved(alias.name)
            elif alias.name.partition(".")[0] == "tensorflow":
                again = ast.Import([ast.alias("tensorflow.compat.v2", "tensorflow")])
                statements.append(rewriting.placed(again, node))
        return statements

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if node.module and not node.level:
            node.module = moved(node.module)
        return node
