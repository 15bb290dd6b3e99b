"""tf.contrib.session_bundle.exporter"""

from evergraph.saving.saved_model.bundle_exporter import (
    Exporter,
    classification_signature,
    generic_signature,
    gfile_copy_callback,
    regression_signature,
)
