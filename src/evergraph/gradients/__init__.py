"""Gradients as graphs."""

from evergraph.gradients import control_flow
from evergraph.gradients.backprop import AggregationMethod, UnconnectedGradients, gradients
from evergraph.gradients.checking import compute_gradient, compute_gradient_error
from evergraph.gradients.custom import custom_gradient, grad_pass_through, recompute_grad
from evergraph.gradients.matrices import batch_jacobian, hessians, jacobian
from evergraph.gradients.tape import GradientTape
