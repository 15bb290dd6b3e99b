"""The optimizers of tf.train. Their arithmetic is in `ops/state/updates.py`.

The attributes that hold the settings have TensorFlow's names, because programs read them.
"""

from typing import Any, ClassVar

from evergraph import ops
from evergraph.base import dtypes, releases
from evergraph.graph import (
    IndexedSlices,
    Operation,
    Tensor,
    control_dependencies,
    convert_to_tensor,
    has_dtype,
)
from evergraph.graph.registry import OP_DEFS
from evergraph.train.optimizer import Optimizer, OptimizerMixin
from evergraph.variables import Variable


class RuleOptimizer(OptimizerMixin):
    """A mixin for an optimizer whose step is one `Apply<rule>` or `SparseApply<rule>` op."""

    _rule: str
    # The slots in the order that the op takes them.
    _slot_names: tuple[str, ...] = ()
    # For each of the op's other inputs, the attribute that holds its value.
    _settings: ClassVar[dict[str, str]]
    # `_prepare` keeps each setting's tensor in an attribute with this ending.
    _tensor_suffix = "_tensor"

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            for name in self._slot_names:
                self._zeros_slot(var, name, self._name)

    def _prepare(self) -> None:
        for field in self._settings.values():
            value = self._call_if_callable(getattr(self, field))
            name = "learning_rate" if field == "_lr" else field.lstrip("_")
            setattr(self, field + self._tensor_suffix, convert_to_tensor(value, name=name))

    def _flags(self) -> dict[str, Any]:
        return {}

    def _inputs(self, var: Variable) -> dict[str, Any]:
        """The op's inputs other than variables and the gradient, by name."""
        return {
            name: ops.cast(getattr(self, field + self._tensor_suffix), var.dtype.base_dtype)
            for name, field in self._settings.items()
        }

    def _step(self, op_type: str, var: Variable, **given: Any) -> Operation:
        definition = OP_DEFS[op_type]
        variables = [var, *(self.get_slot(var, name) for name in self._slot_names)]
        given = self._inputs(var) | given
        others = [given[each.name] for each in definition.inputs[len(variables) :]]
        return definition.build(*variables, *others, use_locking=self._use_locking, **self._flags())

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return self._step(f"Apply{self._rule}", var, grad=grad, delta=grad)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        if f"SparseApply{self._rule}" in OP_DEFS:
            rows = {"grad": grad.values, "indices": grad.indices}
            return self._step(f"SparseApply{self._rule}", var, **rows)
        # A rule with no sparse op moves every row, as if the absent ones had a zero gradient.
        dense = ops.unsorted_segment_sum(grad.values, grad.indices, ops.shape(var)[0])
        return RuleOptimizer._apply_dense(self, dense, var)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        is_densified = f"SparseApply{self._rule}" not in OP_DEFS
        if is_densified and type(self)._apply_sparse is RuleOptimizer._apply_sparse:
            return self._apply_sparse(grad, var)
        return super()._apply_sparse_duplicate_indices(grad, var)


def _check(name: str, value: Any, holds: Any, rule: str) -> None:
    if not has_dtype(value) and not holds(value):
        raise ValueError(f"{name} must be {rule}: {value}")


class GradientDescentOptimizer(RuleOptimizer, Optimizer):
    """Steps by the gradient times the learning rate."""

    _rule = "GradientDescent"
    _settings = {"alpha": "_learning_rate"}

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        steps = grad.values * self._inputs(var)["alpha"]
        return ops.scatter_sub(var, grad.indices, steps, self._use_locking)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        return self._apply_sparse(grad, var)


class MomentumOptimizer(RuleOptimizer, Optimizer):
    """Steps by a sum of the gradients so far, in which the earlier ones fade."""

    _rule = "Momentum"
    _slot_names = ("momentum",)
    _settings = {"lr": "_learning_rate", "momentum": "_momentum"}

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._momentum = learning_rate, momentum
        self._use_nesterov = use_nesterov

    def _flags(self) -> dict[str, bool]:
        return {"use_nesterov": self._use_nesterov}


