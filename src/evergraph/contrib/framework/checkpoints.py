"""tf.train's checkpoint functions, under contrib's names for their arguments."""

from typing import Any

from evergraph.saving import checkpoint_utils


def load_checkpoint(filepattern: Any) -> Any:
    return checkpoint_utils.load_checkpoint(filepattern)


def load_variable(checkpoint_dir: Any, name: str) -> Any:
    return checkpoint_utils.load_variable(checkpoint_dir, name)


def list_variables(checkpoint_dir: Any) -> list[tuple[str, list[int]]]:
    return checkpoint_utils.list_variables(checkpoint_dir)


def init_from_checkpoint(checkpoint_dir: Any, assignment_map: Any) -> None:
    checkpoint_utils.init_from_checkpoint(checkpoint_dir, assignment_map)
