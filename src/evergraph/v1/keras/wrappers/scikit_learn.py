"""tf.keras.wrappers.scikit_learn."""

from evergraph.keras.scikit_learn import BaseWrapper, KerasClassifier, KerasRegressor
