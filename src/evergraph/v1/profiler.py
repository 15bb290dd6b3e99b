"""tf.profiler."""

from evergraph.train.profiler.options import ProfileOptionBuilder
from evergraph.train.profiler.reports import profile
