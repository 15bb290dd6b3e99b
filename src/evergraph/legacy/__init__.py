"""The import hook, Python 2 source and dropped library names."""
