"""tf.train.experimental."""

from evergraph.saving.tracking import PythonState
