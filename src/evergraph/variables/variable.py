"""Variable: a `VariableV2` op, its initializer and its `read`."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

from evergraph import ops
from evergraph.base import callsite, releases
from evergraph.base.dtypes import DType
from evergraph.formats import protos
from evergraph.graph import (
    Graph,
    GraphKeys,
    IndexedSlices,
    Operation,
    Operators,
    Tensor,
    TensorShape,
    colocate_with,
    device,
    get_default_graph,
    graph_of,
    init_scope,
    name_scope,
    register_tensor_conversion_function,
)
from evergraph.graph.defaults import session_for
from evergraph.ops.arrays.slicing import MASK_ATTRS
from evergraph.ops.core.forwarding import IDENTITY
from evergraph.ops.state.assignments import IS_INITIALIZED, VARIABLE
from evergraph.ops.state.scatters import STRIDED_SLICE_ASSIGN
from evergraph.variables import options
from evergraph.variables.initial_values import build_initial_value, guard_against_uninitialized
from evergraph.variables.options import VariableAggregation, VariableSynchronization
from evergraph.variables.slices import SaveSliceInfo, with_scope, without_scope
from evergraph.variables.state import variable_store

_ARGUMENTS = (
    "initial_value", "trainable", "collections", "validate_shape", "caching_device", "name",
    "variable_def", "dtype", "expected_shape", "import_scope", "constraint", "use_resource",
    "synchronization", "aggregation", "shape",
)  # fmt: skip


class _ThroughCreators(type):
    """Lets `variable_creator_scope` stand between `tf.Variable(...)` and the constructor."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        create: Callable[..., Any] = super().__call__
        if cls is not Variable or not options.CREATORS.outermost_first:
            return create(*args, **kwargs)
        for creator in options.CREATORS.outermost_first:
            create = functools.partial(creator, create)
        defaults = dict.fromkeys(_ARGUMENTS) | {"validate_shape": True}
        return create(**defaults | dict(zip(_ARGUMENTS, args)) | kwargs)


def _scatter_method(builder: str) -> Callable[..., Tensor]:
    def method(
        self: "Variable", sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Tensor:
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"sparse_delta is not IndexedSlices: {sparse_delta}")
        build = getattr(ops, builder)
        return build(self._variable, sparse_delta.indices, sparse_delta.values, use_locking, name)

    return method


