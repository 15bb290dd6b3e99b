"""The optimizers of tf.keras.optimizers."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.graph import Tensor
from evergraph.graph.registry import OP_DEFS
from evergraph.keras import lookup, state
from evergraph.keras.layers.settings import bound, signature_of
from evergraph.keras.optimizer import Optimizer, TFOptimizer
from evergraph.train import optimizer as graph_optimizer
from evergraph.variables import Variable
from evergraph.variables.initializers import Constant


class _Builtin(Optimizer):
    """Takes `defaults` as its arguments. Those in `hypers` can be changed while training."""

    defaults: dict[str, Any]
    hypers: tuple[str, ...] = ()
    slot_names: tuple[str, ...] = ()
    # Whether a sparse gradient leaves the other rows and their slots alone.
    is_lazy = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        common = {key: kwargs.pop(key) for key in kwargs.keys() - self.defaults.keys()}
        given = bound(signature_of(self.defaults), type(self).__name__, args, kwargs)
        given["learning_rate"] = common.get("lr", given["learning_rate"])
        if given.get("epsilon", 0) is None:
            given["epsilon"] = state.epsilon()
        super().__init__(given.pop("name"), **common)
        for key in ("learning_rate", *self.hypers):
            self._set_hyper(key, given.pop(key))
        self._set_hyper("decay", self._initial_decay)
        self._fixed = list(given)
        vars(self).update(given)
        momentum = self._hyper.get("momentum", 0)
        if isinstance(momentum, int | float) and not 0 <= momentum <= 1:
            raise ValueError("`momentum` must be between [0, 1].")
        self._momentum = not isinstance(momentum, int | float) or momentum > 0

    def get_config(self) -> dict[str, Any]:
        hypers = {key: self._serialize_hyperparameter(key) for key in self._hyper}
        return super().get_config() | hypers | {key: getattr(self, key) for key in self._fixed}

    def set_weights(self, weights: Any) -> None:
        """The `keras` package left out some optimizers' step, and kept slots that are not used."""
        given, count = list(weights), len(self.weights)
        if count and given and np.ndim(given[0]):
            given.insert(0, np.array(0))
        is_padded = count == 1 or (count and not any(map(np.any, given[count:])))
        super().set_weights(given[:count] if is_padded else given)

    def _slots_needed(self) -> tuple[str, ...]:
        return self.slot_names

    def _create_slots(self, var_list: list[Variable]) -> None:
        for name in self._slots_needed():
            start = self.initial_accumulator_value if name == "accumulator" else 0
            for var in var_list:
                self.add_slot(var, name, Constant(start))

    def _prepare(self, var_list: list[Variable]) -> None:
        self._shared = {
            dtype: self._settings(dtype) for dtype in {v.dtype.base_dtype for v in var_list}
        }

    def _settings(self, dtype: Any) -> dict[str, Any]:
        """What `_op` and `_rule` are given, besides the variables and the gradient."""
        fixed = {"epsilon": self.epsilon} if "epsilon" in self._fixed else {}
        hypers = {key: self._get_hyper(key, dtype) for key in self.hypers}
        return {"lr": self._decayed_lr(dtype)} | hypers | fixed

    def _op(self) -> tuple[str, tuple[str, ...]] | None:
        """The `Apply` op that does the whole step, if there is one, and its slots in order."""
        return None

    def _rule(self, grad: Tensor, *values: Tensor, **settings: Any) -> list[Tensor]:
        """The new values of a variable and its slots."""
        raise NotImplementedError

    def _step(self, grad: Tensor, var: Variable, indices: Tensor | None) -> Any:
        settings = self._shared[var.dtype.base_dtype]
        name, order = self._op() or ("", self._slots_needed())
        variables: list[Any] = [var, *(self.get_slot(var, each) for each in order)]
        if definition := OP_DEFS.get(f"{'' if indices is None else 'Sparse'}Apply{name}"):
            given = settings | {"grad": grad, "delta": grad, "indices": indices}
            others = [given[each.name] for each in definition.inputs[len(variables) :]]
            return definition.build(*variables, *others)
        if indices is None:
            return list(map(ops.assign, variables, self._rule(grad, *variables, **settings)))
        new = self._rule(grad, *(ops.gather(each, indices) for each in variables), **settings)
        return [ops.scatter_update(each, indices, rows) for each, rows in zip(variables, new)]

    def _resource_apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return self._step(grad, var, None)

    def _resource_apply_sparse(self, grad: Tensor, var: Variable, indices: Tensor) -> Any:
        if self.is_lazy:
            return self._step(grad, var, indices)
        return self._step(ops.unsorted_segment_sum(grad, indices, ops.shape(var)[0]), var, None)


