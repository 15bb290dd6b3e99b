"""tf.contrib.session_bundle.gc"""

from evergraph.train.saved_model.bundle_exporter import Path, largest_export_versions
