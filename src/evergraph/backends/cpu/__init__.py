"""The CPU back end: generated vector code, and kernels for the routines."""
