"""Python 2: its syntax, its meaning and its builtins."""
