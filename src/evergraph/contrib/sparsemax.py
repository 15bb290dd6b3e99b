"""tf.contrib.sparsemax: the projection of logits on the simplex, and its loss."""

import math
from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, convert_to_tensor, name_scope


def sparsemax(logits: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "sparsemax", [logits]) as scope:
        z = convert_to_tensor(logits, name="logits")
        ranked = ops.sort(z, direction="DESCENDING")
        # Of the thresholds that would leave the k largest summing to one, the right one is highest.
        thresholds = (ops.cumsum(ranked, -1) - 1) / ops.cumsum(ops.ones_like(z), -1)
        threshold = ops.reduce_max(thresholds, -1, True)
        threshold = ops.where_v2(ops.is_finite(threshold), threshold, math.nan)
        return ops.maximum(z - threshold, 0, scope)


def sparsemax_loss(logits: Any, sparsemax: Any, labels: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "sparsemax_loss", [logits, sparsemax, labels]):
        z = convert_to_tensor(logits, name="logits")
        p, q = (convert_to_tensor(each, z.dtype) for each in (sparsemax, labels))
        # A class that is masked by an infinite logit has no share, and adds nothing.
        z = ops.where_v2((p > 0) | ops.not_equal(q, 0), z, 0)
        return ops.reduce_sum((p - q) * z + 0.5 * (q * q - p * p), -1)
