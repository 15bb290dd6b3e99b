"""Horovod's API, on `cluster.collectives`. `import horovod.tensorflow` gives these modules."""

__version__ = "0.19.5"
