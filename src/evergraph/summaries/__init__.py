"""Summaries and their writers."""
