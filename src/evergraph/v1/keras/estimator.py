"""tf.keras.estimator"""

from evergraph.estimator.from_keras import model_to_estimator
