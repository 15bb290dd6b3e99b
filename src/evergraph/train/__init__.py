"""Optimizers, hooks and training loops."""
