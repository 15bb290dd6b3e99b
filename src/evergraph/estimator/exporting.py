"""Writing an Estimator's SavedModel, and choosing which evaluations get one."""

import abc
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from typing import Any

from evergraph.base import errors, gfile, logging
from evergraph.estimator import results
from evergraph.estimator.signatures import signature_defs
from evergraph.formats import files
from evergraph.graph import GraphKeys, get_collection
from evergraph.saving.saved_model.builder import SavedModelBuilder
from evergraph.saving.saved_model.constants import SERVING
from evergraph.saving.saver import Saver
from evergraph.session.session import Session
from evergraph.train.scaffold import Scaffold


def _versions(folder: str) -> list[int]:
    return sorted(int(name) for name in os.listdir(folder) if name.isdecimal() and len(name) == 10)


def keep_newest(folder: Any, count: int | None) -> None:
    if count is not None:
        for version in _versions(base := files.as_path(folder))[:-count]:
            shutil.rmtree(os.path.join(base, str(version)))


def write_saved_model(
    base: Any,
    receiver: Any,
    spec: Any,
    checkpoint: Any,
    config: Any,
    assets_extra: dict[str, str],
    as_text: bool,
    strip_default_attrs: bool,
) -> bytes:
    """The model gets its name only when it is whole, since a server may be watching `base`."""
    gfile.makedirs(base := files.as_path(base))
    saver = spec.scaffold.saver or Saver(sharded=True)
    main_op = spec.scaffold.local_init_op or Scaffold.default_local_init_op()
    with tempfile.TemporaryDirectory(prefix="temp-", dir=base) as staging:
        builder = SavedModelBuilder(written := os.path.join(staging, "model"))
        with Session(config=config) as session:
            try:
                saver.restore(session, checkpoint)
            except errors.NotFoundError as error:
                raise ValueError(
                    f"Could not load all requested variables from checkpoint: {error}"
                ) from None
            builder.add_meta_graph_and_variables(
                session,
                [SERVING],
                signature_defs(receiver, spec.export_outputs),
                get_collection(GraphKeys.ASSET_FILEPATHS),
                main_op=main_op,
                strip_default_attrs=strip_default_attrs,
                saver=saver,
            )
        builder.save(as_text)
        for name, source in assets_extra.items():
            target = os.path.join(written, "assets.extra", files.as_path(name))
            gfile.makedirs(os.path.dirname(target))
            gfile.copy(source, target)
        version = max([int(time.time()), *(each + 1 for each in _versions(base))])
        os.rename(written, folder := os.path.join(base, str(version)))
    logging.info("SavedModel written to: %s", folder)
    return os.fsencode(folder)


class Exporter(abc.ABC):
    @property
    @abc.abstractmethod
    def name(self) -> str:
        """The folder, under the model's `export`, that this exporter writes in."""

    @abc.abstractmethod
    def export(
        self,
        estimator: Any,
        export_path: Any,
        checkpoint_path: Any,
        eval_result: Any,
        is_the_final_export: bool,
    ) -> Any:
        """Called after each evaluation. Gives the folder written, if any was."""


class LatestExporter(Exporter):
    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Any,
        assets_extra: Any = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        if exports_to_keep is not None and exports_to_keep <= 0:
            raise ValueError("`exports_to_keep`, if provided, must be positive number")
        self._name, self._exports_to_keep = name, exports_to_keep
        self._arguments = serving_input_receiver_fn, assets_extra, as_text

    @property
    def name(self) -> str:
        return self._name

    def _is_wanted(self, estimator: Any, eval_result: Any, is_final: bool) -> bool:
        return True

    def export(
        self,
        estimator: Any,
        export_path: Any,
        checkpoint_path: Any,
        eval_result: Any,
        is_the_final_export: bool,
    ) -> bytes | None:
        if not self._is_wanted(estimator, eval_result, is_the_final_export):
            return None
        written = estimator.export_saved_model(export_path, *self._arguments, checkpoint_path)
        keep_newest(export_path, self._exports_to_keep)
        return written


class FinalExporter(LatestExporter):
    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Any,
        assets_extra: Any = None,
        as_text: bool = False,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, None)

    def _is_wanted(self, estimator: Any, eval_result: Any, is_final: bool) -> bool:
        return is_final


def _loss_smaller(best_eval_result: Any, current_eval_result: Any) -> bool:
    return bool(best_eval_result["loss"] > current_eval_result["loss"])


class BestExporter(LatestExporter):
    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: Any = None,
        event_file_pattern: str | None = "eval/*.tfevents.*",
        compare_fn: Callable[..., bool] = _loss_smaller,
        assets_extra: Any = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        if not callable(compare_fn):
            raise ValueError("`compare_fn` must be a function.")
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, exports_to_keep)
        self._event_file_pattern, self._compare_fn = event_file_pattern, compare_fn
        self._model_dir = self._best_eval_result = None

    def _beats_best(self, result: Any) -> bool:
        best = self._best_eval_result
        if best is None or self._compare_fn(best_eval_result=best, current_eval_result=result):
            self._best_eval_result = result
            return True
        return False

    def _is_wanted(self, estimator: Any, eval_result: Any, is_final: bool) -> bool:
        if self._model_dir != estimator.model_dir and self._event_file_pattern:
            self._model_dir = estimator.model_dir
            recorded = results.read(os.path.join(estimator.model_dir, self._event_file_pattern))
            for step, earlier in recorded.items():
                if step != eval_result.get(GraphKeys.GLOBAL_STEP):
                    self._beats_best(earlier)
        return self._beats_best(eval_result)
