"""Training with the rounding of eight bits simulated."""
