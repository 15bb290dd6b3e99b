"""tf.keras"""

from evergraph.keras.models.model import Model
from evergraph.keras.models.sequential import Sequential
from evergraph.keras.models.topology import Input
from evergraph.v1.keras import layers  # A saved model names its layers' classes.

__version__ = "2.2.4-tf"
