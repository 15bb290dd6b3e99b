"""The evergraph command."""
