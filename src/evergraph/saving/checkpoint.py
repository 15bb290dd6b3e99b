"""tf.train.Checkpoint and CheckpointManager, for graph programs."""

import os
import time
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.formats.checkpoint_state import get_checkpoint_state, update_checkpoint_state
from evergraph.formats.checkpoints import remove_checkpoint
from evergraph.graph import get_default_session, init_scope
from evergraph.saving import object_checkpoints
from evergraph.variables import Variable


class _NothingRestored:
    """What `restore(None)` gives: a folder had no checkpoint yet."""

    def __init__(self, root: Any) -> None:
        self._root = root

    def initialize_or_restore(self, session: Any = None) -> None:
        object_checkpoints.initialize(object_checkpoints.variables_of(self._root), session)

    def assert_consumed(self, session: Any = None) -> None:
        raise AssertionError("No checkpoint specified (save_path=None); nothing is being restored.")

    run_restore_ops = assert_existing_objects_matched = assert_nontrivial_match = assert_consumed

    def expect_partial(self) -> "_NothingRestored":
        return self


def _session(session: Any) -> Any:
    if (session := session or get_default_session()) is None:
        raise ValueError(
            "Saving a Checkpoint needs a session: pass one, or use `with tf.Session()`."
        )
    return session


class Checkpoint:
    """Saves the variables, layers and optimizers that are its attributes."""

    def __init__(self, **kwargs: Any) -> None:
        for name, value in sorted(kwargs.items()):
            if not object_checkpoints.is_tracked(value):
                raise ValueError(
                    f"`Checkpoint` was expecting a trackable object for {name}: a variable, layer, "
                    f"model or optimizer, or a list or dict of them. Got {value!r}."
                )
            setattr(self, name, value)
        self._save_counter: Any = None

    @property
    def save_counter(self) -> Variable:
        if self._save_counter is None:
            with init_scope():
                self._save_counter = Variable(
                    0, False, name="save_counter", dtype=dtypes.int64, use_resource=True
                )
                self._is_counting = ops.is_variable_initialized(self._save_counter)
        return self._save_counter

    def _checkpoint_children(self) -> dict[str, Any]:
        return {"save_counter": self._save_counter} | vars(self)

    def _count_save(self, session: Any) -> int:
        counter = self.save_counter
        count = (session.run(counter) if session.run(self._is_counting) else 0) + 1
        counter.load(count, session)
        return count

    def write(self, file_prefix: Any, session: Any = None) -> str:
        object_checkpoints.write(self, os.fspath(file_prefix), _session(session))
        return os.fspath(file_prefix)

    def save(self, file_prefix: Any, session: Any = None) -> str:
        path = f"{os.fspath(file_prefix)}-{self._count_save(_session(session))}"
        object_checkpoints.save(self, path, _session(session))
        return path

    def restore(self, save_path: Any) -> Any:
        """Nothing changes until the result's `run_restore_ops` or `initialize_or_restore`."""
        self.save_counter  # noqa: B018  Made now, so that it is restored too.
        if save_path is None:
            return _NothingRestored(self)
        return object_checkpoints.Restoration(self, os.fspath(save_path))


class CheckpointManager:
    def __init__(
        self, checkpoint: Checkpoint, directory: Any, max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None, checkpoint_name: str = "ckpt",
    ) -> None:  # fmt: skip
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(
                f"Expected a positive integer or `None` for `max_to_keep`, got {max_to_keep}."
            )
        self._checkpoint, self._directory, self._name = (
            checkpoint,
            os.fspath(directory),
            checkpoint_name,
        )
        self._max_to_keep, self._hours = max_to_keep, keep_checkpoint_every_n_hours
        found = get_checkpoint_state(self._directory)
        self.latest_checkpoint = found and found.model_checkpoint_path
        self._preserved_at = (found and found.last_preserved_timestamp) or time.time() - 1
        # Only what a manager wrote has a time, and so may be deleted.
        self._times = (
            dict(zip(found.all_model_checkpoint_paths, found.all_model_checkpoint_timestamps))
            if found
            else {}
        )

    checkpoints = property(lambda self: list(self._times))

    def save(self, checkpoint_number: Any = None) -> str:
        session = _session(None)
        number = self._checkpoint._count_save(session)
        if checkpoint_number is not None:
            number = (
                session.run(checkpoint_number)
                if hasattr(checkpoint_number, "graph")
                else checkpoint_number
            )
        path = self._checkpoint.write(os.path.join(self._directory, f"{self._name}-{number}"))
        self._times.pop(path, None)
        self._times[path], self.latest_checkpoint = time.time(), path
        unwanted = []
        for old in self.checkpoints[: -self._max_to_keep] if self._max_to_keep else ():
            written_at = self._times.pop(old)
            if self._hours and written_at - self._preserved_at >= self._hours * 3600:
                self._preserved_at = written_at
            else:
                unwanted.append(old)
        update_checkpoint_state(
            self._directory, path, self.checkpoints, None, list(self._times.values()),
            self._preserved_at, save_relative_paths=True,
        )  # fmt: skip
        for old in unwanted:
            remove_checkpoint(old)
        return path
