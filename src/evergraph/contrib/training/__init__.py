"""Training loops, hyperparameters and bucketing."""
