"""Conditionals, loops and tensor lists."""
