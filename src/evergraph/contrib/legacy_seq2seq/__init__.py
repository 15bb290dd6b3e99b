"""tf.contrib.legacy_seq2seq, which 0.12 called tf.nn.seq2seq."""
