"""tf.contrib.training"""

from evergraph.contrib.training.bucketing import bucket, bucket_by_sequence_length
from evergraph.contrib.training.hparams import HParams, parse_values
from evergraph.contrib.training.sampling import (
    rejection_sample,
    resample_at_rate,
    stratified_sample,
    weighted_resample,
)
from evergraph.contrib.training.steps import (
    add_gradients_summaries,
    clip_gradient_norms,
    clip_gradient_norms_fn,
    create_train_op,
    multiply_gradients,
    train,
)
from evergraph.data.queue_runner import FeedingQueueRunner
from evergraph.saving.checkpoint_utils import checkpoints_iterator, wait_for_new_checkpoint
from evergraph.train.device_setter import (
    GreedyLoadBalancingStrategy,
    RandomStrategy,
    byte_size_load_fn,
)
from evergraph.train.evaluation import (
    StopAfterNEvalsHook,
    SummaryAtEndHook,
    evaluate_once,
    evaluate_repeatedly,
    get_or_create_eval_step,
)
