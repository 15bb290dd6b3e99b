"""Keras: layers, models, their training, and the backend functions that go with them."""
