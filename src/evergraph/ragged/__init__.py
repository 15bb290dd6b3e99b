"""Ragged tensors: rows of different lengths, kept as their values and where each row starts."""

from evergraph.ragged import overloads as overloads  # It gives RaggedTensor its operators.
