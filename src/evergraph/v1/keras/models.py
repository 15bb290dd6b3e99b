"""tf.keras.models"""

from evergraph.nn.models.configs import model_from_config, model_from_json
from evergraph.nn.models.hdf5 import load_model
from evergraph.nn.models.model import Model
from evergraph.nn.models.sequential import Sequential, clone_model

save_model = Model.save
