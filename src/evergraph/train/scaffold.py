"""The ops that start a model, and the two ways to make a session with them."""

import abc
from collections.abc import Callable
from typing import Any

from evergraph import ops, variables
from evergraph.base import logging
from evergraph.graph import (
    GraphKeys,
    Operation,
    add_to_collection,
    get_collection,
    get_default_graph,
)
from evergraph.saving.saver import Saver
from evergraph.summaries import builders as summary
from evergraph.train.session_manager import SessionManager


def default_saver() -> Saver:
    return Scaffold.get_or_default(
        "saver", GraphKeys.SAVERS, lambda: Saver(sharded=True, allow_empty=True)
    )


class Scaffold:
    """What is not given is found in the graph's collections, or made, by `finalize`."""

    def __init__(
        self,
        init_op: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[["Scaffold", Any], Any] | None = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        local_init_op: Any = None,
        summary_op: Any = None,
        saver: Any = None,
        copy_from_scaffold: "Scaffold | None" = None,
    ) -> None:
        if not isinstance(copy_from_scaffold, Scaffold | None):
            raise TypeError("copy_from_scaffold is not a Scaffold instance.")

        def chosen(given: Any, name: str) -> Any:
            return getattr(copy_from_scaffold, name, None) if given is None else given

        self._init_op = chosen(init_op, "init_op")
        self._init_feed_dict = chosen(init_feed_dict, "init_feed_dict")
        self._user_init_fn = chosen(init_fn, "_user_init_fn")
        self._init_fn = self._user_init_fn and (lambda sess: self._user_init_fn(self, sess))
        self._ready_op = chosen(ready_op, "ready_op")
        self._ready_for_local_init_op = chosen(ready_for_local_init_op, "ready_for_local_init_op")
        self._local_init_op = chosen(local_init_op, "local_init_op")
        self._summary_op = chosen(summary_op, "summary_op")
        self._saver = chosen(saver, "saver")

    init_op = property(lambda self: self._init_op)
    init_feed_dict = property(lambda self: self._init_feed_dict)
    init_fn = property(lambda self: self._init_fn)
    ready_op = property(lambda self: self._ready_op)
    ready_for_local_init_op = property(lambda self: self._ready_for_local_init_op)
    local_init_op = property(lambda self: self._local_init_op)
    summary_op = property(lambda self: self._summary_op)
    saver = property(lambda self: self._saver)

    def finalize(self) -> "Scaffold":
        defaults: dict[str, Callable[[], Any]] = {
            GraphKeys.INIT_OP: lambda: ops.group(variables.global_variables_initializer()),
            GraphKeys.READY_OP: variables.report_uninitialized_variables,
            GraphKeys.READY_FOR_LOCAL_INIT_OP: lambda: variables.report_uninitialized_variables(
                variables.global_variables()
            ),
            GraphKeys.LOCAL_INIT_OP: Scaffold.default_local_init_op,
        }
        for key, make in defaults.items():
            if getattr(self, key) is None:
                setattr(self, f"_{key}", Scaffold.get_or_default(key, key, make))
        if self._summary_op is None:
            key = GraphKeys.SUMMARY_OP
            self._summary_op = Scaffold.get_or_default(key, key, summary.merge_all)
        if self._saver is None:
            self._saver = default_saver()
        self._saver.build()
        get_default_graph().finalize()
        logging.info("Graph was finalized.")
        return self

    @staticmethod
    def get_or_default(
        arg_name: str, collection_key: str, default_constructor: Callable[[], Any]
    ) -> Any:
        found = get_collection(collection_key)
        if len(found) > 1:
            raise RuntimeError(
                f'More than one item in the collection "{collection_key}". Say which to use with '
                f"tf.train.Scaffold({arg_name}=...)."
            )
        if found:
            return found[0]
        if (made := default_constructor()) is not None:
            add_to_collection(collection_key, made)
        return made

    @staticmethod
    def default_local_init_op() -> Operation:
        return ops.group(variables.local_variables_initializer(), variables.tables_initializer())


class SessionCreator(abc.ABC):
    @abc.abstractmethod
    def create_session(self) -> Any:
        """A session whose model is ready."""


class _ScaffoldedCreator(SessionCreator):
    def __init__(self, scaffold: Scaffold | None, master: Any, config: Any) -> None:
        self._scaffold = scaffold or Scaffold()
        self._master, self._config = master, config
        self._session_manager: SessionManager | None = None

    def _manager(self) -> SessionManager:
        # Only once, since a session may be made again when another graph is the default.
        if self._session_manager is None:
            scaffold = self._scaffold
            scaffold.finalize()
            self._session_manager = SessionManager(
                scaffold.local_init_op, scaffold.ready_op, scaffold.ready_for_local_init_op
            )
        return self._session_manager


class ChiefSessionCreator(_ScaffoldedCreator):
    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: Any = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        super().__init__(scaffold, master, config)
        self._checkpoint_dir = checkpoint_dir
        self._checkpoint_filename_with_path = checkpoint_filename_with_path

    def create_session(self) -> Any:
        manager, scaffold = self._manager(), self._scaffold
        return manager.prepare_session(
            self._master,
            scaffold.init_op,
            scaffold.saver,
            self._checkpoint_dir,
            self._checkpoint_filename_with_path,
            config=self._config,
            init_feed_dict=scaffold.init_feed_dict,
            init_fn=scaffold.init_fn,
        )


class WorkerSessionCreator(_ScaffoldedCreator):
    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: Any = "",
        config: Any = None,
        max_wait_secs: float = 30 * 60,
    ) -> None:
        super().__init__(scaffold, master, config)
        self._max_wait_secs = max_wait_secs

    def create_session(self) -> Any:
        return self._manager().wait_for_session(self._master, self._config, self._max_wait_secs)
