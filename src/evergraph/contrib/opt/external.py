"""Minimizing a graph's loss with an optimizer that works on one flat NumPy vector."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.gradients import gradients
from evergraph.graph import Tensor, convert_to_tensor, get_default_session
from evergraph.variables import trainable_variables


class ExternalOptimizerInterface:
    """A subclass defines `_minimize`, which is given the loss and constraints as functions."""

    def __init__(
        self,
        loss: Any,
        var_list: Any = None,
        equalities: Any = None,
        inequalities: Any = None,
        var_to_bounds: Any = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self._loss = loss
        self._vars = trainable_variables() if var_list is None else list(var_list)
        if not self._vars:
            raise ValueError("No variables to optimize.")
        self._equalities, self._inequalities = list(equalities or ()), list(inequalities or ())
        self.optimizer_kwargs = optimizer_kwargs
        self._packed_bounds = None if var_to_bounds is None else self._bounds(var_to_bounds)
        self._packed_var = self._pack(self._vars)
        self._packed_loss_grad = self._gradient(loss)
        self._packed_equality_grads = [self._gradient(each) for each in self._equalities]
        self._packed_inequality_grads = [self._gradient(each) for each in self._inequalities]
        self._holders = [ops.placeholder(var.dtype.base_dtype) for var in self._vars]
        self._var_updates = [var.assign(new) for var, new in zip(self._vars, self._holders)]

    def _bounds(self, var_to_bounds: Any) -> list[tuple[float, float]]:
        pairs: list[tuple[float, float]] = []
        for var in self._vars:
            limits = var_to_bounds.get(var, (-np.inf, np.inf))
            pairs += zip(*(np.broadcast_to(each, var.shape.as_list()).ravel() for each in limits))
        return pairs

    @staticmethod
    def _pack(tensors: Any) -> Tensor:
        return ops.concat([ops.reshape(convert_to_tensor(each), [-1]) for each in tensors], 0)

    def _gradient(self, tensor: Tensor) -> Tensor:
        return self._pack(gradients(tensor, self._vars, unconnected_gradients="zero"))

    def _unpack(self, flat: Any) -> list[np.ndarray]:
        ends = np.cumsum([var.shape.num_elements() for var in self._vars])
        pieces = np.split(np.asarray(flat), ends[:-1])
        return [piece.reshape(var.shape.as_list()) for piece, var in zip(pieces, self._vars)]

    def minimize(
        self,
        session: Any = None,
        feed_dict: Any = None,
        fetches: Any = None,
        step_callback: Any = None,
        loss_callback: Any = None,
        **run_kwargs: Any,
    ) -> None:
        """Runs the whole minimization now, and leaves its result in the variables."""
        session = session or get_default_session()
        if session is None:
            raise ValueError(
                "minimize needs a session: pass one, or call it in `with tf.Session()`."
            )

        def function_of(wanted: Any, report: Any = None) -> Callable[[Any], Any]:
            def evaluate(flat: Any) -> Any:
                feed = dict(zip(self._vars, self._unpack(flat))) | dict(feed_dict or {})
                result, extras = session.run([wanted, list(fetches or ())], feed)
                if report is not None:
                    report(*extras)
                return result

            return evaluate

        best = self._minimize(
            initial_val=session.run(self._packed_var),
            loss_grad_func=function_of([self._loss, self._packed_loss_grad], loss_callback),
            equality_funcs=[function_of([each]) for each in self._equalities],
            equality_grad_funcs=[function_of([each]) for each in self._packed_equality_grads],
            inequality_funcs=[function_of([each]) for each in self._inequalities],
            inequality_grad_funcs=[function_of([each]) for each in self._packed_inequality_grads],
            packed_bounds=self._packed_bounds,
            step_callback=step_callback or (lambda flat: None),
            optimizer_kwargs=self.optimizer_kwargs,
        )
        session.run(self._var_updates, dict(zip(self._holders, self._unpack(best))), **run_kwargs)

    def _minimize(self, initial_val: Any, loss_grad_func: Any, **problem: Any) -> Any:
        raise NotImplementedError(
            "To use ExternalOptimizerInterface, subclass it and define _minimize."
        )


class ScipyOptimizerInterface(ExternalOptimizerInterface):
    """Minimizes with `scipy.optimize.minimize`, by default with L-BFGS-B."""

    def _minimize(self, initial_val: Any, loss_grad_func: Any, **problem: Any) -> Any:
        import scipy.optimize  # Optional: only programs that use this class need SciPy.

        def loss_and_gradient(flat: Any) -> tuple[float, np.ndarray]:
            loss, gradient = loss_grad_func(flat)
            return np.asarray(loss).item(), gradient.astype(np.float64)

        def doubles(function: Any) -> Any:
            return lambda flat: np.asarray(function(flat)[0], np.float64)

        ours = {
            "jac": True,
            "callback": problem["step_callback"],
            "bounds": problem["packed_bounds"],
            "constraints": [
                {"type": kind, "fun": doubles(value), "jac": doubles(slope)}
                for kind, key in (("eq", "equality"), ("ineq", "inequality"))
                for value, slope in zip(problem[f"{key}_funcs"], problem[f"{key}_grad_funcs"])
            ],
        }
        options = {"method": "L-BFGS-B"} | problem["optimizer_kwargs"]
        if taken := sorted(ours.keys() & options.keys()):
            raise ValueError(
                f"Optimizer keyword arg '{taken[0]}' is set automatically and cannot be injected "
                "manually. Use var_to_bounds, equalities, inequalities or step_callback."
            )
        start = initial_val.astype(np.float64)
        return scipy.optimize.minimize(loss_and_gradient, start, **ours, **options).x
