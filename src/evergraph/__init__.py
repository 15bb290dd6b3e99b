"""Evergraph runs TensorFlow 0.12-1.15 programs without TensorFlow."""

__all__ = ["install"]


def install(release: str | None = None, adapt: bool = True) -> None:
    """Makes `import tensorflow` give Evergraph, here and in Python processes started from here.

    `release`, such as "1.0", behaves as that release did, its errors included. With `adapt`, your
    own modules and notebook cells get the names that NumPy and others have dropped, and your
    modules may be Python 2.
    """
    from evergraph.legacy import activation

    activation.activate(release=release, adapt=None if adapt else "off")
