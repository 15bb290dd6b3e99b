"""Queues, readers, tables and parsers."""
