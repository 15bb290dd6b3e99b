"""tensorflow.examples.tutorials.mnist.mnist"""

from evergraph.contrib.learn.mnist_model import (
    IMAGE_PIXELS,
    IMAGE_SIZE,
    NUM_CLASSES,
    evaluation,
    inference,
    loss,
    training,
)
