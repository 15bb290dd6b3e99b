"""tf.keras"""

from evergraph.nn.models.model import Model
from evergraph.nn.models.sequential import Sequential
from evergraph.nn.models.topology import Input
from evergraph.v1.keras import layers  # A saved model names its layers' classes.

__version__ = "2.2.4-tf"
