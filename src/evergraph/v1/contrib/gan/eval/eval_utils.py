"""tf.contrib.gan.eval.eval_utils."""

from evergraph.contrib.gan.evaluation import image_grid, image_reshaper
