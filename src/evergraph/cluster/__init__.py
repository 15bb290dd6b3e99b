"""Servers, partitioning and transport."""
