"""Getting a session whose model is ready: restored, initialized, or waited for."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evergraph.base import errors, logging
from evergraph.base.text import as_str_any
from evergraph.formats.checkpoint_state import get_checkpoint_state
from evergraph.graph import Graph, get_default_graph
from evergraph.session.session import Session

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1.0


@contextlib.contextmanager
def _closed_on_failure(sess: Session) -> Iterator[Session]:
    try:
        yield sess
    except BaseException:
        close_quietly(sess)
        raise


def close_quietly(sess: Any) -> None:
    with contextlib.suppress(errors.OpError):  # Its server may be what has failed.
        sess.close()


def _what_is_missing(sess: Session, ready_op: Any) -> str | None:
    """A ready op gives the names of what is missing, or fails on the first."""
    if ready_op is None:
        return None
    try:
        names = sess.run(ready_op)
    except errors.FailedPreconditionError as error:
        if "uninitialized" not in error.message:
            raise
        return error.message
    if names is None or np.asarray(names).dtype == np.int32 or not np.size(names):
        return None
    return "Variables not initialized: " + ", ".join(map(as_str_any, np.ravel(names).tolist()))


class SessionManager:
    """While it waits it looks at least once a second, and logs every `recovery_wait_secs`."""

    def __init__(
        self,
        local_init_op: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        graph: Graph | None = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: Any = None,
    ) -> None:
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError(
                "If you pass a ready_for_local_init_op you must also pass a local_init_op, "
                f"ready_for_local_init_op [{ready_for_local_init_op}]"
            )
        self._local_init_op = local_init_op
        self._ready_op = ready_op
        self._ready_for_local_init_op = ready_for_local_init_op
        self._graph = graph or get_default_graph()
        self._recovery_wait_secs = recovery_wait_secs
        self._local_init_run_options = local_init_run_options

    def _poll(self, problem: Callable[[], str | None], max_wait_secs: float | None) -> bool:
        """Whether the problem went away in time."""
        deadline = time.monotonic() + (math.inf if max_wait_secs is None else max_wait_secs)
        pause, next_report = _FIRST_PAUSE_SECONDS, 0.0
        while (found := problem()) is not None:
            now = time.monotonic()
            if now >= deadline:
                return False
            if now >= next_report:
                logging.info("%s", found)
                next_report = now + self._recovery_wait_secs
            time.sleep(min(pause, self._recovery_wait_secs, deadline - now))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        return True

    def _restore(
        self, sess: Session, saver: Any, folder: Any, prefix: Any, wait: bool, max_wait_secs: float
    ) -> bool:
        if folder and prefix:
            raise ValueError(
                "Can not provide both checkpoint_dir and checkpoint_filename_with_path."
            )
        if not saver or not (folder or prefix):
            return False
        if prefix:
            saver.restore(sess, prefix)
            return True

        def absent() -> str | None:
            state = get_checkpoint_state(folder)
            found = state and state.model_checkpoint_path
            return None if found else "Waiting for checkpoint to be available."

        if absent() and not (wait and self._poll(absent, max_wait_secs)):
            return False
        state = get_checkpoint_state(folder)
        saver.restore(sess, state.model_checkpoint_path)
        saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        return True

    def _initialize_locals(self, sess: Session) -> str | None:
        """Gives what prevents it, if anything does."""
        if self._local_init_op is None:
            return None
        if (missing := _what_is_missing(sess, self._ready_for_local_init_op)) is None:
            logging.info("Running local_init_op.")
            sess.run(self._local_init_op, options=self._local_init_run_options)
            logging.info("Done running local_init_op.")
        return missing

    def prepare_session(
        self,
        master: Any,
        init_op: Any = None,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Session], Any] | None = None,
    ) -> Session:
        """The chief's way: restores a checkpoint if there is one, and otherwise initializes."""
        source = checkpoint_dir, checkpoint_filename_with_path
        with _closed_on_failure(Session(master, self._graph, config)) as sess:
            if not self._restore(sess, saver, *source, wait_for_checkpoint, max_wait_secs):
                if init_op is None and not init_fn and self._local_init_op is None:
                    raise RuntimeError(
                        "Model is not initialized and no init_op or init_fn or local_init_op was "
                        "given"
                    )
                if init_op is not None:
                    sess.run(init_op, init_feed_dict)
                if init_fn:
                    init_fn(sess)
            tried = f"Init op: {getattr(init_op, 'name', init_op)}, init fn: {init_fn}"
            if missing := self._initialize_locals(sess):
                raise RuntimeError(
                    "Init operations did not make model ready for local_init.  "
                    f"{tried}, error: {missing}"
                )
            if missing := _what_is_missing(sess, self._ready_op):
                raise RuntimeError(
                    f"Init operations did not make model ready.  {tried}, error: {missing}. The "
                    "init op or the Saver was built before these variables, or leaves them out."
                )
            return sess

    def recover_session(
        self,
        master: Any,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
    ) -> tuple[Session, bool]:
        """A session, and whether a checkpoint made its model ready."""
        source = checkpoint_dir, checkpoint_filename_with_path
        with _closed_on_failure(Session(master, self._graph, config)) as sess:
            restored = self._restore(sess, saver, *source, wait_for_checkpoint, max_wait_secs)
            missing = self._initialize_locals(sess)
            return sess, restored and not (missing or _what_is_missing(sess, self._ready_op))

    def wait_for_session(
        self, master: Any, config: Any = None, max_wait_secs: float | None = math.inf
    ) -> Session:
        """The other workers' way: waits until the chief has made the model ready."""
        sessions: list[Session] = []

        def unready() -> str | None:
            with _closed_on_failure(Session(master, self._graph, config)) as sess:
                missing = self._initialize_locals(sess) or _what_is_missing(sess, self._ready_op)
            if missing is None:
                sessions.append(sess)
                return None
            close_quietly(sess)
            return f"Waiting for model to be ready.  {missing}"

        if not self._poll(unready, max_wait_secs):
            raise errors.DeadlineExceededError.of(
                f"Session was not ready after waiting {max_wait_secs} secs. Is the chief running?"
            )
        return sessions[0]
