"""Feature columns: how named inputs become the numbers that a model takes."""