class AdagradOptimizer(RuleOptimizer, Optimizer):
    """Steps by the gradient, over the root of the sum of its squares so far."""

    _rule = "Adagrad"
    _slot_names = ("accumulator",)
    _settings = {"lr": "_learning_rate"}

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: Any = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        _check("initial_accumulator_value", initial_accumulator_value, lambda x: x > 0, "positive")
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._initial_accumulator_value = initial_accumulator_value

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._filled_slot(var, self._initial_accumulator_value, "accumulator", self._name)


_PENALTIES = {"l1": "_l1_regularization_strength", "l2": "_l2_regularization_strength"}


class ProximalGradientDescentOptimizer(RuleOptimizer, Optimizer):
    _rule = "ProximalGradientDescent"
    _settings = {"alpha": "_learning_rate", **_PENALTIES}

    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength


class ProximalAdagradOptimizer(RuleOptimizer, Optimizer):
    _rule = "ProximalAdagrad"
    _slot_names = ("accumulator",)
    _create_slots = AdagradOptimizer._create_slots
    _settings = {"lr": "_learning_rate", **_PENALTIES}

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: Any = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        _check("initial_accumulator_value", initial_accumulator_value, lambda x: x > 0, "positive")
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._initial_accumulator_value = initial_accumulator_value
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength


class AdagradDAOptimizer(RuleOptimizer, Optimizer):
    _rule = "AdagradDA"
    _slot_names = ("gradient_accumulator", "gradient_squared_accumulator")
    _settings = {"lr": "_learning_rate", **_PENALTIES}

    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_gradient_squared_accumulator_value: Any = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "AdagradDA",
    ) -> None:
        start = initial_gradient_squared_accumulator_value
        _check("initial_gradient_squared_accumulator_value", start, lambda x: x > 0, "positive")
        super().__init__(use_locking, name)
        self._learning_rate, self._global_step = learning_rate, global_step
        self._initial_gradient_squared_accumulator_value = start
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength

    def _create_slots(self, var_list: list[Variable]) -> None:
        starts = 0, self._initial_gradient_squared_accumulator_value
        for var in var_list:
            for name, start in zip(self._slot_names, starts):
                self._filled_slot(var, start, name, self._name)

    def _prepare(self) -> None:
        super()._prepare()
        self._steps_taken = ops.cast(self._global_step, dtypes.int64) + 1

    def _inputs(self, var: Variable) -> dict[str, Any]:
        return super()._inputs(var) | {"global_step": self._steps_taken}


class AdadeltaOptimizer(RuleOptimizer, Optimizer):
    _rule = "Adadelta"
    _slot_names = ("accum", "accum_update")
    _settings = {"lr": "_lr", "rho": "_rho", "epsilon": "_epsilon"}
    _tensor_suffix = "_t"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._rho, self._epsilon = learning_rate, rho, epsilon


class RMSPropOptimizer(RuleOptimizer, Optimizer):
    """Steps by the gradient, over the root of its running mean square."""

    _settings = {
        "lr": "_learning_rate",
        "rho": "_decay",
        "momentum": "_momentum",
        "epsilon": "_epsilon",
    }

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate, self._decay = learning_rate, decay
        self._momentum, self._epsilon, self._centered = momentum, epsilon, centered
        self._rule = "CenteredRMSProp" if centered else "RMSProp"
        self._slot_names = ("mg", "rms", "momentum") if centered else ("rms", "momentum")

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._filled_slot(var, 1, "rms", self._name)
            super()._create_slots([var])


