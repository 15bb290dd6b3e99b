"""tf.nn.rnn_cell."""

from evergraph.contrib.rnn.wrappers import (
    EmbeddingWrapper,
    InputProjectionWrapper,
    OutputProjectionWrapper,
)
from evergraph.nn.rnn.base import RNNCell
from evergraph.nn.rnn.cells import BasicLSTMCell, BasicRNNCell, GRUCell, LSTMCell, LSTMStateTuple
from evergraph.nn.rnn.linear import linear as _linear
from evergraph.nn.rnn.wrappers import DeviceWrapper, DropoutWrapper, MultiRNNCell, ResidualWrapper
from evergraph.ops import sigmoid, tanh
