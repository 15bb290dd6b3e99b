"""Names that 0.12 had."""

from evergraph.nn.rnn.static import (
    static_bidirectional_rnn as bidirectional_rnn,
    static_rnn as rnn,
    static_state_saving_rnn as state_saving_rnn,
)
from evergraph.v1.contrib import legacy_seq2seq as seq2seq
