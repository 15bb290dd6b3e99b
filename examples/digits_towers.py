"""An ordinary TensorFlow 1 program: two towers, moving averages and a checkpoint.

evergraph run examples/digits_towers.py --steps=1500
"""

import os
import tempfile

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

tf.app.flags.DEFINE_integer("num_gpus", 2, "How many towers to train.")
tf.app.flags.DEFINE_integer("batch_size", 32, "Images a tower in each step.")
tf.app.flags.DEFINE_integer("steps", 1500, "How many steps to train for.")
tf.app.flags.DEFINE_string("train_dir", None, "Where to keep the checkpoint; by default nowhere.")
FLAGS = tf.app.flags.FLAGS


def layer_variables(shape):
    with tf.device("/cpu:0"):
        weights = tf.get_variable("weights", shape, initializer=tf.variance_scaling_initializer(2))
        return weights, tf.get_variable("biases", shape[-1:], initializer=tf.zeros_initializer())


def inference(images, keep_prob):
    x = tf.reshape(images, [-1, 8, 8, 1])
    for index, channels in enumerate([32, 64]):
        with tf.variable_scope(f"conv{index}"):
            weights, biases = layer_variables([3, 3, int(x.shape[-1]), channels])
            x = tf.nn.relu(tf.nn.conv2d(x, weights, [1, 1, 1, 1], "SAME") + biases)
    x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    x = tf.nn.dropout(tf.reshape(x, [-1, 4 * 4 * 64]), keep_prob)
    with tf.variable_scope("logits"):
        return tf.nn.xw_plus_b(x, *layer_variables([4 * 4 * 64, 10]))


def train(images, labels, folder):
    tf.set_random_seed(0)
    global_step = tf.train.get_or_create_global_step()
    x = tf.placeholder(tf.float32, [FLAGS.num_gpus, None, 64])
    y = tf.placeholder(tf.int64, [FLAGS.num_gpus, None])
    optimizer = tf.train.AdamOptimizer(tf.train.exponential_decay(3e-3, global_step, 500, 0.5))

    losses, towers = [], []
    with tf.variable_scope(tf.get_variable_scope()):
        for i in range(FLAGS.num_gpus):
            with tf.device(f"/gpu:{i}"), tf.name_scope(f"tower_{i}"):
                losses.append(tf.losses.sparse_softmax_cross_entropy(y[i], inference(x[i], 0.5)))
                towers.append(optimizer.compute_gradients(losses[-1]))
                tf.get_variable_scope().reuse_variables()
    averaged = [(tf.reduce_mean([g for g, _ in pairs], 0), pairs[0][1]) for pairs in zip(*towers)]
    with tf.control_dependencies([optimizer.apply_gradients(averaged, global_step)]):
        step = tf.train.ExponentialMovingAverage(0.99).apply(tf.trainable_variables())
    loss = tf.reduce_mean(losses)

    saver, rng = tf.train.Saver(), np.random.RandomState(0)
    with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
        session.run(tf.global_variables_initializer())
        for number in range(1, FLAGS.steps + 1):
            batch = rng.randint(len(images), size=(FLAGS.num_gpus, FLAGS.batch_size))
            _, value = session.run([step, loss], {x: images[batch], y: labels[batch]})
            if number == 1 or number % 100 == 0:
                print(f"step {number:5}/{FLAGS.steps}  loss {value:.4f}", flush=True)
        saver.save(session, os.path.join(folder, "model.ckpt"), global_step)


def evaluate(images, labels, folder):
    """Builds the model again, and restores each variable's moving average in its place."""
    correct = tf.nn.in_top_k(inference(tf.constant(images), 1.0), labels, 1)
    saver = tf.train.Saver(tf.train.ExponentialMovingAverage(0.99).variables_to_restore())
    with tf.Session() as session:
        saver.restore(session, tf.train.latest_checkpoint(folder))
        print(f"test accuracy {session.run(correct).mean():.1%} on {len(labels)} images")


def main(_):
    digits = load_digits()
    pixels = (digits.data / 16).astype(np.float32)
    train_x, test_x, train_y, test_y = train_test_split(pixels, digits.target, random_state=0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = FLAGS.train_dir or scratch
        tf.gfile.MakeDirs(folder)
        with tf.Graph().as_default():
            train(train_x, train_y, folder)
        with tf.Graph().as_default():
            evaluate(test_x, test_y, folder)


if __name__ == "__main__":
    tf.app.run()
