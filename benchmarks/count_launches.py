"""Counts what one steady training step asks of a GPU.

    python tools/simulated_gpu.py run benchmarks/count_launches.py [NAME ...]

A launch is a kernel that the device runs, whether it is PyTorch's, generated, or part of a CUDA
graph. The limits are about one and a half times the loops and routines of the compiled CPU step.
"""

import sys
from collections import Counter

import numpy as np
import simulated_gpu
import tensorflow.compat.v1 as tf
import workloads

MOST_LAUNCHES = {
    "tiny": 30, "mlp": 40, "cifar": 70, "resnet": 170, "segan": 90,
    "lstm": 400, "pinn": 270, "attention": 220, "embedding": 50,
}  # fmt: skip
MOST_WAITS = 1
WARM_STEPS = 25

over = []
print(f"{'':12}{'launches':>10}{'limit':>7}{'waits':>7}{'uploads':>9}{'feeds':>7}")
for name in sys.argv[1:] or MOST_LAUNCHES:
    with tf.Graph().as_default():
        train, loss, make_feed = getattr(workloads, name)(np.random.RandomState(0))
        feed = make_feed()
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for _ in range(WARM_STEPS):
                simulated_gpu.counts.clear()
                session.run([train, loss], feed)
            total: Counter[str] = Counter()
            for (kind, _), count in simulated_gpu.counts.items():
                total[kind] += count
    launches, waits, uploads = total["launch"], total["wait"], total["upload"]
    print(f"{name:12}{launches:10}{MOST_LAUNCHES[name]:7}{waits:7}{uploads:9}{len(feed):7}")
    if not 0 < launches <= MOST_LAUNCHES[name] or waits > MOST_WAITS or uploads > len(feed) + 1:
        over.append(name)
print("over a limit:", ", ".join(over) or "none")
sys.exit(bool(over))
