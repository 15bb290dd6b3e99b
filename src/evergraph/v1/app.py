"""`tf.app`."""

from evergraph.base.app import run
from evergraph.v1 import flags