class AdamOptimizer(RuleOptimizer, Optimizer):
    """Steps by the gradient's running mean, over the root of its running mean square."""

    _rule = "Adam"
    _slot_names = ("m", "v")
    _settings = {"lr": "_lr", "beta1": "_beta1", "beta2": "_beta2", "epsilon": "_epsilon"}
    _tensor_suffix = "_t"
    # The settings whose running powers are kept, to correct the moments' bias.
    _powers: tuple[str, ...] = ("beta1", "beta2")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._beta1, self._beta2, self._epsilon = learning_rate, beta1, beta2, epsilon

    def _get_beta_accumulators(self) -> tuple[Variable, ...]:
        return tuple(self._get_non_slot_variable(f"{beta}_power") for beta in self._powers)

    def _create_slots(self, var_list: list[Variable]) -> None:
        first = min(var_list, key=lambda var: var.name)
        for beta in self._powers:
            start = self._call_if_callable(getattr(self, f"_{beta}"))
            start = float(start) if isinstance(start, int) else start
            power = self._create_non_slot_variable(start, f"{beta}_power", first)
            setattr(self, f"_{beta}_power", power)
        super()._create_slots(var_list)

    def _inputs(self, var: Variable) -> dict[str, Any]:
        powers = zip(self._powers, self._get_beta_accumulators())
        dtype = var.dtype.base_dtype
        return super()._inputs(var) | {f"{n}_power": ops.cast(x, dtype) for n, x in powers}

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        if not (releases.REPEATED_ROWS_APPLIED_IN_TURN.meant and self._rule == "Adam"):
            return super()._apply_sparse_duplicate_indices(grad, var)
        given = self._inputs(var)

        def averaged(slot: str, values: Tensor, decay: Tensor) -> Tensor:
            total = ops.unsorted_segment_sum(values, grad.indices, ops.shape(var)[0])
            moment = self.get_slot(var, slot)
            return moment.assign(moment * decay + total * (1 - decay), self._use_locking)

        m = averaged("m", grad.values, given["beta1"])
        v = averaged("v", ops.square(grad.values), given["beta2"])
        rate = given["lr"] * ops.sqrt(1 - given["beta2_power"]) / (1 - given["beta1_power"])
        return var.assign_sub(rate * m / (ops.sqrt(v) + given["epsilon"]), self._use_locking)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        advanced = []
        for beta, power in zip(self._powers, self._get_beta_accumulators()):
            with control_dependencies(update_ops), power.graph.colocate_with(power):
                factor = ops.cast(getattr(self, f"_{beta}_t"), power.dtype.base_dtype)
                advanced.append(power.assign(power * factor, self._use_locking))
        return ops.group(*update_ops, *advanced, name=name_scope)


class FtrlOptimizer(RuleOptimizer, Optimizer):
    _slot_names = ("accum", "linear")
    _settings = {
        "lr": "_learning_rate",
        "lr_power": "_learning_rate_power",
        "l2_shrinkage": "_l2_shrinkage_regularization_strength",
        **_PENALTIES,
    }

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: Any = -0.5,
        initial_accumulator_value: Any = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: Any = 0.0,
    ) -> None:
        super().__init__(use_locking, name)
        _check("learning_rate_power", learning_rate_power, lambda x: x <= 0, "negative or zero")
        self._learning_rate, self._learning_rate_power = learning_rate, learning_rate_power
        self._initial_accumulator_value = initial_accumulator_value
        self._l1_regularization_strength = l1_regularization_strength
        self._l2_regularization_strength = l2_regularization_strength
        self._l2_shrinkage_regularization_strength = shrinkage = (
            l2_shrinkage_regularization_strength
        )
        for field, value in vars(self).items():
            if field.endswith(("_strength", "_value")):
                _check(field.lstrip("_"), value, lambda x: x >= 0, "positive or zero")
        self._accum_name, self._linear_name = accum_name, linear_name
        self._rule = "FtrlV2" if has_dtype(shrinkage) or shrinkage > 0 else "Ftrl"

    def _create_slots(self, var_list: list[Variable]) -> None:
        start = self._initial_accumulator_value
        for var in var_list:
            self._filled_slot(var, start, "accum", self._accum_name or self._name)
            self._zeros_slot(var, "linear", self._linear_name or self._name)
