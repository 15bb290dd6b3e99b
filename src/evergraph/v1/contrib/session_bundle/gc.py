"""tf.contrib.session_bundle.gc"""

from evergraph.saving.saved_model.bundle_exporter import Path, largest_export_versions
