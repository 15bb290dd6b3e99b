"""Optimizer: turns gradients into updates. A subclass gives its slots and its step."""

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from evergraph import ops
from evergraph.base import dtypes, nest, releases
from evergraph.gradients import gradients
from evergraph.graph import (
    GraphKeys,
    IndexedSlices,
    Operation,
    Tensor,
    colocate_with,
    control_dependencies,
    convert_to_tensor_or_indexed_slices,
    get_collection,
    get_collection_ref,
    get_default_graph,
    init_scope,
    name_scope,
)
from evergraph.train import slot_creator
from evergraph.variables import Variable, trainable_variables


def _var_key(var: Any) -> Any:
    return var.op.graph, var.op.name


def sum_repeated_rows(slices: IndexedSlices) -> IndexedSlices:
    source = slices.indices
    if isinstance(source, Tensor) and source.op.type == "Unique" and source.value_index == 0:
        return slices
    rows, places = ops.unique(slices.indices)
    summed = ops.unsorted_segment_sum(slices.values, places, ops.size(rows))
    return IndexedSlices(summed, rows, slices.dense_shape)


def _no_gradients(variables: Iterable[Any], loss: Any = None) -> ValueError:
    between = f" and loss {loss}" if loss is not None else ""
    return ValueError(
        "No gradients provided for any variable, check your graph for ops that do not support "
        f"gradients, between variables {[each.name for each in variables]}{between}. The loss must "
        "be computed from the variables, and not through argmax, round, a comparison, a cast to "
        "integers or a placeholder."
    )


