"""GPflow 1 refuses to import unless each tf.train optimizer derives directly from Optimizer."""

import tensorflow as tf

names = [n for n in dir(tf.train) if n.endswith("Optimizer") and n != "Optimizer"]
print([n for n in names if getattr(tf.train, n).__base__ is not tf.train.Optimizer])
