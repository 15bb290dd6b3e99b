"""tf.app.run parses flags of each type, hands main what is left, and exits with what main
returns.
"""

import sys

import tensorflow as tf

flags = tf.app.flags
flags.DEFINE_integer("epochs", 5, "passes over the data")
flags.DEFINE_float("rate", 0.1, "learning rate")
flags.DEFINE_string("name", None, "name of the run")
flags.DEFINE_string("folder", "data", "where the data is")
flags.DEFINE_boolean("train", False, "whether to train")
flags.DEFINE_bool("shuffle", True, "whether to shuffle")
flags.DEFINE_list("sizes", "8,4", "layer sizes")
FLAGS = flags.FLAGS


def main(argv):
    print(argv[1:])
    print(
        FLAGS.epochs, FLAGS.rate, FLAGS.name, FLAGS.folder, FLAGS.train, FLAGS.shuffle, FLAGS.sizes
    )
    FLAGS.epochs += 1
    print(tf.flags.FLAGS.epochs, FLAGS["epochs"].default, FLAGS.flag_values_dict()["rate"])
    try:
        FLAGS.undefined
    except AttributeError:
        print("AttributeError")
    return 3


sys.argv[1:] = ["--epochs=12", "--rate", "2e-3", "extra", "--train", "--noshuffle", "--sizes=3,2,1"]
try:
    tf.app.run()
except SystemExit as stop:
    print("exit", stop.code)
