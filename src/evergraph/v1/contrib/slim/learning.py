"""slim.learning"""

from evergraph.contrib.slim.learning import (
    add_gradients_summaries,
    create_train_op,
    train,
    train_step,
)
from evergraph.contrib.training.steps import clip_gradient_norms, multiply_gradients