class SGD(_Builtin):
    defaults = {"learning_rate": 0.01, "momentum": 0.0, "nesterov": False, "name": "SGD"}
    hypers = ("momentum",)
    is_lazy = True

    def _slots_needed(self) -> tuple[str, ...]:
        return ("momentum",) * self._momentum

    def _rule(self, grad: Tensor, *values: Tensor, **settings: Any) -> list[Tensor]:
        step, momentum = settings["lr"] * grad, settings["momentum"]
        if not self._momentum:
            return [values[0] - step]
        velocity = values[1] * momentum - step
        return [values[0] + (velocity * momentum - step if self.nesterov else velocity), velocity]


class RMSprop(_Builtin):
    defaults = {
        "learning_rate": 0.001, "rho": 0.9, "momentum": 0.0, "epsilon": 1e-7, "centered": False,
        "name": "RMSprop",
    }  # fmt: skip
    hypers = ("rho", "momentum")
    is_lazy = property(lambda self: self._momentum)  # type: ignore[assignment]

    def _slots_needed(self) -> tuple[str, ...]:
        return ("rms", *["momentum"] * self._momentum, *["mg"] * self.centered)

    def _op(self) -> Any:
        if self._momentum and self.centered:
            return "CenteredRMSProp", ("mg", "rms", "momentum")
        return ("RMSProp", ("rms", "momentum")) if self._momentum else None

    def _rule(self, grad: Tensor, *values: Tensor, **settings: Any) -> list[Tensor]:
        rho = settings["rho"]
        means = [rho * old + (1 - rho) * x for old, x in zip(values[1:], (grad * grad, grad))]
        spread = means[0] - ops.square(means[1]) if self.centered else means[0]
        return [values[0] - settings["lr"] * grad / (ops.sqrt(spread) + self.epsilon), *means]


class Adagrad(_Builtin):
    defaults = {
        "learning_rate": 0.001, "initial_accumulator_value": 0.1, "epsilon": 1e-7,
        "name": "Adagrad",
    }  # fmt: skip
    slot_names = ("accumulator",)
    is_lazy = True

    def _op(self) -> Any:
        return "AdagradV2", self.slot_names

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        # Older configs lack this setting, and their accumulators began at 0.
        return super().from_config({"initial_accumulator_value": 0.0} | config, custom_objects)


class Adadelta(_Builtin):
    defaults = {"learning_rate": 0.001, "rho": 0.95, "epsilon": 1e-7, "name": "Adadelta"}
    hypers = ("rho",)
    slot_names = ("accum_grad", "accum_var")
    is_lazy = True

    def _op(self) -> Any:
        return "Adadelta", self.slot_names


class _Moments(_Builtin):
    defaults: dict[str, Any] = {
        "learning_rate": 0.001,
        "beta_1": 0.9,
        "beta_2": 0.999,
        "epsilon": 1e-7,
    }
    hypers = ("beta_1", "beta_2")
    slot_names = ("m", "v")

    def _settings(self, dtype: Any) -> dict[str, Any]:
        settings, step = super()._settings(dtype), self._steps_taken(dtype) + 1
        for n in "12":
            beta = settings[f"beta{n}"] = settings.pop(f"beta_{n}")
            settings[f"beta{n}_power"] = ops.pow(beta, step)
        return settings

    @staticmethod
    def _moments(grad: Tensor, m: Tensor, v: Tensor, settings: Any) -> tuple[Tensor, Tensor]:
        first, second = settings["beta1"], settings["beta2"]
        return first * m + (1 - first) * grad, second * v + (1 - second) * grad * grad


class Adam(_Moments):
    defaults = _Moments.defaults | {"amsgrad": False, "name": "Adam"}

    def _slots_needed(self) -> tuple[str, ...]:
        return ("m", "v", *["vhat"] * self.amsgrad)

    def _op(self) -> Any:
        return None if self.amsgrad else ("Adam", self.slot_names)

    def _rule(self, grad: Tensor, *values: Tensor, **settings: Any) -> list[Tensor]:
        m, v = self._moments(grad, values[1], values[2], settings)
        peak = ops.maximum(values[3], v)
        rate = (
            settings["lr"] * ops.sqrt(1 - settings["beta2_power"]) / (1 - settings["beta1_power"])
        )
        return [values[0] - rate * m / (ops.sqrt(peak) + self.epsilon), m, v, peak]


