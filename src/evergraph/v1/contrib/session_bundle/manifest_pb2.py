"""tf.contrib.session_bundle.manifest_pb2"""

from evergraph.formats.protos import (
    AssetFile,
    ClassificationSignature,
    GenericSignature,
    RegressionSignature,
    Signature,
    Signatures,
    TensorBinding,
)
