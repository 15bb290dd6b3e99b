"""tf.contrib.image."""

from evergraph.ops.images.regions import bipartite_match, connected_components
from evergraph.ops.images.sampling import interpolate_spline, sparse_image_warp
from evergraph.ops.images.warping import (
    angles_to_projective_transforms,
    compose_transforms,
    dense_image_warp,
    flat_transforms_to_matrices,
    matrices_to_flat_transforms,
    rotate,
    transform,
    translate,
    translations_to_projective_transforms,
)
