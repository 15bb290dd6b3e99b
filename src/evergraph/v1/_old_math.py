"""Arithmetic under the names that 0.12 had."""

from evergraph.ops import (
    batch_matmul,
    complex_abs,
    multiply as mul,
    negative as neg,
    select,
    subtract as sub,
)
