"""What Keras layers are configured with, and the backend functions that go with them."""
