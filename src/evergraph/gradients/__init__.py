"""Gradients as graphs."""

from evergraph.gradients.backprop import AggregationMethod, UnconnectedGradients, gradients
