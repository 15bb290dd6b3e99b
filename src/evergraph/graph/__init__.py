"""Graphs, operations, tensors, shapes and devices. Nothing here knows how an op is computed."""

from evergraph.graph import attrs as attr
from evergraph.graph.annotations import ShapeLike, TensorLike
from evergraph.graph.blocks import Block
from evergraph.graph.collections import GraphKeys
from evergraph.graph.composites import (
    IndexedSlices,
    IndexedSlicesValue,
    SparseTensor,
    SparseTensorValue,
    convert_to_tensor_or_indexed_slices,
    convert_to_tensor_or_sparse_tensor,
)
from evergraph.graph.conversion import (
    convert_to_tensor,
    graph_of,
    has_dtype,
    is_tensor,
    register_tensor_conversion_function,
)
from evergraph.graph.defaults import get_default_session
from evergraph.graph.devices import DeviceSpec
from evergraph.graph.functions import Factory, Function
from evergraph.graph.graph import Graph, get_default_graph, reset_default_graph
from evergraph.graph.op_def import Effect, OpDef
from evergraph.graph.operation import Operation
from evergraph.graph.registry import NotDifferentiable, RegisterGradient
from evergraph.graph.scopes import (
    add_to_collection,
    add_to_collections,
    colocate_with,
    container,
    control_dependencies,
    device,
    get_collection,
    get_collection_ref,
    get_name_scope,
    init_scope,
    name_scope,
)
from evergraph.graph.shapes import (
    Dimension,
    TensorShape,
    as_shape,
    broadcast_shape,
    merge_sizes,
    unknown_shape,
)
from evergraph.graph.tensor import Operators, Tensor
