"""Graph: the ops of a program, and the settings that apply to the next op built."""

import contextlib
import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from evergraph.base import dtypes as types, releases
from evergraph.base.messages import did_you_mean
from evergraph.base.text import as_text
from evergraph.graph.blocks import Block, visible_from
from evergraph.graph.collections import Collections
from evergraph.graph.defaults import GRAPHS
from evergraph.graph.devices import DeviceSpec, canonical_name, device_string, merge_names
from evergraph.graph.operation import Operation
from evergraph.graph.registry import OP_DEFS
from evergraph.graph.tensor import Tensor

if TYPE_CHECKING:
    from evergraph.graph.op_def import OpDef

_TOP_LEVEL_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*")
_NESTED_NAME = re.compile(r"[A-Za-z0-9_.\-/>]*")

Scope = contextlib.AbstractContextManager[Any]


class BuildState(threading.local):
    """What the enclosing `with` blocks of one thread have set."""

    name_scope = ""
    container = ""
    devices: tuple[Any, ...] = ()
    colocations: tuple[Operation, ...] = ()
    control_inputs: tuple[Operation, ...] = ()
    gradient_overrides: dict[str, str] = {}
    block: Block | None = None
    replica: Any = None  # A strategy's ReplicaContext, while its function is being built.

    @contextlib.contextmanager
    def changed(self, **settings: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in settings}
        vars(self).update(settings)
        try:
            yield
        finally:
            vars(self).update(before)


class _OpScope:
    """A default graph and a name scope in one; a class because every op enters one."""

    def __init__(self, graph: "Graph", name: str | None) -> None:
        self._graph, self._name = graph, name

    def __enter__(self) -> str:
        state = self._graph.state
        self._outer, state.name_scope = state.name_scope, self._graph._scope_named(self._name)
        GRAPHS.stack.append(self._graph)
        return state.name_scope + "/" if state.name_scope else ""

    def __exit__(self, *error: object) -> None:
        GRAPHS.stack.pop()
        self._graph.state.name_scope = self._outer


