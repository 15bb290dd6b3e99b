"""tf.contrib.staging"""

from evergraph.ops import StagingArea
