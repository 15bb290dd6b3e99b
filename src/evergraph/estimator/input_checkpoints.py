"""A hook that saves how far an Estimator's input has come, apart from the model."""

from typing import Any

from evergraph.data.iterators import saveable_of
from evergraph.formats.checkpoint_state import latest_checkpoint
from evergraph.graph import get_collection
from evergraph.saving.saver import Saver
from evergraph.train.global_step import get_global_step
from evergraph.train.hooks.base import SecondOrStepTimer, SessionRunArgs, SessionRunHook


class CheckpointInputPipelineHook(SessionRunHook):
    def __init__(self, estimator: Any) -> None:
        config = estimator.config
        is_one_of_many = config.num_worker_replicas > 1
        self._name = f"input_{config.task_type}_{config.task_id}" if is_one_of_many else "input"
        self._folder, self._state_file = estimator.model_dir, f"checkpoint_{self._name}"
        self._timer = SecondOrStepTimer(config.save_checkpoints_secs, config.save_checkpoints_steps)

    def begin(self) -> None:
        self._saver = Saver(list(map(saveable_of, get_collection("iterators"))))
        self._step, self._is_restored = get_global_step(), False
        self._timer.reset()

    def before_run(self, run_context: Any) -> SessionRunArgs:
        # Not before now: the hook that initializes the iterator may come after this one.
        if not self._is_restored:
            self._is_restored = True
            if path := latest_checkpoint(self._folder, self._state_file):
                self._saver.restore(run_context.session, path)
            self._timer.update_last_triggered_step(run_context.session.run(self._step))
        return SessionRunArgs(self._step)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self._timer.should_trigger_for_step(run_values.results):
            self._timer.update_last_triggered_step(run_values.results)
            self.end(run_context.session)

    def end(self, session: Any) -> None:
        if self._is_restored:
            prefix = f"{self._folder}/{self._name}.ckpt"
            self._saver.save(session, prefix, self._step, self._state_file, write_meta_graph=False)
