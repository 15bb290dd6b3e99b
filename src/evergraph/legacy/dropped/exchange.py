"""ONNX's helpers, which took an empty list for one of integers."""

from typing import Any


def _is_empty(value: Any) -> bool:
    return isinstance(value, list | tuple) and not value


def as_integers_if_empty(
    make_attribute: Any, key: str, value: Any, *args: Any, **options: Any
) -> Any:
    from onnx import AttributeProto

    if _is_empty(value):
        options.setdefault("attr_type", AttributeProto.INTS)
    return make_attribute(key, value, *args, **options)


def with_empty_lists(
    make_node: Any, op_type: str, inputs: Any, outputs: Any, *args: Any, **options: Any
) -> Any:
    from onnx.helper import make_attribute

    empty = [key for key, value in options.items() if _is_empty(value)]
    node = make_node(op_type, inputs, outputs, *args, **options | dict.fromkeys(empty))
    node.attribute.extend(as_integers_if_empty(make_attribute, key, []) for key in empty)
    return node