class Adamax(_Moments):
    defaults = _Moments.defaults | {"name": "Adamax"}
    is_lazy = True

    def _rule(self, grad: Tensor, *values: Tensor, **settings: Any) -> list[Tensor]:
        m = settings["beta1"] * values[1] + (1 - settings["beta1"]) * grad
        v = ops.maximum(settings["beta2"] * values[2], ops.abs(grad))
        rate = settings["lr"] / (1 - settings["beta1_power"])
        return [values[0] - rate * m / (v + self.epsilon), m, v]


class Nadam(_Moments):
    """`decay` shapes the momentum's warm-up, and leaves the rate alone."""

    defaults = _Moments.defaults | {"name": "Nadam"}
    _m_cache: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["decay"] = kwargs.pop("schedule_decay", 0.004)
        super().__init__(*args, **kwargs)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        renamed = {"schedule_decay" if key == "decay" else key: x for key, x in config.items()}
        return super().from_config(renamed, custom_objects)

    def _create_slots(self, var_list: list[Variable]) -> None:
        if self._m_cache is None:
            self._m_cache = self.add_weight(
                "momentum_cache", [], var_list[0].dtype.base_dtype, "ones"
            )
            self._weights.append(self._m_cache)
        super()._create_slots(var_list)

    def _settings(self, dtype: Any) -> dict[str, Any]:
        settings = super()._settings(dtype) | {"lr": self._get_hyper("learning_rate", dtype)}
        step, decay = self._steps_taken(dtype), self._get_hyper("decay", dtype)
        now, later = (settings["beta1"] * (1 - 0.5 * 0.96 ** (decay * (step + n))) for n in (1, 2))
        product = ops.identity(ops.assign(self._m_cache, self._m_cache * now))
        shares = {"of_grad": (1 - now) / (1 - product), "of_m": later / (1 - product * later)}
        return settings | shares

    def _rule(self, grad: Tensor, *values: Tensor, **settings: Any) -> list[Tensor]:
        m, v = self._moments(grad, values[1], values[2], settings)
        step = settings["lr"] * (settings["of_grad"] * grad + settings["of_m"] * m)
        return [
            values[0] - step / (ops.sqrt(v / (1 - settings["beta2_power"])) + self.epsilon),
            m,
            v,
        ]

    def _resource_apply_sparse(self, grad: Tensor, var: Any, indices: Tensor) -> Any:
        """Every row's moments decay, but only the rows with a gradient move."""
        slots: list[Any] = [self.get_slot(var, name) for name in self.slot_names]
        dense = ops.unsorted_segment_sum(grad, indices, ops.shape(var)[0])
        moved, *moments = self._rule(dense, var, *slots, **self._shared[grad.dtype])
        return [
            ops.scatter_update(var, indices, ops.gather(moved, indices)),
            *map(ops.assign, slots, moments),
        ]


class Ftrl(_Builtin):
    defaults = {
        "learning_rate": 0.001, "learning_rate_power": -0.5, "initial_accumulator_value": 0.1,
        "l1_regularization_strength": 0.0, "l2_regularization_strength": 0.0, "name": "Ftrl",
        "l2_shrinkage_regularization_strength": 0.0,
    }  # fmt: skip
    hypers = ("learning_rate_power", "l1_regularization_strength", "l2_regularization_strength")
    slot_names = ("accumulator", "linear")
    is_lazy = True

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:  # Its saved weights go variable by variable.
            super()._create_slots([var])

    def _op(self) -> Any:
        return "FtrlV2", self.slot_names

    def _settings(self, dtype: Any) -> dict[str, Any]:
        settings = super()._settings(dtype)
        renamed = {new: settings[old] for new, old in zip(("lr_power", "l1", "l2"), self.hypers)}
        return settings | renamed | {"l2_shrinkage": self.l2_shrinkage_regularization_strength}


def get(identifier: Any) -> Any:
    if isinstance(identifier, Optimizer):
        return identifier
    if isinstance(identifier, graph_optimizer.Optimizer):
        return TFOptimizer(identifier)
    known = {
        name.lower(): cls for name, cls in lookup.subclasses(_Builtin).items() if name[0] != "_"
    }
    name = identifier.get("class_name") if isinstance(identifier, dict) else identifier
    if not isinstance(name, str):
        raise ValueError(f"Could not interpret optimizer identifier: {identifier!r}")
    if name.lower() in known:
        known[name] = known[name.lower()]
    return lookup.resolve(identifier, known, "optimizer")


deserialize = lookup.deserializer(get)