def _scatter_nd_method(builder: str) -> Callable[..., Tensor]:
    def method(self: "Variable", indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return getattr(ops, builder)(self._variable, indices, updates, name=name)

    return method


class Variable(Operators, metaclass=_ThroughCreators):
    """A tensor that keeps its value from run to run."""

    SaveSliceInfo = SaveSliceInfo
    # Each is told of every new variable, in any graph.
    observers: ClassVar[list[Callable[["Variable"], None]]] = []

    def __init__(
        self,
        initial_value: Any = None,
        trainable: Any = None,
        collections: Any = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Any = None,
        use_resource: Any = None,
        synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        if constraint is not None and not callable(constraint):
            raise ValueError("The `constraint` argument must be a callable.")
        self.call_site = callsite.capture()
        self.reuse_sites: list[callsite.CallSite] = []
        self._constraint = constraint
        self._caching_device = caching_device
        self._save_slice_info: SaveSliceInfo | None = None
        self._synchronization = VariableSynchronization(synchronization or 0)
        self._aggregation = VariableAggregation(aggregation or 0)
        self._trainable = options.is_trainable(trainable, self._synchronization)
        if variable_def is not None:
            if initial_value is not None:
                raise ValueError("variable_def and initial_value are mutually exclusive.")
            self._attach(variable_def, import_scope)
        else:
            keys = self._collection_keys(collections)
            self._is_resource = self._wants_resource(use_resource, graph_of([initial_value]))
            self._build(initial_value, name, dtype, shape, validate_shape, expected_shape)
            self.graph.add_to_collections(keys, self)
        variable_store(self.graph).by_op[self.op] = self
        for observe in self.observers:
            observe(self)

    def _collection_keys(self, collections: Any) -> list[Any]:
        if collections is None:
            collections = [GraphKeys.GLOBAL_VARIABLES]
        if not isinstance(collections, list | tuple | set):
            raise ValueError(
                "collections argument to Variable constructor must be a list, tuple, or set. "
                f"Got {collections!r}."
            )
        return [*collections, *[GraphKeys.TRAINABLE_VARIABLES] * self._trainable]

    def _wants_resource(self, use_resource: Any, graph: Graph) -> bool:
        if use_resource is None:
            scope = variable_store(graph).scopes.current
            use_resource = scope and scope.use_resource
        return options.resource_variables_enabled() if use_resource is None else use_resource

    def _build(
        self,
        source: Any,
        name: str | None,
        dtype: Any,
        shape: Any,
        validate_shape: bool,
        expected_shape: Any,
    ) -> None:
        if source is None:
            raise ValueError("initial_value must be specified.")
        with name_scope(name or None, "Variable", [source]) as scope, init_scope():
            value = self._initial_value = build_initial_value(source, dtype, scope[:-1])
            if not value.shape.is_compatible_with(expected_shape):
                raise ValueError(
                    f"The initial value of {scope[:-1]} has shape {value.shape}, not the expected "
                    f"{TensorShape(expected_shape)}."
                )
            if shape is None:
                if validate_shape and not (self._is_resource or value.shape.is_fully_defined()):
                    raise ValueError(
                        f"initial_value must have a shape specified: {value}. For a variable "
                        "whose shape is known only when it runs, pass validate_shape=False."
                    )
                shape = value.shape if validate_shape else None
            self._variable = VARIABLE(shape=TensorShape(shape), dtype=value.dtype, name=scope)
            safe = guard_against_uninitialized(value)
            self._initializer_op = ops.assign(self, safe, validate_shape).op
            cache = self._caching_device
            with colocate_with(self._variable) if cache is None else device(cache):
                self._snapshot = IDENTITY(self._variable, name="read", _alias=True)

    def _attach(self, proto: Any, scope: str | None) -> None:
        """Wraps the ops of an imported variable."""

        def find(name: str) -> Any:
            return get_default_graph().as_graph_element(with_scope(name, scope)) if name else None

        self._variable = find(proto.variable_name)
        self._initializer_op = find(proto.initializer_name)
        self._snapshot = find(proto.snapshot_name)
        if self._snapshot.op.type == "Identity" and self._snapshot.op.inputs[0] is self._variable:
            self._snapshot.op.attrs["_alias"] = True
        # Graphs from before 1.4 do not name it.
        named = find(proto.initial_value_name)
        self._initial_value = self._initializer_op.inputs[1] if named is None else named
        self._is_resource = proto.is_resource
        self._trainable = proto.trainable
        self._synchronization = VariableSynchronization(proto.synchronization)
        self._aggregation = VariableAggregation(proto.aggregation)
        if proto.HasField("save_slice_info_def"):
            self._save_slice_info = SaveSliceInfo(
                save_slice_info_def=proto.save_slice_info_def, import_scope=scope
            )

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> "Variable":
        return Variable(variable_def=variable_def, import_scope=import_scope)

    def to_proto(self, export_scope: str | None = None) -> Any:
        if export_scope and not self.name.startswith(export_scope):
            return None
        return protos.VariableDef(
            variable_name=without_scope(self.name, export_scope),
            initial_value_name=without_scope(self._initial_value.name, export_scope),
            initializer_name=without_scope(self.initializer.name, export_scope),
            snapshot_name=without_scope(self._snapshot.name, export_scope),
            trainable=self._trainable,
            synchronization=self._synchronization.value,
            aggregation=self._aggregation.value,
            save_slice_info_def=self._save_slice_info
            and self._save_slice_info.to_proto(export_scope),
        )

    @property
    def name(self) -> str:
        return self._variable.name

    @property
    def op(self) -> Operation:
        return self._variable.op

    @property
    def graph(self) -> Graph:
        return self._variable.graph

    @property
    def device(self) -> str:
        return self._variable.device

    @property
    def dtype(self) -> DType:
        return self._variable.dtype.base_dtype if self._is_resource else self._variable.dtype

    @property
    def shape(self) -> TensorShape:
        return self._variable.shape

    @property
    def initializer(self) -> Operation:
        return self._initializer_op

    @property
    def initial_value(self) -> Tensor:
        return self._initial_value

    @property
    def handle(self) -> Tensor:
        if not self._is_resource:
            raise AttributeError("Only a variable made with use_resource=True has a 'handle'.")
        return self._variable

    trainable = property(lambda self: self._trainable)
    constraint = property(lambda self: self._constraint)
    synchronization = property(lambda self: self._synchronization)
    aggregation = property(lambda self: self._aggregation)
    _shared_name = property(lambda self: self.op.name)

    def get_shape(self) -> TensorShape:
        return self._variable.shape

    def set_shape(self, shape: Any) -> None:
        self._variable.set_shape(shape)
        self._snapshot.set_shape(shape)

    def value(self) -> Tensor:
        """For a resource variable, a read of its own, which no later write changes."""
        is_read_now = self._is_resource and self._caching_device is None
        return self.read_value() if is_read_now else self._snapshot

    _AsTensor = value

    def _as_graph_element(self) -> Tensor:
        return self._variable

    _ref = ref = _as_graph_element

    def _get_save_slice_info(self) -> Any:
        return self._save_slice_info

    def _set_save_slice_info(self, save_slice_info: Any) -> None:
        self._save_slice_info = save_slice_info

    def read_value(self) -> Tensor:
        """The value at this point of the graph: it follows the control dependencies in force."""
        return ops.identity(self._variable, name="read")

    def initialized_value(self) -> Tensor:
        """The value; or the initial value while there is none, and in a run that initializes."""
        with self.graph.as_default(), init_scope():
            initial = self._initializer_op.inputs[1]
            is_set = IS_INITIALIZED(self, _unless_running=self._initializer_op)
            value = ops.cond(is_set, self.read_value, lambda: initial)
        if self._initializer_op.attrs.get("validate_shape"):
            value.set_shape(self.shape)
        return value

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return ops.gather(self, indices, name=name)

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return ops.gather_nd(self, indices, name=name)

    def eval(self, session: Any = None) -> Any:
        return self._variable.eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Sets the value now, without adding to the graph."""
        feed = {self.initializer.inputs[1]: value}
        session_for(self._variable, session).run(self.initializer, feed)

    def assign(
        self, value: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """An op that sets the variable when it is run, and gives the new value."""
        if self._aggregation is not VariableAggregation.NONE and self.graph.state.replica:
            value = self.graph.state.replica.aggregated(self, value)
        written = ops.assign(self, value, use_locking=use_locking, name=name)
        return self._after(written, read_value)

    def assign_add(
        self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        written = ops.assign_add(self._variable, delta, use_locking, name)
        return self._after(written, read_value)

    def assign_sub(
        self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        written = ops.assign_sub(self._variable, delta, use_locking, name)
        return self._after(written, read_value)

    def _after(self, written: Tensor, read_value: bool) -> Any:
        """A resource variable's update stands for the variable, and so has a `value()`."""
        if is_resource_variable(self):
            vars(written).update(dict.fromkeys(("value", "read_value"), lambda: written))
        return written if read_value else written.op

    def is_initialized(self, name: str | None = None) -> Tensor:
        return ops.is_variable_initialized(self, name)

    def count_up_to(self, limit: int) -> Tensor:
        return ops.count_up_to(self._variable, limit)

    scatter_update = _scatter_method("scatter_update")
    scatter_add = _scatter_method("scatter_add")
    scatter_sub = _scatter_method("scatter_sub")
    scatter_mul = _scatter_method("scatter_mul")
    scatter_div = _scatter_method("scatter_div")
    scatter_min = _scatter_method("scatter_min")
    scatter_max = _scatter_method("scatter_max")
    batch_scatter_update = _scatter_method("batch_scatter_update")
    scatter_nd_update = _scatter_nd_method("scatter_nd_update")
    scatter_nd_add = _scatter_nd_method("scatter_nd_add")
    scatter_nd_sub = _scatter_nd_method("scatter_nd_sub")

    def __getitem__(self, key: Any) -> Tensor:
        """A slice, with an `assign` method that writes to that part of the variable."""
        part = self._snapshot[key]
        if part.op.type == "StridedSlice":
            masks = {name: part.op.attrs[name] for name in MASK_ATTRS}
            part.assign = functools.partial(
                self._strided_slice_assign, *part.op.inputs[1:], **masks
            )
        return part

    def _strided_slice_assign(
        self, begin: Any, end: Any, strides: Any, val: Any, name: str | None = None, **masks: int
    ) -> Tensor:
        return STRIDED_SLICE_ASSIGN(self._variable, begin, end, strides, val, name=name, **masks)

    def __iter__(self) -> NoReturn:
        raise TypeError(
            f"'Variable' object is not iterable. Where a list of variables is wanted, put "
            f"{self.op.name} in one; for its rows, use tf.unstack."
        )

    def __str__(self) -> str:
        return str(self._snapshot) if releases.VARIABLE_PRINTS_AS_TENSOR.meant else repr(self)

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


class _ResourceKind(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Variable:
        kwargs["use_resource"] = True
        return Variable(*args, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Variable) and not instance.dtype.is_ref


class ResourceVariable(metaclass=_ResourceKind):
    """Stands for the variables made with `use_resource=True`, which differ only in their dtype."""

    from_proto = staticmethod(Variable.from_proto)


def is_resource_variable(var: Any) -> bool:
    return isinstance(var, ResourceVariable)


def _convert(variable: Variable, dtype: Any, name: str | None, as_ref: bool) -> Tensor:
    return variable._variable if as_ref else variable._snapshot


register_tensor_conversion_function(Variable, _convert)
