"""The CPU back end: generated kernels, and tapes that replay them. It knows nothing of graphs."""