class Graph(Collections):
    """A dataflow graph."""

    # Writing a GraphDef needs op builders, so a layer above provides it.
    exporter: ClassVar[Callable[..., Any]]
    building_function = False

    def __init__(self) -> None:
        super().__init__()
        self.state = BuildState()
        self.seed: int | None = None
        self.rewirings = 0
        self._lock = threading.RLock()
        self._nodes_by_name: dict[str, Operation] = {}
        self._names_in_use: dict[str, int] = {}
        self._unfeedable: set[Tensor] = set()
        self._unfetchable: set[Operation] = set()

    @property
    def version(self) -> int:
        return len(self._nodes_by_name)

    _last_id = version
    _c_graph = property(lambda self: self)

    @property
    def graph_def_versions(self) -> Any:
        return type(self).exporter(Graph(), False).versions

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        """The graph as a GraphDef message, which holds no values of variables."""
        return type(self).exporter(self, add_shapes)

    def as_default(self) -> Scope:
        """A context in which new ops go into this graph."""
        return GRAPHS.pushed(self)

    def add_op(
        self,
        definition: "OpDef",
        inputs: Sequence[Tensor],
        attrs: dict[str, Any],
        name: str,
        output_types: Sequence[types.DType] | None = None,
    ) -> Operation:
        """Adds an op whose inputs and attributes are checked. A name ending in "/" is exact."""
        self._check_not_finalized()
        state = self.state
        name = name[:-1] if name.endswith("/") else self.unique_name(name)
        if not _TOP_LEVEL_NAME.fullmatch(name):
            raise ValueError(f"'{name}' is not a valid node name")
        if name in self._nodes_by_name:
            raise ValueError(f"Duplicate node name in graph: '{name}'")
        block = state.block and state.block.home_for(definition.type, inputs)
        inputs = [t if t.op.block is block else visible_from(block, t) for t in inputs]
        if override := state.gradient_overrides.get(definition.type):
            attrs["_gradient_op_type"] = override
        if output_types is None:
            output_types = definition.output_types(attrs)
        controls = list(dict.fromkeys(state.control_inputs)) if block is state.block else []
        op = Operation(self, definition, name, inputs, controls, attrs, output_types, block)
        definition.infer_shapes(op)
        self._place(op)
        with self._lock:
            self._nodes_by_name[name] = op
            op._id = len(self._nodes_by_name)
        for tensor in inputs:
            tensor._consumers.append(op)
        if block is not None:
            block.ops.append(op)
        return op

    def create_op(
        self,
        op_type: str,
        inputs: Sequence[Tensor],
        dtypes: Sequence[Any] | None = None,
        input_types: Any = None,
        name: str | None = None,
        attrs: dict[str, Any] | None = None,
        op_def: Any = None,
        compute_shapes: bool = True,
        compute_device: bool = True,
    ) -> Operation:
        """Adds an op by its type's name, with attributes given as AttrValue protos."""
        if op_type not in OP_DEFS:
            raise ValueError(f"Op type not registered '{op_type}'.{did_you_mean(op_type, OP_DEFS)}")
        definition = OP_DEFS[op_type]
        values = {
            key: definition.attrs[key].from_proto(each) for key, each in (attrs or {}).items()
        }
        with self.as_default(), contextlib.nullcontext() if compute_device else self.device(None):
            grouped = definition.group_inputs(values, inputs)
            return definition.build(*grouped, name=name, **values)

    def _place(self, op: Operation) -> None:
        for device in reversed(self.state.devices):
            if isinstance(device, str):
                op.device = merge_names(device, op.device)
            else:
                op.device = device_string(device(op))
        if colocations := self.state.colocations:
            groups = {group.decode() for each in colocations for group in each.colocation_groups()}
            op.attrs["_class"] = sorted(groups)
            op.device = next((each.device for each in colocations if each.device), op.device)
        if self.state.container and op.attrs.get("container") == "":
            op.attrs["container"] = self.state.container

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        if self.state.name_scope:
            name = f"{self.state.name_scope}/{name}"
        key = name.lower()
        with self._lock:
            number = self._names_in_use.get(key, 0)
            if mark_as_used:
                self._names_in_use[key] = number + 1
            if number == 0:
                return name
            while f"{key}_{number}" in self._names_in_use:
                number += 1
            if mark_as_used:
                self._names_in_use[f"{key}_{number}"] = 1
        return f"{name}_{number}"

    def _scope_named(self, name: str | None) -> str:
        if not name:
            return ""
        name = _checked_name(name)
        if not (_NESTED_NAME if self.state.name_scope else _TOP_LEVEL_NAME).fullmatch(name):
            raise ValueError(f"'{name}' is not a valid scope name")
        return name[:-1] if name.endswith("/") else self.unique_name(name)

    def op_scope(self, name: str | None) -> Scope:
        """Like `name_scope`, with this graph as the default meanwhile."""
        return _OpScope(self, name)

    @contextlib.contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        scope = self._scope_named(name)
        with self.state.changed(name_scope=scope):
            yield scope + "/" if scope else ""

    def get_name_scope(self) -> str:
        return self.state.name_scope

    _name_stack = property(get_name_scope)

    @contextlib.contextmanager
    def device(self, device_name_or_function: Any) -> Iterator[None]:
        device = device_name_or_function
        if isinstance(device, str | DeviceSpec):
            device = canonical_name(device)
        elif device is not None and not callable(device):
            raise TypeError(f"A device is a string, a DeviceSpec or a function, not {device!r}")
        with self.state.changed(devices=() if device is None else (*self.state.devices, device)):
            yield

    @property
    def _device_function(self) -> tuple[Any, ...] | None:
        """All device settings in force. Programs set it to None for a while, then put it back."""
        return self.state.devices or None

    @_device_function.setter
    def _device_function(self, devices: Any) -> None:
        self.state.devices = (devices,) if callable(devices) else tuple(devices or ())

    @contextlib.contextmanager
    def colocate_with(self, op: Any, ignore_existing: bool = False) -> Iterator[None]:
        if op is None and not ignore_existing:
            raise ValueError(
                "Trying to reset colocation (op is None) but ignore_existing is not True"
            )
        colocations = () if ignore_existing else self.state.colocations
        if op is not None:
            colocations += (op if isinstance(op, Operation) else op.op,)
        with self.state.changed(colocations=colocations, devices=()):
            yield

    @contextlib.contextmanager
    def colocate_vars_with(self, op: Any) -> Iterator[None]:
        """For slots. A device function may still see them, and place them if `op` is unplaced."""
        devices = self.state.devices if releases.DEVICE_FUNCTIONS_SEE_SLOTS.meant else ()
        with self.colocate_with(op), self.state.changed(devices=devices):
            yield

    @contextlib.contextmanager
    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> Iterator[None]:
        """None clears them, and also steps out of any cond or loop being built."""
        if control_inputs is None:
            settings: dict[str, Any] = {"control_inputs": (), "block": None}
        else:
            ops = tuple(self.as_operation(each) for each in control_inputs)
            settings = {"control_inputs": self.state.control_inputs + ops}
        with self.state.changed(**settings):
            yield

    def gradient_override_map(self, op_type_map: dict[str, str]) -> Scope:
        if not isinstance(op_type_map, dict):
            raise TypeError("op_type_map must be a dictionary mapping strings to strings")
        return self.state.changed(gradient_overrides=self.state.gradient_overrides | op_type_map)

    def container(self, container_name: str) -> Scope:
        return self.state.changed(container=container_name or "")

    def _get_control_flow_context(self) -> Block | None:
        return self.state.block

    def switch_to_thread_local(self) -> None:
        """Build settings are always kept for each thread."""

    def get_operations(self) -> list[Operation]:
        """The graph's ops, in the order in which they were built."""
        return [op for op in self.all_operations() if op.is_listed]

    def all_operations(self) -> list[Operation]:
        """Those too that an import added to run what it read."""
        with self._lock:
            return list(self._nodes_by_name.values())

    def get_operation_by_name(self, name: str) -> Operation:
        """The op of this name, which has no `:0`."""
        return self.as_graph_element(_checked_name(name), allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> Tensor:
        """The tensor named `op:index`, such as "logits:0"."""
        return self.as_graph_element(_checked_name(name), allow_operation=False)

    def as_operation(self, element: Any) -> Operation:
        """The op behind an op, a tensor, a variable, slices or a name."""
        element = self.as_graph_element(getattr(element, "op", element))
        return element.op if isinstance(element, Tensor) else element

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        if hasattr(obj, "_as_graph_element"):
            obj = obj._as_graph_element()
        if isinstance(obj, str | bytes):
            name = obj.decode() if isinstance(obj, bytes) else obj
            return self._element_named(name, allow_tensor, allow_operation)
        is_tensor, is_op = isinstance(obj, Tensor), isinstance(obj, Operation)
        if not (is_tensor and allow_tensor or is_op and allow_operation):
            wanted = " or ".join(["Tensor"] * allow_tensor + ["Operation"] * allow_operation)
            raise TypeError(f"Can not convert a {type(obj).__name__} into a {wanted}.")
        if obj.graph is not self:
            raise ValueError(f"{type(obj).__name__} {obj!r} is not an element of this graph.")
        return obj

    def _element_named(self, name: str, allow_tensor: bool, allow_operation: bool) -> Any:
        op_name, colon, index = name.partition(":")
        if colon and not allow_tensor:
            raise ValueError(f"Name {name!r} appears to refer to a Tensor, not a Operation.")
        if not colon and not allow_operation or colon and not index.isdecimal():
            kind = "refers to an Operation, not a Tensor" if not colon else "is not a valid one"
            raise ValueError(
                f"The name {name!r} {kind}. Tensor names must be of the form "
                '"<op_name>:<output_index>".'
            )
        op = self._nodes_by_name.get(op_name)
        if op is None:
            kind = "a Tensor which does not exist" if colon else "an Operation not in the graph"
            hint = did_you_mean(op_name, self._nodes_by_name)
            raise KeyError(f"The name {name!r} refers to {kind}.{hint}")
        if colon and int(index) >= len(op.outputs):
            raise KeyError(
                f"The name {name!r} refers to a Tensor which does not exist. The operation "
                f"{op_name!r} exists but only has {len(op.outputs)} outputs."
            )
        return op.outputs[int(index)] if colon else op

    def prevent_feeding(self, tensor: Tensor) -> None:
        self._unfeedable.add(tensor)

    def is_feedable(self, tensor: Tensor) -> bool:
        return tensor not in self._unfeedable and tensor.op.block is None

    def prevent_fetching(self, op: Operation) -> None:
        self._unfetchable.add(op)

    def is_fetchable(self, tensor_or_op: Tensor | Operation) -> bool:
        op = self.as_operation(tensor_or_op)
        return op not in self._unfetchable and op.block is None


def _checked_name(name: Any) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(f"A name must be a string, not {name!r}. Is an argument out of place?")
    return as_text(name)


_global_graph = Graph()
uid = itertools.count().__next__


def get_default_graph() -> Graph:
    """The graph that new ops go into."""
    stack = GRAPHS.stack
    return stack[-1] if stack else _global_graph


def reset_default_graph() -> None:
    """Starts an empty default graph. Tensors and sessions of the old one stay with it."""
    global _global_graph
    if GRAPHS.stack:
        raise AssertionError(
            "Do not use tf.reset_default_graph() to clear nested graphs. Leave the "
            "`with graph.as_default()` or `with tf.Session()` block first."
        )
    _global_graph = Graph()
