"""The two-layer classifier that the MNIST tutorials import."""

import math
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Operation, Tensor, name_scope
from evergraph.nn import losses
from evergraph.summaries import builders as summary
from evergraph.train.optimizers import GradientDescentOptimizer
from evergraph.variables import Variable

NUM_CLASSES = 10
IMAGE_SIZE = 28
IMAGE_PIXELS = IMAGE_SIZE**2


def inference(images: Any, hidden1_units: int, hidden2_units: int) -> Tensor:
    widths = {"hidden1": hidden1_units, "hidden2": hidden2_units, "softmax_linear": NUM_CLASSES}
    flow, fan_in = images, IMAGE_PIXELS
    for scope, width in widths.items():
        with name_scope(scope):
            start = ops.truncated_normal([fan_in, width], stddev=1 / math.sqrt(fan_in))
            weights = Variable(start, name="weights")
            biases = Variable(ops.zeros([width]), name="biases")
            flow = ops.matmul(flow, weights) + biases
            if scope.startswith("hidden"):
                flow = ops.relu(flow)
        fan_in = width
    return flow


def loss(logits: Any, labels: Any) -> Tensor:
    return losses.sparse_softmax_cross_entropy(ops.cast(labels, dtypes.int64), logits)


def training(loss: Tensor, learning_rate: Any) -> Operation:
    summary.scalar("loss", loss)
    step = Variable(0, name="global_step", trainable=False)
    return GradientDescentOptimizer(learning_rate).minimize(loss, step)


def evaluation(logits: Any, labels: Any) -> Tensor:
    return ops.reduce_sum(ops.cast(ops.in_top_k(logits, labels, 1), dtypes.int32))
