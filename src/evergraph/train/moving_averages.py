"""Exponential moving averages of variables and tensors."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes, releases
from evergraph.graph import (
    GraphKeys,
    Operation,
    Tensor,
    add_to_collection,
    colocate_with,
    convert_to_tensor,
    get_default_graph,
    init_scope,
    name_scope,
)
from evergraph.train import slot_creator
from evergraph.variables import (
    Variable,
    constant_initializer,
    get_variable,
    get_variable_scope,
    global_variables,
    moving_average_variables,
    trainable_variables,
    variable_scope,
)
from evergraph.variables.state import variable_store


def assign_moving_average(
    variable: Any, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Tensor:
    """Moves `variable` toward `value`. `zero_debias` makes up for its having started at zero."""
    with name_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope:
        with colocate_with(variable):
            weight = convert_to_tensor(1.0 - decay, name="decay")
            weight = ops.cast(weight, variable.dtype.base_dtype)
            if zero_debias:
                step = variable - _debiased_average(variable, value, weight)
            else:
                step = (variable - value) * weight
        return ops.assign_sub(variable, step, name=scope)


def _debiased_average(variable: Any, value: Any, weight: Tensor) -> Tensor:
    dtype = variable.dtype.base_dtype
    with variable_scope(variable.op.name):
        biased = _zeros("biased", variable.shape, dtype)
        count = _zeros("local_step", [], dtype)
        updated = biased.assign_sub((biased - value) * weight)
        return updated / (1 - ops.pow(1 - weight, count.assign_add(1)))


def _zeros(prefix: str, shape: Any, dtype: Any, collections: Any = None) -> Variable:
    """A helper variable: shared under reuse, and otherwise new."""
    scope, name, number = get_variable_scope(), prefix, 0
    if slot_creator.is_blocked_by_reuse(name):
        return Variable(lambda: ops.zeros(shape, dtype), False, collections, name=name)
    while not scope.effective_reuse and scope.full_name(name) in variable_store().shared:
        number += 1
        name = f"{prefix}_{number}"
    zero = constant_initializer(0)
    return get_variable(name, shape, dtype, zero, trainable=False, collections=collections)


def weighted_moving_average(
    value: Any,
    decay: Any,
    weight: Any,
    truediv: bool = True,
    collections: Any = None,
    name: str | None = None,
) -> Tensor:
    """The moving average of `value * weight`, over that of `weight`."""
    with variable_scope(name, "WeightedMovingAvg", [value, weight, decay]):
        averages = []
        for label, term in (("value_x_weight", value * weight), ("weight", weight)):
            total = _zeros(label, term.shape, term.dtype.base_dtype, collections)
            averages.append(assign_moving_average(total, term, decay, zero_debias=False))
        return (ops.truediv if truediv else ops.div)(averages[0], averages[1])


class ExponentialMovingAverage:
    """Keeps an average of each variable that is given to `apply`, in which older values fade."""

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self._decay, self._num_updates = decay, num_updates
        self._zero_debias, self._name = zero_debias, name
        self._averages: dict[Any, Variable] = {}

    @property
    def name(self) -> str:
        return self._name

    def apply(self, var_list: Any = None) -> Operation:
        """The op that updates the averages. A variable's starts at its value, a tensor's at 0."""
        var_list = trainable_variables() if var_list is None else list(var_list)
        for var in var_list:
            if not var.dtype.base_dtype.is_floating:
                raise TypeError(f"The variables must be half, float, or double: {var.name}")
            if var not in self._averages:
                with init_scope():
                    self._averages[var] = self._create_average(var)
            elif not releases.AVERAGE_APPLIED_TWICE.accepted:
                raise ValueError(
                    f"Moving average already computed for: {var.name}. Keep the op that the first "
                    "apply() returned, and run that."
                )
        debias = self._zero_debias or releases.TENSOR_AVERAGES_DEBIASED.meant
        with name_scope(self._name) as scope:
            decay = convert_to_tensor(self._decay, name="decay")
            if self._num_updates is not None:
                count = ops.cast(self._num_updates, dtypes.float32, name="num_updates")
                decay = ops.minimum(decay, ops.cast((1.0 + count) / (10.0 + count), decay.dtype))
            updates = [
                assign_moving_average(
                    self._averages[var],
                    var,
                    decay,
                    zero_debias=debias and not isinstance(var, Variable),
                )
                for var in var_list
            ]
            return ops.group(*updates, name=scope)

    def _create_average(self, var: Any) -> Variable:
        if not isinstance(var, Variable):
            beside = var.op.definition.type == "VariableV2"
            return slot_creator.create_zeros_slot(var, self._name, colocate_with_primary=beside)
        with colocate_with(var):
            start = var.initialized_value()
        average = slot_creator.create_slot(var, start, self._name)
        add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, var)
        return average

    def average(self, var: Any) -> Variable | None:
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        if var in self._averages:
            return self._averages[var].op.name
        return get_default_graph().unique_name(f"{var.op.name}/{self._name}", mark_as_used=False)

    def variables_to_restore(self, moving_avg_variables: Any = None) -> dict[str, Any]:
        """A Saver's `var_list` that loads averages in place of the variables they follow."""
        if moving_avg_variables is None:
            moving_avg_variables = trainable_variables() + moving_average_variables()
        averaged = dict.fromkeys(moving_avg_variables)
        by_name = {self.average_name(var): var for var in averaged}
        for var in global_variables():
            if var not in averaged:
                by_name.setdefault(var.op.name, var)
        return by_name
