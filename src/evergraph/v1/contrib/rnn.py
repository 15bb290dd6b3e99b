"""tf.contrib.rnn."""

from evergraph.contrib.rnn.blocks import (
    FusedRNNCell,
    FusedRNNCellAdaptor,
    GRUBlockCell,
    GRUBlockCellV2,
    LSTMBlockCell,
    LSTMBlockFusedCell,
    TimeReversedFusedRNN,
)
from evergraph.contrib.rnn.lstms import (
    Conv1DLSTMCell,
    Conv2DLSTMCell,
    Conv3DLSTMCell,
    ConvLSTMCell,
    CoupledInputForgetGateLSTMCell,
    GLSTMCell,
    IndyLSTMCell,
    LayerNormBasicLSTMCell,
    NASCell,
    PhasedLSTMCell,
)
from evergraph.contrib.rnn.simple_cells import (
    IndRNNCell,
    IndyGRUCell,
    IntersectionRNNCell,
    SRUCell,
    UGRNNCell,
)
from evergraph.contrib.rnn.stacks import stack_bidirectional_dynamic_rnn, stack_bidirectional_rnn
from evergraph.contrib.rnn.wrappers import (
    AttentionCellWrapper,
    CompiledWrapper,
    EmbeddingWrapper,
    HighwayWrapper,
    InputProjectionWrapper,
    OutputProjectionWrapper,
)
from evergraph.nn.rnn.base import LayerRNNCell, RNNCell
from evergraph.nn.rnn.cells import BasicLSTMCell, BasicRNNCell, GRUCell, LSTMCell, LSTMStateTuple
from evergraph.nn.rnn.static import static_bidirectional_rnn, static_rnn, static_state_saving_rnn
from evergraph.nn.rnn.stepping import best_effort_input_batch_size, transpose_batch_time
from evergraph.nn.rnn.wrappers import DeviceWrapper, DropoutWrapper, MultiRNNCell, ResidualWrapper
from evergraph.v1.nn import rnn_cell as core_rnn_cell
