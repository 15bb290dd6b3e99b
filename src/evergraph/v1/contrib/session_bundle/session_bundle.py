"""tf.contrib.session_bundle.session_bundle"""

from evergraph.saving.saved_model.loader import (
    load_session_bundle_from_path,
    maybe_session_bundle_dir,
)