class Optimizer:
    """`apply_gradients` calls `_create_slots`, `_prepare`, an `_apply_` a variable, `_finish`."""

    # With a slot, this class is the `__base__` of one that also has a mixin.
    __slots__ = ("__dict__", "__weakref__", "_layout")

    GATE_NONE = 0
    GATE_OP = 1
    GATE_GRAPH = 2

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("Must specify the optimizer name")
        self._use_locking = use_locking
        self._name = name
        self._slots: dict[str, dict[Any, Variable]] = {}
        self._non_slot_dict: dict[Any, Variable] = {}

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        """An op that takes one step down `loss`, and adds 1 to `global_step` if that is given.

        It changes `var_list`, or all the trainable variables. Most optimizers make variables of
        their own here, so build the initializer afterwards.
        """
        pairs = self.compute_gradients(
            loss,
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        if all(grad is None for grad, _ in pairs):
            raise _no_gradients([var for _, var in pairs], loss)
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Any]]:
        """A pair `(gradient, variable)` for each variable, with None if `loss` does not use it."""
        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(
                "gate_gradients must be one of: Optimizer.GATE_NONE, Optimizer.GATE_OP, "
                f"Optimizer.GATE_GRAPH. Not {gate_gradients}"
            )
        loss = self._call_if_callable(loss)
        if not isinstance(getattr(loss, "dtype", None), dtypes.DType):
            raise TypeError(f"The loss must be one tensor, built from the variables, not {loss!r}.")
        self._assert_valid_dtypes([loss] if grad_loss is None else [loss, grad_loss])
        if var_list is None:
            extra = get_collection(GraphKeys.TRAINABLE_RESOURCE_VARIABLES)
            var_list = trainable_variables() + extra
        var_list = nest.flatten(list(var_list) if isinstance(var_list, set) else var_list)
        if not var_list:
            raise ValueError(
                "No variables to optimize. If var_list came from a scope's name, check that name "
                f"against the trainable variables: {[v.op.name for v in trainable_variables()[:9]]}"
            )
        for var in var_list:
            if not isinstance(var, Variable | Tensor):
                raise NotImplementedError(f"Trying to optimize unsupported type: {var!r}")
        replica = loss.graph.state.replica
        grads = gradients(
            replica.scaled_loss(loss) if replica else loss,
            [var._ref() if isinstance(var, Variable) else var for var in var_list],
            grad_loss,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            gate_gradients=gate_gradients == self.GATE_OP,
            aggregation_method=aggregation_method,
        )
        if gate_gradients == self.GATE_GRAPH and any(grad is not None for grad in grads):
            grads = ops.tuple(grads)
        pairs = list(zip(grads, var_list))
        self._assert_valid_dtypes([var for grad, var in pairs if grad is not None])
        return pairs

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Operation:
        """An op that takes one step by these pairs, and adds 1 to any `global_step`."""
        given = list(grads_and_vars)
        if not given:
            raise ValueError(
                "No variables provided. In Python 3 a zip() can be gone through only once: if "
                "this one was used before, make it a list."
            )
        if replica := get_default_graph().state.replica:
            apply = functools.partial(Optimizer.apply_gradients, self)
            return replica.apply_once(apply, given, global_step, name)
        pairs = [(self._as_gradient(grad, var), var) for grad, var in given if grad is not None]
        if not pairs:
            raise _no_gradients(var for _, var in given)
        variables = [var for _, var in pairs]
        self._assert_valid_dtypes(variables)
        with variables[0].graph.as_default():
            with init_scope():
                self._create_slots(variables)
            with name_scope(name, self._name) as scope:
                self._prepare()
                updates = [self._update(grad, var) for grad, var in pairs]
                if global_step is None:
                    done = self._finish(updates, scope)
                else:
                    with control_dependencies([self._finish(updates, "update")]):
                        done = ops.assign_add(global_step, 1, name=scope)
            train_op = done.op if isinstance(done, Tensor) else done
            get_collection_ref(GraphKeys.TRAIN_OP).append(train_op)
        return train_op

    @staticmethod
    def _as_gradient(grad: Any, var: Any) -> Any:
        if not isinstance(var, Variable):
            raise NotImplementedError(
                f"Trying to update a Tensor {var!r}. apply_gradients takes (gradient, variable) "
                "pairs, in that order, and only a variable can be updated."
            )
        try:
            return convert_to_tensor_or_indexed_slices(grad)
        except TypeError:
            raise TypeError(
                f"Gradient must be convertible to a Tensor or IndexedSlices, or None: {grad!r}"
            ) from None

    def _update(self, grad: Any, var: Variable) -> Any:
        with name_scope(f"update_{var.op.name}"), colocate_with(var):
            if isinstance(grad, IndexedSlices):
                if var.constraint is not None:
                    raise RuntimeError("Cannot use a constraint function on a sparse variable.")
                return self._apply_sparse_duplicate_indices(grad, var)
            update = self._apply_dense(grad, var)
            if var.constraint is None:
                return update
            with control_dependencies([update]):
                return var.assign(var.constraint(var))

    def get_slot(self, var: Any, name: str) -> Any:
        return self._slots.get(name, {}).get(_var_key(var))

    def _checkpoint_children(self) -> dict[str, Any]:
        return {name: each for (name, _), each in self._non_slot_dict.items()}

    def get_slot_names(self) -> list[str]:
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """This optimizer's own variables in the default graph, by name."""
        graph = get_default_graph()
        slots = [each for named in self._slots.values() for each in named.values()]
        own = [each for each in (*self._non_slot_variables(), *slots) if each.graph is graph]
        return sorted(own, key=lambda each: each.name)

    def _valid_dtypes(self) -> set[dtypes.DType]:
        return {dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64}

    def _assert_valid_dtypes(self, tensors: Iterable[Any]) -> None:
        valid = self._valid_dtypes()
        for tensor in tensors:
            if tensor.dtype.base_dtype not in valid:
                raise ValueError(
                    f"Invalid type {tensor.dtype.base_dtype!r} for {tensor.name}, expected: "
                    f"{sorted(each.name for each in valid)}."
                )

    def _create_slots(self, var_list: list[Variable]) -> None:
        """Makes the variables that the updates need."""

    def _prepare(self) -> None:
        """Builds the tensors that all the updates share."""

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return self._resource_apply_dense(grad, var)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        in_turn = releases.REPEATED_ROWS_APPLIED_IN_TURN.meant
        return self._apply_sparse(grad if in_turn else sum_repeated_rows(grad), var)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """No row is repeated in `grad`, except in a program for 0.12."""
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    def _resource_apply_dense(self, grad: Tensor, handle: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_dense.")

    def _resource_apply_sparse(self, grad: Tensor, handle: Variable, indices: Tensor) -> Any:
        raise NotImplementedError(
            f"{type(self).__name__} must define _apply_sparse: {handle.op.name} is gathered from, "
            "so its gradient is an IndexedSlices."
        )

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        return ops.group(*update_ops, name=name_scope)

    @staticmethod
    def _call_if_callable(param: Any) -> Any:
        return param() if callable(param) else param

    def _slot_dict(self, slot_name: str) -> dict[Any, Variable]:
        return self._slots.setdefault(slot_name, {})

    def _slot(self, var: Any, slot_name: str, create: Callable[[], Variable]) -> Variable:
        named = self._slot_dict(slot_name)
        if _var_key(var) not in named:
            named[_var_key(var)] = create()
        return named[_var_key(var)]

    def _get_or_make_slot(self, var: Any, val: Any, slot_name: str, op_name: str) -> Variable:
        return self._slot(var, slot_name, lambda: slot_creator.create_slot(var, val, op_name))

    def _get_or_make_slot_with_initializer(
        self, var: Any, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        create = slot_creator.create_slot_with_initializer
        return self._slot(var, slot_name, lambda: create(var, initializer, shape, dtype, op_name))

    def _filled_slot(self, var: Any, value: Any, slot_name: str, op_name: str) -> Variable:
        create = slot_creator.create_filled_slot
        return self._slot(var, slot_name, lambda: create(var, value, op_name))

    def _zeros_slot(self, var: Any, slot_name: str, op_name: str) -> Variable:
        return self._filled_slot(var, 0, slot_name, op_name)

    def _create_non_slot_variable(
        self, initial_value: Any, name: str, colocate_with: Any
    ) -> Variable:
        graph = colocate_with.graph
        if (name, graph) not in self._non_slot_dict:
            with graph.colocate_vars_with(colocate_with):
                self._non_slot_dict[name, graph] = Variable(
                    initial_value, False, name=name, use_resource=not colocate_with.dtype.is_ref
                )
        return self._non_slot_dict[name, graph]

    def _get_non_slot_variable(self, name: str, graph: Any = None) -> Any:
        return self._non_slot_dict.get((name, graph or get_default_graph()))

    def _non_slot_variables(self) -> Iterable[Variable]:
        return self._non_slot_dict.values()


# GPflow accepts only optimizers whose `__base__` is Optimizer itself, so they share mixins.
if TYPE_CHECKING:
    OptimizerMixin = Optimizer
else:
    OptimizerMixin = object
