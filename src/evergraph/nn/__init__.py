"""Layers, cells, losses and metrics."""
