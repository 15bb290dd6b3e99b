"""Objects that own variables: `tf.Module`, and the classes beneath it that libraries extend."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from evergraph.base import nest
from evergraph.graph import name_scope
from evergraph.saving.object_checkpoints import is_tracked
from evergraph.variables import Variable


class TrackableReference(NamedTuple):
    name: str
    ref: Any


class NoDependency:
    """Wraps a value that is to be an attribute without being saved."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Trackable:
    """Is saved with what it has been told to track."""

    def _maybe_initialize_trackable(self) -> None:
        vars(self).setdefault("_self_tracked", {})

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        tracked = vars(self).setdefault("_self_tracked", {})
        if tracked.get(name, trackable) is not trackable and not overwrite:
            raise ValueError(f"This object already tracks another under the name {name!r}.")
        tracked[name] = trackable
        return trackable

    def _no_dependency(self, value: Any) -> Any:
        return value

    def _checkpoint_children(self) -> dict[str, Any]:
        return dict(vars(self).get("_self_tracked", {}))

    @property
    def _checkpoint_dependencies(self) -> list[TrackableReference]:
        children = self._checkpoint_children().items()
        return [TrackableReference(name, each) for name, each in children if is_tracked(each)]


class AutoTrackable(Trackable):
    """Is saved with its attributes."""

    def __setattr__(self, name: str, value: Any) -> None:
        # TensorFlow Probability assigns a read-only property the value that it has.
        is_fixed = getattr(getattr(type(self), name, None), "fset", True) is None
        if is_fixed and getattr(self, name) is value:
            return
        if isinstance(value, NoDependency) or vars(self).get("_self_is_paused"):
            vars(self).setdefault("_self_untracked", set()).add(name)
        super().__setattr__(name, value.value if isinstance(value, NoDependency) else value)

    def _no_dependency(self, value: Any) -> Any:
        return NoDependency(value)

    def _checkpoint_children(self) -> dict[str, Any]:
        left_out = {"_self_tracked", *vars(self).get("_self_untracked", ())}
        attributes = {name: each for name, each in vars(self).items() if name not in left_out}
        return super()._checkpoint_children() | attributes


class PythonState(Trackable):
    def _checkpoint_children(self) -> dict[str, Any]:
        raise NotImplementedError(
            f"Evergraph cannot keep the Python state of a {type(self).__name__} in a checkpoint."
        )


@contextlib.contextmanager
def no_automatic_dependency_tracking_scope(obj: Any) -> Iterator[None]:
    before, vars(obj)["_self_is_paused"] = vars(obj).get("_self_is_paused"), True
    try:
        yield
    finally:
        vars(obj)["_self_is_paused"] = before


def no_automatic_dependency_tracking(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def untracked(self: Any, *args: Any, **kwargs: Any) -> Any:
        with no_automatic_dependency_tracking_scope(self):
            return method(self, *args, **kwargs)

    return untracked


def _is_module(value: Any) -> bool:
    """A Keras layer is one too."""
    return hasattr(type(value), "submodules")


class Module(AutoTrackable):
    """A named container of variables and of other modules."""

    _TF_MODULE_IGNORED_PROPERTIES = frozenset({"_self_tracked", "_calls", "_outbound_nodes"})

    def __init__(self, name: str | None = None) -> None:
        if name is None:
            name = re.sub(
                r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__
            ).lower()
        elif not re.fullmatch(r"[a-zA-Z_]\w*", name):
            raise ValueError(
                f"{name!r} is not a valid module name. Module names must be valid Python "
                "identifiers (e.g. a valid class name)."
            )
        self._name = name
        with name_scope(name) as self._scope_name:
            pass

    name = property(lambda self: self._name)

    @property
    def name_scope(self) -> Any:
        return name_scope(self._scope_name)

    @property
    def variables(self) -> tuple[Any, ...]:
        return tuple(self._flatten(predicate=lambda each: isinstance(each, Variable)))

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return tuple(self._flatten(predicate=lambda x: isinstance(x, Variable) and x.trainable))

    @property
    def submodules(self) -> tuple[Any, ...]:
        return tuple(self._flatten(predicate=_is_module))

    def _flatten(
        self, recursive: bool = True, predicate: Any = None, attribute_traversal_key: Any = None,
        with_path: bool = False,
    ) -> Iterator[Any]:  # fmt: skip
        """A module's own leaves, by attribute name; then those of each module that it holds."""
        seen = {id(self)}
        ignored = self._TF_MODULE_IGNORED_PROPERTIES

        def walk(module: Any, path: tuple[Any, ...]) -> Iterator[Any]:
            inner = []
            for name in sorted(vars(module).keys() - ignored, key=attribute_traversal_key):
                for steps, leaf in nest.flatten_with_tuple_paths(vars(module)[name]):
                    is_new = id(leaf) not in seen
                    seen.add(id(leaf))
                    if (is_new or with_path) and (predicate is None or predicate(leaf)):
                        yield ((*path, name, *steps), leaf) if with_path else leaf
                    if recursive and is_new and _is_module(leaf):
                        inner.append((leaf, (*path, name, *steps)))
            for each in inner:
                yield from walk(*each)

        return walk(self, ())

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped
