"""`tf.audio`."""

from evergraph.ops import decode_wav, encode_wav
