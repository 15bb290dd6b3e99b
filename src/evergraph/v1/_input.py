"""Queues, readers and parsing."""
