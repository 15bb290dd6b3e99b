"""Convolutions, pooling, activations and losses."""
