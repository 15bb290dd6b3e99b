"""`get_variable`: makes a named variable, or shares the one that exists."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from evergraph.base import callsite, dtypes, releases
from evergraph.base.text import as_text
from evergraph.graph import (
    GraphKeys,
    TensorShape,
    add_to_collection,
    colocate_with,
    convert_to_tensor,
    init_scope,
    name_scope,
)
from evergraph.variables import explanations, initializers, partitioned
from evergraph.variables.options import (
    AUTO_REUSE,
    VariableAggregation,
    VariableSynchronization,
    is_trainable,
)
from evergraph.variables.scopes import (
    VariableScope,
    get_variable_scope,
    pure_variable_scope,
    variable_scope,
)
from evergraph.variables.state import variable_store
from evergraph.variables.variable import Variable


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: Any = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: Any = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
) -> Any:
    """Makes the variable `name` in the current variable scope, or finds it if that reuses.

    Without an `initializer`, it takes the scope's, or else Glorot's uniform one. A tensor or array
    may serve as the initializer, and then `shape` is left out.
    """
    scope = get_variable_scope()
    if name is None and not scope.name:
        name = "Variable"
    if not isinstance(name, str | bytes):
        raise TypeError(f"The first argument of get_variable is the name, a string, not {name!r}.")
    inherited = {
        "dtype": dtype,
        "initializer": initializer,
        "regularizer": regularizer,
        "caching_device": caching_device,
        "partitioner": partitioner,
        "use_resource": use_resource,
        "constraint": constraint,
        "custom_getter": custom_getter,
    }
    request = {key: getattr(scope, key) if x is None else x for key, x in inherited.items()}
    request |= {
        "name": scope.full_name(as_text(name)),
        "shape": shape,
        "partitioner": request["partitioner"] or None,  # False declines the scope's.
        "dtype": dtypes.as_dtype(request["dtype"]).base_dtype,
        "reuse": scope.effective_reuse,
        "trainable": is_trainable(trainable, synchronization),
        "collections": collections,
        "validate_shape": validate_shape,
        "synchronization": synchronization,
        "aggregation": aggregation,
    }
    getter = request.pop("custom_getter")
    with name_scope(None):
        if dtype is not None and _is_value(initializer):
            given = convert_to_tensor(initializer).dtype.base_dtype
            if given != request["dtype"]:
                raise ValueError(
                    f"Initializer type '{given}' and explicit dtype '{request['dtype']}' don't "
                    f"match, for variable {request['name']}. Cast the initial value."
                )
        if getter is None:
            return true_getter(**request)
        if not callable(getter):
            raise ValueError(f"Passed a custom_getter which is not callable: {getter!r}")
        return getter(getter=true_getter, **_accepted(getter, request))


@functools.wraps(get_variable, ())
def get_local_variable(*args: Any, **kwargs: Any) -> Any:
    """A variable that checkpoints leave out. As in TensorFlow, it is never trainable."""
    given = inspect.signature(get_variable).bind(*args, **kwargs).arguments
    collections = [*(given.get("collections") or ()), GraphKeys.LOCAL_VARIABLES]
    given.update(trainable=False, collections=collections)
    return get_variable(**given)


def no_regularizer(_: Any) -> None:
    """Keeps a scope's regularizer off one variable."""


def _is_value(initializer: Any) -> bool:
    return initializer is not None and not callable(initializer)


