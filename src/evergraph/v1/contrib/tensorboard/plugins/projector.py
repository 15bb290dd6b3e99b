"""`tf.contrib.tensorboard.plugins.projector`."""

from evergraph.formats import protos as projector_config_pb2
from evergraph.formats.protos import EmbeddingInfo, ProjectorConfig, SpriteMetadata
from evergraph.summaries.writer import visualize_embeddings
