"""The functions that run a cell over a sequence."""

from sequences.probing import batch, cells, is_oldest, numbers, probe


def steps(tf, count=3):
    return [batch(tf, 2, 4, seed=step) for step in range(count)]


def lengths(tf):
    return tf.constant([3, 1], tf.int64)


@probe()
def static(tf):
    unroll = tf.nn.rnn if is_oldest(tf) else tf.contrib.rnn.static_rnn
    return unroll(cells(tf).LSTMCell(3), steps(tf), None, tf.float32, lengths(tf))


@probe()
def static_both_ways(tf):
    unroll = tf.nn.bidirectional_rnn if is_oldest(tf) else tf.contrib.rnn.static_bidirectional_rnn
    pair = cells(tf).GRUCell(3), cells(tf).GRUCell(2)
    return unroll(*pair, steps(tf), dtype=tf.float32, sequence_length=lengths(tf))


@probe(default=None, named="encoder")
def dynamic_both_ways(tf, scope):
    pair = cells(tf).GRUCell(3), cells(tf).BasicLSTMCell(2)
    x = batch(tf, 2, 4, 4)
    return tf.nn.bidirectional_dynamic_rnn(*pair, x, lengths(tf), dtype=tf.float32, scope=scope)


@probe()
def one_cell_both_ways(tf):
    cell, x = cells(tf).GRUCell(3), batch(tf, 2, 4, 4)
    return tf.nn.bidirectional_dynamic_rnn(cell, cell, x, lengths(tf), dtype=tf.float32)


@probe()
def time_major_with_state(tf):
    x, state = tf.constant(numbers(3, 2, 4)), batch(tf, 2, 3)
    return tf.nn.dynamic_rnn(cells(tf).GRUCell(3), x, [0, 2], state, time_major=True)


@probe()
def shared_by_reuse(tf):
    results = []
    for index in range(2):
        with tf.variable_scope("tower", reuse=index > 0):
            cell = cells(tf).MultiRNNCell([cells(tf).GRUCell(3), cells(tf).LSTMCell(2)])
            results += tf.nn.dynamic_rnn(cell, batch(tf, 2, 3, 4, seed=index), dtype=tf.float32)
    return results


@probe()
def one_cell_in_two_scopes(tf):
    cell, x = cells(tf).GRUCell(3), batch(tf, 2, 3, 4)
    return [tf.nn.dynamic_rnn(cell, x, dtype=tf.float32, scope=name) for name in ("a", "b")]


@probe(without="1.0", static=False, dynamic=True)
def stacked_both_ways(tf, is_dynamic):
    forward, backward = ([cells(tf).GRUCell(size) for size in (3, 2)] for _ in range(2))
    rnn = tf.contrib.rnn
    stack = rnn.stack_bidirectional_dynamic_rnn if is_dynamic else rnn.stack_bidirectional_rnn
    x = batch(tf, 2, 3, 4) if is_dynamic else steps(tf)
    return stack(forward, backward, x, dtype=tf.float32, sequence_length=lengths(tf))


@probe()
def raw(tf):
    cell = cells(tf).GRUCell(4)

    def loop(time, output, state, memo):
        finished = time >= tf.constant([3, 2])
        if output is None:
            return finished, tf.constant(numbers(2, 4)), cell.zero_state(2, tf.float32), None, None
        return finished, output * 2, state, output, None

    emitted, state, _ = tf.nn.raw_rnn(cell, loop)
    return emitted.pack() if is_oldest(tf) else emitted, state
