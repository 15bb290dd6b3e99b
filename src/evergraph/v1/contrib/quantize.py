"""tf.contrib.quantize"""

from evergraph.contrib.quantize.rewriting import (
    create_eval_graph,
    create_training_graph,
    experimental_create_eval_graph,
    experimental_create_training_graph,
)
