"""`tensorflow.python.ops.list_ops`: the TensorList ops, with their element shapes left optional.

A list's value holds no element shape, so an absent one is taken from the op that made the list.
"""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, has_dtype
from evergraph.ops.control import lists

Name = str | None


def _sizes(element_shape: Any, items: Tensor | None = None) -> Tensor:
    while element_shape is None and items is not None and "TensorList" in items.op.type:
        names = [each.name for each in items.op.definition.inputs]
        if names[0] != "input_handle":
            return ops.to_int32(items.op.inputs[names.index("element_shape")])
        items = items.op.inputs[0]
    if has_dtype(element_shape):
        return convert_to_tensor(element_shape)
    if isinstance(element_shape, list | tuple) and any(map(has_dtype, element_shape)):
        return ops.stack([-1 if size is None else size for size in element_shape])
    sizes = None if element_shape == -1 else element_shape
    if isinstance(sizes, list | tuple):
        sizes = [None if size == -1 else size for size in sizes]
    return lists.shape_input(TensorShape(sizes))


def empty_tensor_list(
    element_shape: Any, element_dtype: Any, max_num_elements: Any = None, name: Name = None
) -> Tensor:
    most = -1 if max_num_elements is None else max_num_elements
    return lists.EMPTY(_sizes(element_shape), most, element_dtype=element_dtype, name=name)


def tensor_list_reserve(
    element_shape: Any, num_elements: Any, element_dtype: Any, name: Name = None
) -> Tensor:
    sizes = _sizes(element_shape)
    return lists.RESERVE(sizes, num_elements, element_dtype=element_dtype, name=name)


def tensor_list_from_tensor(tensor: Any, element_shape: Any, name: Name = None) -> Tensor:
    return lists.FROM_TENSOR(tensor, _sizes(element_shape), name=name)


def tensor_list_split(tensor: Any, element_shape: Any, lengths: Any, name: Name = None) -> Tensor:
    return lists.SPLIT(tensor, _sizes(element_shape), lengths, name=name)


def tensor_list_scatter(
    tensor: Any, indices: Any, element_shape: Any = None, input_handle: Any = None,
    name: Name = None,
) -> Tensor:  # fmt: skip
    tensor = convert_to_tensor(tensor)
    if input_handle is None:
        input_handle = empty_tensor_list(element_shape, tensor.dtype.base_dtype)
    return lists.SCATTER(input_handle, tensor, indices, name=name, _grows=True)


def tensor_list_set_item(
    input_handle: Tensor, index: Any, item: Any, resize_if_index_out_of_bounds: bool = False,
    name: Name = None,
) -> Tensor:  # fmt: skip
    growth = {"_grows": True} if resize_if_index_out_of_bounds else {}
    return lists.SET_ITEM(input_handle, index, item, name=name, **growth)


def tensor_list_get_item(
    input_handle: Tensor, index: Any, element_dtype: Any, element_shape: Any = None,
    name: Name = None,
) -> Tensor:  # fmt: skip
    sizes = _sizes(element_shape, input_handle)
    return lists.GET_ITEM(input_handle, index, sizes, element_dtype=element_dtype, name=name)


def tensor_list_pop_back(input_handle: Tensor, element_dtype: Any, name: Name = None) -> Any:
    sizes = _sizes(None, input_handle)
    return lists.POP_BACK(input_handle, sizes, element_dtype=element_dtype, name=name)


def tensor_list_gather(
    input_handle: Tensor, indices: Any, element_dtype: Any, element_shape: Any = None,
    name: Name = None,
) -> Tensor:  # fmt: skip
    sizes = _sizes(element_shape, input_handle)
    return lists.GATHER(input_handle, indices, sizes, element_dtype=element_dtype, name=name)


def tensor_list_stack(
    input_handle: Tensor, element_dtype: Any, num_elements: int = -1, element_shape: Any = None,
    name: Name = None,
) -> Tensor:  # fmt: skip
    sizes = _sizes(element_shape, input_handle)
    return lists.STACK(
        input_handle, sizes, element_dtype=element_dtype, num_elements=num_elements, name=name
    )


def tensor_list_concat(
    input_handle: Tensor, element_dtype: Any, element_shape: Any = None, name: Name = None
) -> Tensor:
    sizes = _sizes(element_shape, input_handle)
    return lists.CONCAT(input_handle, sizes, [], element_dtype=element_dtype, name=name)[0]
