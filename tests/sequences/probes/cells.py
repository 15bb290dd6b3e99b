"""Each cell and wrapper, run for a few steps."""

from sequences.probing import batch, cells, probe, weights


def run(tf, cell):
    return tf.nn.dynamic_rnn(cell, batch(tf, 2, 3, 4), [3, 2], dtype=tf.float32)


@probe(
    plain=lambda c: c.BasicRNNCell(3),
    gru=lambda c: c.GRUCell(3),
    basic_lstm=lambda c: c.BasicLSTMCell(3, forget_bias=0.3),
    joined_state=lambda c: c.BasicLSTMCell(3, state_is_tuple=False),
    lstm=lambda c: c.LSTMCell(3),
    full_lstm=lambda c: c.LSTMCell(3, use_peepholes=True, cell_clip=0.4, num_proj=2, proj_clip=0.1),
    shards=lambda c: c.LSTMCell(3, num_proj=2, num_unit_shards=2, num_proj_shards=2),
    stack=lambda c: c.MultiRNNCell([c.GRUCell(3), c.BasicLSTMCell(2)]),
    joined_stack=lambda c: c.MultiRNNCell([c.GRUCell(3), c.GRUCell(2)], state_is_tuple=False),
    one_cell_twice=lambda c: c.MultiRNNCell([c.BasicLSTMCell(4)] * 2),
    dropout=lambda c: c.DropoutWrapper(c.GRUCell(3), 1.0, 1.0),
    projections=lambda c: c.OutputProjectionWrapper(c.InputProjectionWrapper(c.GRUCell(3), 2), 5),
)
def core_cell(tf, make):
    return run(tf, make(cells(tf)))


@probe(
    block_lstm=lambda c: c.LSTMBlockCell(3, 0.5),
    block_gru=lambda c: c.GRUBlockCell(3),
    layer_norm=lambda c: c.LayerNormBasicLSTMCell(3),
    no_layer_norm=lambda c: c.LayerNormBasicLSTMCell(3, layer_norm=False),
    coupled=lambda c: c.CoupledInputForgetGateLSTMCell(3, True, num_proj=2, state_is_tuple=True),
    attention=lambda c: c.AttentionCellWrapper(c.GRUBlockCell(3), 2, 5, 4, state_is_tuple=True),
)
def contrib_cell(tf, make):
    return run(tf, make(tf.contrib.rnn))


@probe(
    "1.8",
    clipped_block=lambda c: c.LSTMBlockCell(3, cell_clip=0.2, use_peephole=True),
    grouped=lambda c: c.GLSTMCell(4, num_proj=2, number_of_groups=2),
    nas=lambda c: c.NASCell(3, 2, True),
    update_gate=lambda c: c.UGRNNCell(3),
    intersection=lambda c: c.IntersectionRNNCell(4, 4),
    residual=lambda c: c.ResidualWrapper(c.GRUCell(4)),
    highway=lambda c: c.HighwayWrapper(c.GRUCell(4), False),
    device=lambda c: c.DeviceWrapper(c.GRUCell(3), "/cpu:0"),
    named=lambda c: c.MultiRNNCell([c.GRUCell(3, name="a"), c.LSTMCell(3, name="b")]),
)
def later_cell(tf, make):
    return run(tf, make(tf.contrib.rnn))


@probe(
    "1.15",
    sru=lambda c: c.SRUCell(4),
    ind=lambda c: c.IndRNNCell(3),
    indy_gru=lambda c: c.IndyGRUCell(3),
    indy_lstm=lambda c: c.IndyLSTMCell(3),
    normalized_coupled=lambda c: c.CoupledInputForgetGateLSTMCell(3, layer_norm=True),
)
def last_cell(tf, make):
    return run(tf, make(tf.contrib.rnn))


@probe("1.8", lstm="CudnnCompatibleLSTMCell", gru="CudnnCompatibleGRUCell")
def cudnn_compatible(tf, name):
    return run(tf, getattr(tf.contrib.cudnn_rnn, name)(3))


@probe("1.8")
def convolutional_cell(tf):
    cell = tf.contrib.rnn.ConvLSTMCell(2, [3, 3, 2], 2, [2, 2])
    return tf.nn.dynamic_rnn(cell, batch(tf, 2, 2, 3, 3, 2), dtype=tf.float32)


@probe()
def fused_cell(tf):
    cell = tf.contrib.rnn.LSTMBlockFusedCell(3, use_peephole=True)
    backward = tf.contrib.rnn.TimeReversedFusedRNN(cell)
    outputs, state = backward(batch(tf, 3, 2, 4), dtype=tf.float32, sequence_length=[3, 2])
    return outputs, state[0], state[1]


@probe()
def cell_called_by_hand(tf):
    cell = cells(tf).MultiRNNCell([cells(tf).BasicLSTMCell(3) for _ in range(2)])
    state = cell.zero_state(2, tf.float32)
    with tf.variable_scope("RNN"):
        for step in range(2):
            if step:
                tf.get_variable_scope().reuse_variables()
            output, state = cell(batch(tf, 2, 4, seed=step), state)
    return output, state


@probe()
def cell_given_a_scope(tf):
    cell = cells(tf).GRUCell(3)
    return cell(batch(tf, 2, 4), batch(tf, 2, 3), scope="mine")


@probe()
def own_cell(tf):
    class Leaky(cells(tf).RNNCell):
        state_size = output_size = property(lambda self: 3)

        def __init__(self):
            self.inner = cells(tf).GRUCell(3)

        def __call__(self, inputs, state, scope=None):
            with tf.variable_scope(scope or type(self).__name__):
                output = self.inner(inputs, state)[0] + weights(tf, "leak", 3) * state
            return output, output

    return run(tf, Leaky())


@probe("1.8")
def own_cell_with_call(tf):
    class MyCell(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = property(lambda self: 3)

        def call(self, inputs, state):
            output = tf.layers.dense(inputs, 3) + tf.layers.dense(state, 3, tf.tanh)
            return output, output * weights(tf, "gain", 3)

    cell = MyCell()
    first = run(tf, cell)
    assert len(cell.trainable_variables) == 5
    return first


@probe("1.15")
def phased_cell(tf):
    cell = tf.contrib.rnn.PhasedLSTMCell(6, use_peepholes=True)
    return tf.nn.dynamic_rnn(cell, (batch(tf, 2, 3, 1), batch(tf, 2, 3, 4)), dtype=tf.float32)
