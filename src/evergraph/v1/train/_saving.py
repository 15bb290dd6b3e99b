"""Checkpoints, and the protocol buffers of `tf.train`."""

from evergraph.formats.checkpoint_state import (
    generate_checkpoint_state_proto,
    get_checkpoint_state,
    latest_checkpoint,
    update_checkpoint_state,
)
from evergraph.formats.checkpoints import (
    checkpoint_exists,
    get_checkpoint_mtimes,
    open_checkpoint as NewCheckpointReader,
    remove_checkpoint,
)
from evergraph.formats.events import summary_iterator
from evergraph.formats.protos import (
    BytesList,
    ClusterDef,
    Example,
    Feature,
    FeatureList,
    FeatureLists,
    Features,
    FloatList,
    Int64List,
    JobDef,
    SaverDef,
    SequenceExample,
    ServerDef,
)
from evergraph.saving.checkpoint import Checkpoint, CheckpointManager
from evergraph.saving.checkpoint_utils import (
    checkpoints_iterator,
    init_from_checkpoint,
    list_variables,
    load_checkpoint,
    load_variable,
)
from evergraph.saving.graph_io import write_graph
from evergraph.saving.saver import Saver
from evergraph.saving.warm_starting import VocabInfo, warm_start
