"""Recurrent cells, and the functions that run one over a sequence."""
