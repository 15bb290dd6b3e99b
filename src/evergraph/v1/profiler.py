"""tf.profiler."""

from evergraph.profiler.options import ProfileOptionBuilder
from evergraph.profiler.reports import profile
