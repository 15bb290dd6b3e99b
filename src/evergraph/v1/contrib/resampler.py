"""tf.contrib.resampler."""

from evergraph.ops.images.sampling import resampler