def _accepted(function: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Each release passed more keywords than the last, so a callback gets only those it knows."""
    parameters = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return keywords
    return {key: value for key, value in keywords.items() if key in parameters}


def true_getter(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    trainable: Any = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    **options: Any,
) -> Any:
    """The getter that a custom getter wraps. `name` is the full name."""
    if _is_value(initializer) and shape is not None and partitioner is None:
        raise ValueError(
            f"If initializer is a constant, do not specify shape: variable {name} takes the shape "
            "of its initial value."
        )
    get_one: Callable[..., Any] = functools.partial(
        _get_one,
        regularizer=regularizer,
        reuse=reuse,
        trainable=trainable,
        collections=collections,
        caching_device=caching_device,
        validate_shape=validate_shape,
        **options,
    )
    store, shape = variable_store(), TensorShape(shape)
    dtype = dtypes.as_dtype(dtype).base_dtype
    if name in store.partitioned:
        whole = store.partitioned[name]
        _share(name, whole, shape, dtype, reuse)
        partitioned.check_same_partitions(whole, partitioner)
        return whole
    if partitioner is not None and shape.rank != 0:
        if name in store.shared:
            raise ValueError(
                f"A partitioner was provided, but an unpartitioned version of the variable was "
                f"found: {name}. {explanations.first_defined(store.shared[name])}"
            )
        if reuse and reuse is not AUTO_REUSE:
            raise explanations.does_not_exist(name)
        whole = partitioned.create(name, shape, dtype, initializer, partitioner, get_one)
        store.partitioned[name] = whole
        return whole
    return get_one(name, shape, dtype, initializer)


def _share(name: str, found: Any, shape: TensorShape, dtype: Any, reuse: Any) -> None:
    parts = [found] if isinstance(found, Variable) else list(found)
    if not reuse:
        raise explanations.already_exists(name, parts[0])
    if not shape.is_compatible_with(found.shape):
        raise explanations.mismatch(name, "shape", shape, found.shape, parts[0])
    if dtype is not found.dtype.base_dtype:
        raise explanations.mismatch(name, "dtype", dtype.name, found.dtype.name, parts[0])
    site = callsite.capture()
    for part in parts:
        if site not in part.reuse_sites:
            part.reuse_sites.append(site)


def _get_one(
    name: str,
    shape: TensorShape,
    dtype: dtypes.DType,
    initializer: Any,
    partition_info: Any = None,
    *,
    regularizer: Any,
    reuse: Any,
    **options: Any,
) -> Any:
    store = variable_store()
    if name in store.shared:
        _share(name, store.shared[name], shape, dtype, reuse)
        return store.shared[name]
    if reuse and reuse is not AUTO_REUSE:
        raise explanations.does_not_exist(name)
    source, wanted = _initial_value_source(name, shape, dtype, initializer, partition_info)
    variable = store.shared[name] = Variable(source, name=name, dtype=wanted, **options)
    if regularizer:
        with colocate_with(variable), name_scope(f"{name}/Regularizer/"), init_scope():
            loss = regularizer(variable)
        if loss is not None:
            add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _initial_value_source(
    name: str, shape: TensorShape, dtype: dtypes.DType, initializer: Any, partition_info: Any
) -> tuple[Any, Any]:
    """A value or a function of no arguments, and the dtype that the value must have."""
    if _is_value(initializer):
        return initializer, None
    if initializer is None:
        initializer = _default_initializer(name, dtype)
    elif isinstance(initializer, type):
        initializer = _instance_of(initializer, name)
    if not shape.is_fully_defined():
        if _takes_no_arguments(initializer):
            return initializer, None
        raise ValueError(
            f"Shape of a new variable ({name}) must be fully defined, but instead was {shape}. "
            "The initializer passed is not valid without one. Give every size; or, if the variable "
            "was meant to exist already, turn reuse on."
        )
    keywords = _accepted(initializer, {"dtype": dtype, "partition_info": partition_info})
    return lambda: initializer(shape.as_list(), **keywords), dtype


def _takes_no_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True


def _instance_of(initializer: type, name: str) -> Any:
    if releases.UNCALLED_INITIALIZER_REFUSED.enforced:
        raise explanations.uncalled_initializer(name, initializer)
    # Calling Zeros with no shape is an error in 0.12, where it is the initializer itself.
    if initializer is initializers.Zeros and releases.OLD_SPELLINGS.accepted:
        return initializer
    return initializer()


def _default_initializer(name: str, dtype: dtypes.DType) -> Any:
    if dtype.is_floating:
        is_old = releases.UNIT_SCALING_BY_DEFAULT.meant
        return initializers.UniformUnitScaling() if is_old else initializers.GlorotUniform()
    if dtype.is_complex:
        raise ValueError(f"An initializer for variable {name} of {dtype} is required")
    return initializers.Constant(b"" if dtype is dtypes.string else dtype.as_numpy_dtype(0))


def create_partitioned_variables(
    shape: Any,
    slicing: Any,
    initializer: Any,
    dtype: Any = dtypes.float32,
    trainable: bool = True,
    collections: Any = None,
    name: str | None = None,
    reuse: Any = None,
) -> list[Variable]:
    if len(shape) == 0 or len(shape) != len(slicing):
        raise ValueError(
            f"The 'shape' and 'slicing' of a partitioned Variable must have the same length, of 1 "
            f"or more: shape: {shape}, slicing: {slicing}"
        )
    with variable_scope(name, "PartitionedVariable", reuse=reuse) as scope, name_scope(None):
        whole = true_getter(
            scope.name,
            shape,
            dtype,
            initializer,
            scope.regularizer,
            scope.effective_reuse,
            trainable,
            collections,
            scope.caching_device,
            lambda **unused: slicing,
        )
    return list(whole)


def _get_variable_in(
    self: VariableScope, var_store: Any, name: str, *args: Any, **kwargs: Any
) -> Any:
    with pure_variable_scope(self, reuse=kwargs.pop("reuse", None)):
        return get_variable(name, *args, **kwargs)


VariableScope.get_variable = _get_variable_in
