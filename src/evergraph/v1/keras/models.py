"""tf.keras.models"""

from evergraph.keras.models.configs import model_from_config, model_from_json, model_from_yaml
from evergraph.keras.models.model import Model
from evergraph.keras.models.saved_models import load_model
from evergraph.keras.models.sequential import Sequential, clone_model

save_model = Model.save
