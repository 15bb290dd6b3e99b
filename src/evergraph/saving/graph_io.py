"""Writes a graph to a file."""

import os
from typing import Any

from evergraph.formats import files, proto_files
from evergraph.graph import Graph


def write_graph(graph_or_graph_def: Any, logdir: Any, name: Any, as_text: bool = True) -> str:
    """Writes a Graph or any message, making `logdir` if need be, and returns the file's path."""
    message = graph_or_graph_def
    if isinstance(message, Graph):
        message = message.as_graph_def()
    folder = files.as_path(logdir)
    with files.op_errors(folder):
        os.makedirs(folder or ".", exist_ok=True)
    path = os.path.join(folder, files.as_path(name))
    proto_files.write_message(path, message, as_text)
    return path
