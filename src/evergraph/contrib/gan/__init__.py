"""tf.contrib.gan, which releases 1.4 to 1.14 had."""
