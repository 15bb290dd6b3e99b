"""Errors, dtypes and the release table."""
