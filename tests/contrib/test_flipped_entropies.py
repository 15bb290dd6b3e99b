import numpy as np

import evergraph.v1 as tf


def test_logits_come_first():
    nn, logits = tf.contrib.nn, np.log([[1.0, 3.0]])
    found = tf.Session().run(
        [
            nn.deprecated_flipped_softmax_cross_entropy_with_logits(logits, [[0.0, 1.0]]),
            nn.deprecated_flipped_sparse_softmax_cross_entropy_with_logits(logits, [0]),
            nn.deprecated_flipped_sigmoid_cross_entropy_with_logits(logits[0], np.ones(2)),
        ]
    )
    np.testing.assert_allclose(np.concatenate(found), -np.log([0.75, 0.25, 0.5, 0.75]))
