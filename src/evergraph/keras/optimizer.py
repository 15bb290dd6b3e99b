"""The base of tf.keras.optimizers. Programs subclass it, so its underscored names are Keras's."""

import functools
import numbers
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.gradients import gradients
from evergraph.graph import (
    IndexedSlices,
    Tensor,
    colocate_with,
    control_dependencies,
    convert_to_tensor_or_indexed_slices,
    get_default_graph,
    init_scope,
    is_tensor,
    name_scope,
)
from evergraph.keras import initializers, lookup, schedules, state
from evergraph.train.optimizer import sum_repeated_rows
from evergraph.variables import Variable


def _clipping_in(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: settings[key] for key in ("clipnorm", "clipvalue") if key in settings}


class Optimizer:
    """Settings given to `_set_hyper` become variables, which read and write as attributes."""

    def __init__(self, name: str | None = None, **kwargs: Any) -> None:
        if unknown := kwargs.keys() - {"clipnorm", "clipvalue", "lr", "decay"}:
            raise TypeError(f"Unexpected keyword argument passed to optimizer: {min(unknown)}")
        for key, value in kwargs.items():
            if isinstance(value, numbers.Real) and value < 0:
                raise ValueError(f"Expected {key} >= 0, received: {value}")
        self._hyper: dict[str, Any] = {}
        self._name, self._use_locking = name or type(self).__name__, True
        self._slots: dict[tuple[Variable, str], Variable] = {}
        self._weights: list[Variable] = []
        self._iterations: Any = None
        self._lists_own_weights = name is None  # One in Keras 2.2's style, which has no name.
        self._initial_decay = kwargs.get("decay", 0.0)
        vars(self).update(_clipping_in(kwargs))

    def __getattr__(self, name: str) -> Any:
        if (key := self._hyper_key(name)) is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._get_hyper(key)

    def __setattr__(self, name: str, value: Any) -> None:
        if key := self._hyper_key(name):
            self._set_hyper(key, value)
        else:
            super().__setattr__(name, value)

    def _hyper_key(self, name: str) -> str | None:
        key = "learning_rate" if name == "lr" else name
        return key if key in vars(self).get("_hyper", ()) else None

    def _set_hyper(self, name: str, value: Any) -> None:
        if isinstance(self._hyper.get(name), Variable) and isinstance(value, numbers.Real):
            state.batch_set_value([(self._hyper[name], value)])
        else:
            self._hyper[name] = value

    def _get_hyper(self, name: str, dtype: Any = None) -> Any:
        self._create_hypers()
        value = self._hyper[name]
        if isinstance(value, schedules.LearningRateSchedule):
            return value
        value = value() if callable(value) else value
        return value if dtype is None else ops.cast(value, dtype)

    def _create_hypers(self) -> None:
        for name, value in sorted(self._hyper.items()):
            if not is_tensor(value) and not callable(value):
                self._hyper[name] = self._variable(name, lambda value=value: value, dtypes.float32)

    def _serialize_hyperparameter(self, name: str) -> Any:
        value = self._hyper[name]
        if isinstance(value, schedules.LearningRateSchedule):
            return lookup.serialize(value)
        value = value() if callable(value) else value
        return state.batch_get_value([value])[0] if is_tensor(value) else value

    def _steps_taken(self, dtype: Any) -> Tensor:
        return ops.cast(self.iterations, dtype)

    def _decayed_lr(self, var_dtype: Any) -> Tensor:
        rate, step = self._get_hyper("learning_rate", var_dtype), self._steps_taken(var_dtype)
        if isinstance(rate, schedules.LearningRateSchedule):
            rate = ops.cast(rate(step), var_dtype)
        return (
            rate / (1 + self._get_hyper("decay", var_dtype) * step) if self._initial_decay else rate
        )

    @staticmethod
    def _variable(name: str, initial_value: Any, dtype: Any) -> Variable:
        with init_scope():
            made = Variable(initial_value, False, name=name, dtype=dtype, use_resource=True)
        state.graph_state(made.graph).unchecked_variables.append(made)
        return made

    def add_weight(
        self, name: str, shape: Any, dtype: Any = None, initializer: Any = "zeros"
    ) -> Variable:
        dtype = dtype or dtypes.float32
        return self._variable(
            name, lambda: initializers.get(initializer)(shape, dtype=dtype), dtype
        )

    @property
    def iterations(self) -> Variable:
        if self._iterations is None:
            self.iterations = self.add_weight("iter", [], dtypes.int64)
        return self._iterations

    @iterations.setter
    def iterations(self, variable: Variable) -> None:
        if self._iterations is not None:
            raise RuntimeError("`iterations` cannot be replaced once the optimizer has used it.")
        self._iterations = variable
        if not self._lists_own_weights:
            self._weights.insert(0, variable)

    def add_slot(self, var: Variable, slot_name: str, initializer: Any = "zeros") -> Variable:
        if (var, slot_name) not in self._slots:
            name, dtype = f"{var.op.name}/{slot_name}", var.dtype.base_dtype
            with colocate_with(var):
                if isinstance(initializer, str) or callable(initializer):
                    slot = self.add_weight(name, var.shape.as_list(), dtype, initializer)
                else:
                    slot = self._variable(name, initializer, dtype)
            self._slots[var, slot_name] = slot
            self._weights.append(slot)
        return self._slots[var, slot_name]

    def get_slot(self, var: Variable, slot_name: str) -> Variable:
        return self._slots[var, slot_name]

    def get_slot_names(self) -> list[str]:
        return list(dict.fromkeys(name for _, name in self._slots))

    @property
    def weights(self) -> list[Variable]:
        return self._weights

    @weights.setter
    def weights(self, variables: list[Variable]) -> None:
        self._weights = variables

    def variables(self) -> list[Variable]:
        return self._weights

    def get_weights(self) -> list[Any]:
        return state.batch_get_value(self.weights)

    def set_weights(self, weights: Any) -> None:
        given, wanted = [np.shape(x) for x in weights], [x.shape.sizes for x in self.weights]
        if given != wanted:
            raise ValueError(
                f"You called `set_weights(weights)` on optimizer {self._name} with weights of "
                f"shapes {given}, but it was expecting {wanted}."
            )
        state.batch_set_value(zip(self.weights, weights))

    def get_gradients(self, loss: Any, params: Any) -> list[Any]:
        params = nest.flatten(params)
        with name_scope(f"{self._name}/gradients"):
            grads = gradients(loss, params)
            for grad, param in zip(grads, params):
                if grad is None:
                    raise ValueError(
                        f"Variable {param} has `None` for gradient. The loss does not use it, "
                        "or does so through an op without a gradient, such as argmax or round."
                    )
            return self._clipped(grads)

    def _clipped(self, grads: list[Any]) -> list[Any]:
        if (norm := vars(self).get("clipnorm")) is not None:
            grads = [None if x is None else ops.clip_by_norm(x, norm) for x in grads]
        if (bound := vars(self).get("clipvalue")) is not None:
            grads = [None if x is None else ops.clip_by_value(x, -bound, bound) for x in grads]
        return grads

    def get_updates(self, loss: Any, params: Any) -> list[Any]:
        return [self.apply_gradients(zip(self.get_gradients(loss, params), params))]

    def minimize(self, loss: Any, var_list: Any, grad_loss: Any = None, name: Any = None) -> Any:
        return self.apply_gradients(self._compute_gradients(loss, var_list, grad_loss), name)

    def _compute_gradients(self, loss: Any, var_list: Any, grad_loss: Any = None) -> list[Any]:
        """Keras's name, because subclasses override it."""
        loss = loss() if callable(loss) else loss
        variables = nest.flatten(var_list() if callable(var_list) else var_list)
        return list(zip(self._clipped(gradients(loss, variables, grad_loss)), variables))

    def apply_gradients(self, grads_and_vars: Any, name: Any = None) -> Any:
        given = list(grads_and_vars)
        if replica := get_default_graph().state.replica:
            return replica.apply_once(
                functools.partial(Optimizer.apply_gradients, self), given, name
            )
        pairs = [(convert_to_tensor_or_indexed_slices(g), v) for g, v in given if g is not None]
        if given and not pairs:
            raise ValueError(
                f"No gradients provided for any variable: {[v.name for _, v in given]}."
            )
        with name_scope(self._name):
            step = self.iterations
            self._create_hypers()
            self._create_slots([var for _, var in pairs])
            self._prepare([var for _, var in pairs])
            with control_dependencies([self._update(*pair) for pair in pairs]):
                return ops.assign_add(step, 1, name=name).op

    def _update(self, grad: Any, var: Variable) -> Any:
        with name_scope(f"update_{var.op.name}"), colocate_with(var):
            if isinstance(grad, IndexedSlices):
                if var.constraint is not None:
                    raise RuntimeError("Cannot use a constraint function on a sparse variable.")
                return ops.group(
                    self._resource_apply_sparse_duplicate_indices(grad.values, var, grad.indices)
                )
            update = ops.group(self._resource_apply_dense(grad, var))
            if var.constraint is None:
                return update
            with control_dependencies([update]):
                return var.assign(var.constraint(var.read_value()))

    def _create_slots(self, var_list: list[Variable]) -> None:
        """Makes the variables that the updates need."""

    def _prepare(self, var_list: list[Variable]) -> None:
        """Builds the tensors that all the updates share."""

    def _resource_apply_dense(self, grad: Tensor, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _resource_apply_dense.")

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Tensor, var: Variable, indices: Tensor
    ) -> Any:
        summed = sum_repeated_rows(IndexedSlices(grad, indices))
        return self._resource_apply_sparse(summed.values, var, summed.indices)

    def _resource_apply_sparse(self, grad: Tensor, var: Variable, indices: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _resource_apply_sparse.")

    def _resource_scatter_add(self, x: Variable, i: Tensor, v: Tensor) -> Tensor:
        return ops.scatter_add(x, i, v)

    def _resource_scatter_update(self, x: Variable, i: Tensor, v: Tensor) -> Tensor:
        return ops.scatter_update(x, i, v)

    def _checkpoint_children(self) -> dict[str, Any]:
        slots = set(self._slots.values())
        unslotted = [each for each in self._weights if each not in slots]
        return (
            {each.op.name.rpartition("/")[2]: each for each in unslotted}
            | {"iter": self._iterations}
            | self._hyper
        )

    def get_config(self) -> dict[str, Any]:
        return {"name": self._name} | _clipping_in(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        if isinstance(config.get("learning_rate"), dict):
            config["learning_rate"] = schedules.deserialize(config["learning_rate"], custom_objects)
        return cls(**config)


class TFOptimizer(Optimizer):
    """Lets a model train with an optimizer of tf.train."""

    def __init__(self, optimizer: Any) -> None:
        super().__init__()
        self.optimizer = optimizer

    def _checkpoint_children(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer, "global_step": self._iterations}

    def get_updates(self, loss: Any, params: Any) -> list[Any]:
        update = self.optimizer.minimize(loss, self.iterations, params)
        state.graph_state(update.graph).unchecked_variables += self.optimizer.variables()
        return [update]
