"""The rows for `tensorflow.python.training`, `summary` and `profiler`."""

from evergraph.namespaces.internal_paths.common import GENERATED, PROTOS, Sources, rows

_META_NAME = "evergraph.formats.checkpoints:meta_graph_filename=meta_graph_path"

ROWS: dict[str, Sources] = {
    **rows("python.summary", "summary writer.writer writer.writer_cache", "summary"),
    "python.summary.summary_iterator": ("train:summary_iterator",),
    **rows(
        "python.training",
        """adadelta adagrad adagrad_da proximal_adagrad proximal_gradient_descent basic_loops
        warm_starting_util adam basic_session_run_hooks checkpoint_utils
        coordinator ftrl gradient_descent input learning_rate_decay momentum
        optimizer rmsprop server_lib session_manager session_run_hook supervisor
        sync_replicas_optimizer training""",
        "train",
    ),
    **rows("python.training", "queue_runner queue_runner_impl", "train"),
    "python.training.monitored_session": (
        "train",
        "evergraph.train.monitored_session:_HookedSession=_Hooked,_WrappedSession=_Wrapped,"
        "_CoordinatedSession=_Coordinated,_RecoverableSession=_Recovering,_MonitoredSession",
    ),
    "python.training.training_util": (
        "train",
        "evergraph.train.global_step:_get_or_create_global_step_read=global_step_read,"
        "_get_global_step_read=global_step_read,_increment_global_step=increment_global_step",
    ),
    "python.training.evaluation": (
        "evergraph.train.evaluation:_get_or_create_eval_step=get_or_create_eval_step,"
        "_StopAfterNEvalsHook=StopAfterNEvalsHook,_evaluate_once=evaluate_once",
    ),
    "python.training.device_setter": (
        "train:replica_device_setter",
        "evergraph.train.device_setter:STANDARD_PS_OPS,_RoundRobinStrategy=RoundRobinStrategy",
    ),
    **rows("python.profiler", "model_analyzer option_builder", "profiler"),
    "python.training.checkpoint_state_pb2": (PROTOS,),
    "python.training.moving_averages": (
        "train:ExponentialMovingAverage",
        "evergraph.train.moving_averages:assign_moving_average,weighted_moving_average",
    ),
    "python.training.checkpoint_management": ("train", _META_NAME),
    "python.training.saver": (
        "train",
        _META_NAME,
        "evergraph.saving:BaseSaverBuilder",
        "evergraph.train.scaffold:_get_saver_or_default=default_saver",
    ),
    "python.training.slot_creator": (
        "evergraph.train.slot_creator:create_slot,create_slot_with_initializer,create_zeros_slot",
    ),
    "python.training.summary_io": (
        "summary:SummaryWriter=FileWriter,SummaryWriterCache=FileWriterCache",
        "train:summary_iterator",
    ),
    **rows("python.training", "gen_training_ops training_ops", GENERATED),
}
