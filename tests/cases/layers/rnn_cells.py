"""One step of each cell with known weights fixes its variable names, gate order and forget bias."""

import numpy as np
import tensorflow as tf

cells = tf.nn.rnn_cell
nest = tf.contrib.framework.nest
for name, make in [
    ("rnn", lambda: cells.BasicRNNCell(2)),
    ("gru", lambda: cells.GRUCell(2)),
    ("lstm", lambda: cells.BasicLSTMCell(2)),
    ("lstm flat", lambda: cells.BasicLSTMCell(2, forget_bias=0.0, state_is_tuple=False)),
    ("peepholes", lambda: cells.LSTMCell(2, use_peepholes=True, num_proj=1, cell_clip=0.4)),
]:
    with tf.Graph().as_default(), tf.Session() as sess:
        rng = np.random.RandomState(4)
        cell = make()
        state = nest.map_structure(lambda zeros: zeros + 0.5, cell.zero_state(1, tf.float32))
        output, state = cell(tf.constant([[1.0, -0.5, 0.25]]), state)
        print(name, cell.state_size, cell.output_size)
        sess.run(tf.global_variables_initializer())
        for v in tf.global_variables():
            print(
                "  ",
                v.op.name,
                v.shape.as_list(),
                sess.run(v).tolist() if "bias" in v.name else "random",
            )
            v.load(rng.normal(size=v.shape.as_list()))
        print(
            "  ",
            sess.run(output).tolist(),
            [part.tolist() for part in sess.run(nest.flatten(state))],
        )
