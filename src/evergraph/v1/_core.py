"""Graphs, tensors, dtypes and sessions."""
