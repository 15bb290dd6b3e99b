"""`tf.resource_loader`: files that lie beside the module that asks."""

import os
import sys


def get_data_files_path() -> str:
    return _callers_folder()


def get_path_to_datafile(path: str) -> str:
    return os.path.join(_callers_folder(), path)


def readahead_file_path(path: str, readahead: str = "128M") -> str:
    """Local files need no hint to be read ahead."""
    return path


def _callers_folder() -> str:
    return os.path.dirname(sys._getframe(2).f_code.co_filename)
