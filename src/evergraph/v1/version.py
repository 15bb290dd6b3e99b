"""`tf.version`."""

from evergraph.base.compat import (
    COMPILER_VERSION,
    GIT_VERSION,
    GRAPH_DEF_VERSION,
    GRAPH_DEF_VERSION_MIN_CONSUMER,
    GRAPH_DEF_VERSION_MIN_PRODUCER,
)
from evergraph.base.releases import version as _version

VERSION = _version()
