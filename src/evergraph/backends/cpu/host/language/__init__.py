"""A small part of Python, translated to machine code. docs/kernels.md says which part."""

from evergraph.backends.cpu.host.language.entry import native
from evergraph.backends.cpu.host.language.values import (
    along,
    as_single,
    four_at,
    single_at,
    word_at,
)
