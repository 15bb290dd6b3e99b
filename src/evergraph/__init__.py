"""Evergraph runs TensorFlow 0.12-1.15 programs without TensorFlow."""

__all__ = ["install"]


def install(release: str | None = None) -> None:
    """Makes `import tensorflow` give Evergraph, here and in Python processes started from here.

    `release`, such as "1.0", behaves as that release did, its errors included.
    """
    from evergraph.legacy import activation

    activation.activate(release=release)
