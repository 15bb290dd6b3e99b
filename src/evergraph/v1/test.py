"""tf.test"""

from evergraph.gradients import compute_gradient, compute_gradient_error
