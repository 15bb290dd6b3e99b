"""tf.contrib.session_bundle.exporter"""

from evergraph.train.saved_model.bundle_exporter import (
    Exporter,
    classification_signature,
    generic_signature,
    gfile_copy_callback,
    regression_signature,
)
