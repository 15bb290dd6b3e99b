import numpy as np
import pytest
from checks import assert_close

import evergraph.v1 as tf

layers = tf.keras.layers


def test_time_distributed_passes_masks_between_the_layers_that_it_wraps():
    model = tf.keras.Sequential([
        layers.TimeDistributed(layers.Embedding(9, 4, mask_zero=True), input_shape=(None, None)),
        layers.TimeDistributed(layers.GRU(3)),
        layers.GRU(2),
    ])  # fmt: skip
    words = np.array([[[1, 2], [3, 4]]])
    padded = np.pad(words, [(0, 0), (0, 2), (0, 3)])
    assert_close(model.predict(padded), model.predict(words))


def test_time_distributed_gives_the_mask_of_a_model_that_it_wraps():
    inner = tf.keras.Sequential([layers.Embedding(9, 4, mask_zero=True, input_shape=(None,))])
    y = layers.TimeDistributed(inner)(tf.constant([[[1, 0], [0, 2]]]))
    assert tf.keras.backend.eval(y._keras_mask).tolist() == [[[True, False], [False, True]]]


def test_bidirectional_refuses_a_backward_layer_that_goes_forward():
    with pytest.raises(ValueError, match="go_backwards"):
        layers.Bidirectional(layers.GRU(2), backward_layer=layers.GRU(2))


def test_compile_passes_its_other_arguments_to_each_run():
    scale, runs, metadata = tf.placeholder(tf.float32, []), tf.Variable(0), tf.RunMetadata()
    model = tf.keras.Sequential([layers.Lambda(lambda x: x * scale, input_shape=(1,))])
    tf.keras.backend.get_session().run(runs.initializer)
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    model.compile(
        "sgd", "mae", run_eagerly=False, feed_dict={scale: 3.0}, fetches=[runs.assign_add(1)],
        options=options, run_metadata=metadata,
    )  # fmt: skip
    assert model.test_on_batch(np.ones((1, 1)), np.zeros((1, 1))) == 3
    assert tf.keras.backend.get_session().run(runs) == 1
    assert metadata.step_stats.dev_stats
