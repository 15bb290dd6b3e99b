"""Pruning, planning, placement and plain execution."""
