"""A function for each op type, made from its definition: `tf.raw_ops` and the `gen_*_ops` modules.

Its arguments are the inputs, then the attributes that these do not imply, required ones first.
"""

import builtins
import collections
import functools
import inspect
import keyword
import re
from collections.abc import Callable
from typing import Any

from evergraph.formats import protos
from evergraph.graph import OpDef, attr, convert_to_tensor, graph_of
from evergraph.graph.registry import OP_DEFS
from evergraph.graphdef.nodes import Node
from evergraph.graphdef.upgrades import upgrade_for

Builder = Callable[..., Any]

# What Python calls an input or attribute, where that is not its name in a file.
_SPOKEN: dict[Any, str] = {
    **dict.fromkeys(("reduction_indices", "split_dim", "squeeze_dims"), "axis"),
    ("ExpandDims", "dim"): "axis",
    ("ReduceJoin", "reduction_indices"): "reduction_indices",
    ("SparseSplit", "split_dim"): "split_dim",
    ("AvgPool3D", "value"): "input",
    ("Select", "t"): "x",
    ("Select", "e"): "y",
    ("Where", "input"): "condition",
}
_SHARING = {"container": attr.STRING(""), "shared_name": attr.STRING("")}
_LAYOUTS = {"src_format": attr.STRING("NHWC"), "dst_format": attr.STRING("NCHW")}
# The inputs and attributes of op types that have no definition, as they are built from others.
_UPGRADED: dict[str, tuple[str, dict[str, attr.Attr]]] = {
    "Variable": ("", {"shape": attr.SHAPE, "dtype": attr.TYPE, **_SHARING}),
    "VarHandleOp": ("", {"dtype": attr.TYPE, "shape": attr.SHAPE, **_SHARING}),
    "TemporaryVariable": ("", {"shape": attr.SHAPE, "dtype": attr.TYPE}),
    "ReadVariableOp": ("resource", {"dtype": attr.TYPE}),
    "VarIsInitializedOp": ("resource", {}),
    "VariableShape": ("input", {"out_type": attr.INDEX("int32")}),
    **{f"Assign{verb}VariableOp": ("resource value", {}) for verb in ("", "Add", "Sub")},
    **{
        f"ResourceScatter{verb}": ("resource indices updates", {})
        for verb in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")
    },
    "ResourceGather": ("resource indices", {"dtype": attr.TYPE, "batch_dims": attr.INT(0)}),
    **{f"Inplace{verb}": ("x i v", {}) for verb in ("Update", "Add", "Sub")},
    **dict.fromkeys(("DataFormatDimMap", "DataFormatVecPermute"), ("x", _LAYOUTS)),
    **dict.fromkeys(("DeepCopy", "Inv"), ("x", {})),
    "RefIdentity": ("input", {}),
    "Einsum": ("*inputs", {"equation": attr.STRING}),
    "Empty": ("shape", {"dtype": attr.TYPE, "init": attr.BOOL(False)}),
    "TileGrad": ("input multiples", {}),
}


def _function(
    op_type: str, inputs: list[str], attrs: dict[str, attr.Attr], build: Builder
) -> Builder:
    """`build(inputs, attributes, name)` behind the arguments that TensorFlow's function has."""
    defaults = {key: kind.default for key, kind in attrs.items()}
    optional = {key: x for key, x in defaults.items() if x is not attr.REQUIRED} | {"name": None}
    own_names = [*inputs, *(key for key in attrs if key not in optional), *optional]
    signature = inspect.Signature([
        inspect.Parameter(
            _SPOKEN.get((op_type, own)) or _SPOKEN.get(own) or own + "_" * keyword.iskeyword(own),
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=optional.get(own, inspect.Parameter.empty),
        )
        for own in own_names
    ])  # fmt: skip
    own_name = dict(zip(signature.parameters, own_names))

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{op_type}{signature}: {error}") from None
        given = {own_name[key]: value for key, value in bound.items()}
        name = given.pop("name", None)
        return build([given.pop(each) for each in inputs], given, name)

    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = op_type
    return function


def _from_definition(op_type: str, definition: OpDef) -> Builder:
    implied = {key for x in definition.inputs for key in (x.type_attr, x.count_attr, x.types_attr)}
    attrs = {key: kind for key, kind in definition.attrs.items() if key not in implied}

    def build(inputs: list[Any], given: dict[str, Any], name: str | None) -> Any:
        result = definition(*inputs, name=name or op_type, **given)
        return _outputs(definition)(*result) if len(definition.outputs) > 1 else result

    return _function(op_type, [each.name for each in definition.inputs], attrs, build)


@functools.cache
def _outputs(definition: OpDef) -> Any:
    names = [each.name for each in definition.outputs]
    return collections.namedtuple(definition.type, names, rename=True)


def _from_upgrade(op_type: str, inputs: str, attrs: dict[str, attr.Attr]) -> Builder:
    upgrade: Any = upgrade_for(op_type)

    def build(values: list[Any], given: dict[str, Any], name: str | None) -> Any:
        proto = protos.NodeDef(op=op_type)
        for key, value in given.items():
            if value is not None:
                attrs[key].write_proto(attrs[key].convert(value, key, op_type), proto.attr[key])
        values = values[0] if inputs.startswith("*") else values
        with graph_of(values).op_scope(name or op_type) as scope:
            proto.name = scope[:-1]
            first = [convert_to_tensor(each, as_ref=True) for each in values[:1]]
            middle = [convert_to_tensor(each) for each in values[1:-1]]
            # The last input is the one that holds values like the first's, if any does.
            like_first = first[0].dtype if inputs.endswith(("value", "updates", " v")) else None
            last = [convert_to_tensor(each, like_first) for each in values[1:][-1:]]
            op = upgrade(Node.from_proto(proto), first + middle + last, scope)
        return op if op.definition.takes_refs and op.outputs[0].dtype.is_ref else op.outputs[0]

    return _function(op_type, inputs.lstrip("*").split(), attrs, build)


def op_types() -> dict[str, OpDef | None]:
    """Each type, with the definition whose arguments it takes if there is one."""
    updates = {name: each for name, each in OP_DEFS.items() if each.trains}
    resource = {f"Resource{name}": definition for name, definition in updates.items()}
    return {**dict.fromkeys(_UPGRADED), **resource, **OP_DEFS}


@functools.cache
def builder(op_type: str) -> Builder:
    definition = op_types()[op_type]
    if definition is None:
        return _from_upgrade(op_type, *_UPGRADED[op_type])
    return _from_definition(op_type, definition)


def function_name(op_type: str) -> str:
    """`Conv2DBackpropInput` is `conv2d_backprop_input`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", op_type).lower()


def served(spelling: Callable[[str], str]) -> tuple[Callable[[str], Builder], Callable[[], Any]]:
    """The `__getattr__` and `__dir__` of a module that has every function, under such names."""

    @functools.lru_cache(1)
    def names(count: int) -> dict[str, str]:
        return {spelling(op_type): op_type for op_type in op_types()}

    def find(name: str) -> Builder:
        if name not in names(len(OP_DEFS)):
            raise AttributeError(name)
        return builder(names(len(OP_DEFS))[name])

    # A star import must not replace the program's `sum` or `range`.
    return find, lambda: [name for name in names(len(OP_DEFS)) if not hasattr(builtins, name)]
