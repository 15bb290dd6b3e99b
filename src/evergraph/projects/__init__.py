"""What an inherited project needs, and an environment in which it has that."""
