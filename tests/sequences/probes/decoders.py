"""contrib.seq2seq: attention, helpers, beam search and the loss."""

from sequences.probing import batch, numbers, probe, weights

LENGTHS = [4, 2]


def decode(tf, cell, helper, **options):
    seq2seq = tf.contrib.seq2seq
    state = cell.zero_state(2, tf.float32)
    decoder = seq2seq.BasicDecoder(cell, helper, state, tf.layers.Dense(5))
    return seq2seq.dynamic_decode(decoder, **options)


def teacher(tf):
    return tf.contrib.seq2seq.TrainingHelper(batch(tf, 2, 3, 2), [2, 3])


@probe(
    "1.8",
    luong=lambda s, m: s.LuongAttention(3, m, LENGTHS),
    scaled=lambda s, m: s.LuongAttention(3, m, scale=True),
    bahdanau=lambda s, m: s.BahdanauAttention(2, m, LENGTHS),
    normalized=lambda s, m: s.BahdanauAttention(2, m, LENGTHS, normalize=True),
    monotonic=lambda s, m: s.BahdanauMonotonicAttention(2, m, LENGTHS),
    recursive=lambda s, m: s.LuongMonotonicAttention(3, m, scale=True, mode="recursive"),
    two=lambda s, m: [s.LuongAttention(3, m), s.BahdanauAttention(2, m)],
)
def attention(tf, make):
    seq2seq = tf.contrib.seq2seq
    mechanism = make(seq2seq, weights(tf, "memory", 2, 4, 3))
    sizes = [2, 3] if isinstance(mechanism, list) else 2
    cell = seq2seq.AttentionWrapper(tf.nn.rnn_cell.LSTMCell(3), mechanism, sizes, True)
    return decode(tf, cell, teacher(tf))


@probe("1.8")
def attention_under_dynamic_rnn(tf):
    seq2seq, rnn = tf.contrib.seq2seq, tf.contrib.rnn
    mechanism = seq2seq.BahdanauAttention(2, batch(tf, 2, 4, 3))
    attending = seq2seq.AttentionWrapper(rnn.GRUCell(3), mechanism, output_attention=False)
    cell = rnn.MultiRNNCell([rnn.OutputProjectionWrapper(attending, 2), rnn.GRUCell(2)])
    return tf.nn.dynamic_rnn(cell, batch(tf, 2, 3, 2), dtype=tf.float32)


@probe(
    "1.8",
    imputed={"impute_finished": True},
    time_major={"output_time_major": True, "scope": "mine"},
    cut_short={"maximum_iterations": 2},
)
def taught(tf, options):
    return decode(tf, tf.nn.rnn_cell.GRUCell(3), teacher(tf), **options)


@probe("1.15", **{f"until_{end}": end for end in (0, 2, 4)})
def greedy(tf, end):
    helper = tf.contrib.seq2seq.GreedyEmbeddingHelper(weights(tf, "table", 5, 2), [1, 3], end)
    return decode(tf, tf.nn.rnn_cell.GRUCell(3), helper, maximum_iterations=4)


@probe("1.8")
def never_sampled(tf):
    helper = tf.contrib.seq2seq.ScheduledEmbeddingTrainingHelper(
        batch(tf, 2, 3, 2), [2, 3], tf.constant(numbers(5, 2)), 0.0
    )
    return decode(tf, tf.nn.rnn_cell.GRUCell(3), helper)


@probe("1.8")
def always_own_output(tf):
    helper = tf.contrib.seq2seq.ScheduledOutputTrainingHelper(
        batch(tf, 2, 3, 5), [2, 3], 1.0, auxiliary_inputs=batch(tf, 2, 3, 1)
    )
    return decode(tf, tf.nn.rnn_cell.GRUCell(3), helper)


@probe(
    "1.15",
    plain={"end_token": 2},
    long={"end_token": 4, "length_penalty_weight": 1.5},
    covering={"end_token": 0, "coverage_penalty_weight": 0.4},
)
def beams(tf, options):
    seq2seq = tf.contrib.seq2seq
    memory = batch(tf, 2, 4, 3)
    if options["end_token"]:  # The history is put in the beams' order only if its width is open.
        memory = tf.placeholder_with_default(memory, [None, None, 3])
    memory, lengths = seq2seq.tile_batch((memory, tf.constant(LENGTHS)), 3)
    mechanism = seq2seq.LuongAttention(3, memory, lengths)
    cell = seq2seq.AttentionWrapper(tf.nn.rnn_cell.LSTMCell(3), mechanism, 2, True)
    decoder = seq2seq.BeamSearchDecoder(
        cell, weights(tf, "table", 5, 2), [1, 3], initial_state=cell.zero_state(6, tf.float32),
        beam_width=3, output_layer=tf.layers.Dense(5), **options,
    )  # fmt: skip
    outputs, state, lengths = seq2seq.dynamic_decode(decoder, maximum_iterations=5)
    history = state.cell_state.alignment_history
    history = history if options["end_token"] else history.stack()
    results = outputs.predicted_ids, *outputs[1], state.log_probs, state.lengths, history, lengths
    return [tf.stop_gradient(each) for each in results]


@probe("1.8", both=(True, True), steps=(True, False), rows=(False, True), none=(False, False))
def averaged_loss(tf, averages):
    shares = tf.constant([[1.0, 0.5, 0.0], [2.0, 0.0, 0.0]])
    logits, targets = weights(tf, "logits", 2, 3, 4), tf.constant([[0, 1, 2], [3, 3, 0]])
    return tf.contrib.seq2seq.sequence_loss(logits, targets, shares, *averages)


@probe("1.0", "1.0", plain=None, bahdanau="bahdanau", luong="luong")
def decoder_functions(tf, option):
    seq2seq, cell = tf.contrib.seq2seq, tf.contrib.rnn.LSTMCell(3)
    state = tf.contrib.rnn.LSTMStateTuple(batch(tf, 2, 3), batch(tf, 2, 3, seed=1))
    parts = seq2seq.prepare_attention(batch(tf, 2, 4, 3), option, 3) if option else ()
    kind = "attention" if option else "simple"
    train = getattr(seq2seq, kind + "_decoder_fn_train")(state, *parts)
    infer = getattr(seq2seq, kind + "_decoder_fn_inference")(
        lambda x: tf.matmul(x, numbers(3, 5)), state, *parts, weights(tf, "table", 5, 2), 1, 2, 3, 5
    )
    with tf.variable_scope("decoder") as scope:
        taught = seq2seq.dynamic_rnn_decoder(cell, train, batch(tf, 2, 3, 2), [2, 3], scope=scope)
        scope.reuse_variables()
        return taught, seq2seq.dynamic_rnn_decoder(cell, infer, scope=scope)
