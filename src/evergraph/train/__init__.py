"""Optimizers, savers and training loops."""
