"""Variables, scopes and initializers."""
