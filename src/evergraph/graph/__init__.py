"""Graphs, operations, tensors, shapes and devices."""
