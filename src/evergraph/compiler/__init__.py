"""Compiles runs of steps into native code. docs/architecture.md follows a step through it."""
