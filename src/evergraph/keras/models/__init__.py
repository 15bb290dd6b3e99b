"""Keras models: how their layers connect, how they train, and how they are saved."""
