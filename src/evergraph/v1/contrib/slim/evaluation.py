"""slim.evaluation"""

from evergraph.contrib.slim.evaluation import evaluate_once, evaluation, evaluation_loop
from evergraph.saving.checkpoint_utils import checkpoints_iterator, wait_for_new_checkpoint
