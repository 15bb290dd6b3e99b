import sys
import time

import pytest
from jupyter_client.manager import KernelManager

from evergraph.legacy import notebooks


@pytest.fixture
def kernel(tmp_path):
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=str(tmp_path))
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=120)
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_real_kernel(kernel, tmp_path):
    manager, client = kernel

    def error_of(cell):
        reply = client.execute(cell, reply=True, timeout=200, stop_on_error=False)["content"]
        return reply.get("evalue")

    assert error_of("import evergraph; evergraph.install()") is None
    assert error_of("import numpy as np, tensorflow as tf") is None
    for cell in (
        "w = tf.get_variable('w', initializer=np.float(2))",
        "tf.layers.dense(tf.ones([1, 1]), 1, name='layer')",
        "tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(1), tf.ones([1, 1, 1]), dtype=tf.float32)",
    ):
        assert error_of(cell) is None
        again = error_of(cell)
        assert "already exists" in again and "tf.reset_default_graph()" in again

    setup = """if True:
        session = tf.Session()
        session.run(w.initializer)
        forever = tf.while_loop(lambda x: x < 1.0, lambda x: x * 0.5, [0.5])
        short = tf.while_loop(lambda x: x < 9.0, lambda x: x * w, [1.0])
        queue = tf.FIFOQueue(1, tf.int32)
        item = queue.dequeue()
        nothing = tf.data.Dataset.range(9).repeat().filter(lambda x: x < 0)
        never = nothing.make_one_shot_iterator().get_next()
        session.run(short)
    """
    assert error_of(setup) is None
    for endless in ("forever", "item", "never"):
        client.execute(f"open('{endless}', 'w'); session.run({endless})", stop_on_error=False)
        while not (tmp_path / endless).exists():
            time.sleep(0.05)
        time.sleep(1)
        manager.interrupt_kernel()
        assert client.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"
        assert error_of("assert session.run(short) == 16") is None
    # The interrupted dequeue has not stayed in line for this item.
    assert error_of("session.run(queue.enqueue(7)); assert session.run(item) == 7") is None


def test_a_notebook_may_leave_its_kernel_null():
    saved = b'{"cells": [], "metadata": {"kernelspec": {"name": null}, "language_info": null}}'
    assert notebooks.read(saved) == ([], "", None)
