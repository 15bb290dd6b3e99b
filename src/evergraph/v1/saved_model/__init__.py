"""tf.saved_model"""

from evergraph.saving.saved_model.builder import (
    SavedModelBuilder as Builder,
    main_op_with_restore,
    simple_save,
)
from evergraph.saving.saved_model.loader import maybe_saved_model_directory as contains_saved_model
from evergraph.v1.saved_model.constants import *
from evergraph.v1.saved_model.loader import *
from evergraph.v1.saved_model.signature_constants import *
from evergraph.v1.saved_model.signature_def_utils import *
from evergraph.v1.saved_model.tag_constants import *
from evergraph.v1.saved_model.utils import *
