"""Old scripts have no `if __name__ == "__main__"` and pass closures, so their workers must fork."""

import sys


def keep_fork_as_default(version: tuple[int, ...] = sys.version_info[:2]) -> None:
    """Python 3.14 starts workers from a fresh process. A program may still choose for itself."""
    if version >= (3, 14) and sys.platform == "linux":
        import multiprocessing.context

        chooser = multiprocessing.context._default_context
        chooser._default_context = multiprocessing.get_context("fork")  # type: ignore[attr-defined]
