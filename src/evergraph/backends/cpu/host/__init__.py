"""Kernels for single ops on the host, in NumPy and native code. Importing registers them."""

from evergraph.backends.cpu.host import (
    arithmetic,
    beams,
    colours,
    ctc,
    distances,
    examples,
    grouped,
    hashing,
    picking,
    ranking,
    resizing,
    segments,
    shaping,
    sparse,
    splitting,
    suppression,
    updates,
    warping,
)
