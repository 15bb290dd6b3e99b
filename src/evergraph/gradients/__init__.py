"""Gradients as graphs."""
