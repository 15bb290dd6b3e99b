"""Writes a Program as PyTorch source."""
