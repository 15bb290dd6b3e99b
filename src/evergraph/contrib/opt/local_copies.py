"""Custom getters that give each worker its own copy of a variable, beside a shared centre."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from evergraph import ops
from evergraph.graph import (
    GraphKeys,
    Operation,
    device,
    get_collection_ref,
    init_scope,
    name_scope,
)
from evergraph.train.hooks import SessionRunHook
from evergraph.variables import PartitionedVariable, Variable

CENTRE_SCOPE = "global_center_variable"


def _copy_of(variable: Variable, scope: str, collection: str) -> Variable:
    with init_scope(), name_scope(""):
        name = f"{scope}/{variable.op.name}"
        copy = Variable(variable.initialized_value(), False, [collection], name=name)
    if part := variable._save_slice_info:
        whole = f"{scope}/{part.full_name}"
        copy._set_save_slice_info(
            Variable.SaveSliceInfo(whole, part.full_shape, part.var_offset, part.var_shape)
        )
    return copy


class ModelAverageCustomGetter:
    """A trainable variable becomes a local one on the worker, and a centre takes its place."""

    _COMPANION_SCOPE = ""  # For a second local variable that the optimizer needs.

    def __init__(self, worker_device: str) -> None:
        self._worker_device = worker_device
        self.centres: dict[Variable, Variable] = {}
        self.companions: dict[Variable, Variable] = {}

    def __call__(
        self,
        getter: Callable[..., Any],
        name: str,
        trainable: Any = None,
        collections: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        if trainable is not None and not trainable:
            return getter(name, *args, trainable=trainable, collections=collections, **kwargs)
        others = [key for key in collections or () if key != GraphKeys.GLOBAL_VARIABLES]
        with device(self._worker_device):
            collections = [GraphKeys.LOCAL_VARIABLES, *others]
            found = getter(name, *args, trainable=True, collections=collections, **kwargs)
        for local in found if isinstance(found, PartitionedVariable) else [found]:
            if local not in self.centres:
                self._add(local)
        return found

    def _add(self, local: Variable) -> None:
        self.centres[local] = _copy_of(local, CENTRE_SCOPE, GraphKeys.GLOBAL_VARIABLES)
        if self._COMPANION_SCOPE:
            with device(self._worker_device):
                companion = _copy_of(local, self._COMPANION_SCOPE, GraphKeys.LOCAL_VARIABLES)
            self.companions[local] = companion

    def check_made(self, variables: list[Variable]) -> None:
        if strangers := [each.op.name for each in variables if each not in self.centres]:
            raise ValueError(
                f"{strangers} were not made by this {type(self).__name__}. Build the model with "
                "tf.get_variable under tf.variable_scope(..., custom_getter=getter)."
            )

    def copy_from_centres(self) -> Operation:
        return ops.group(*[local.assign(centre) for local, centre in self.centres.items()])


class ElasticAverageCustomGetter(ModelAverageCustomGetter):
    _COMPANION_SCOPE = "local_center_variable"


class AGNCustomGetter(ModelAverageCustomGetter):
    _COMPANION_SCOPE = "grad_variable"


@contextlib.contextmanager
def new_variables_local() -> Iterator[None]:
    """For the slots of local copies, which the chief can neither initialize nor save."""
    shared = get_collection_ref(GraphKeys.GLOBAL_VARIABLES)
    count = len(shared)
    yield
    get_collection_ref(GraphKeys.LOCAL_VARIABLES).extend(shared[count:])
    del shared[count:]


class InitializingHook(SessionRunHook):
    def __init__(self, build: Callable[[], Operation]) -> None:
        self._build = build

    def begin(self) -> None:
        self._op = self._build()

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._op)
