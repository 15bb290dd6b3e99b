import sys
import time

import pytest
from jupyter_client.manager import KernelManager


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
    cell = "w = tf.get_variable('w', initializer=np.float(2))"
    assert error_of(cell) is None
    again = error_of(cell)
    assert "already exists" in again and "tf.reset_default_graph()" in again

    setup = """if True:
        session = tf.Session()
        session.run(w.initializer)
        forever = tf.while_loop(lambda x: x < 1.0, lambda x: x * 0.5, [0.5])
        short = tf.while_loop(lambda x: x < 9.0, lambda x: x * w, [1.0])
        session.run(short)
    """
    assert error_of(setup) is None
    client.execute("open('started', 'w'); session.run(forever)", stop_on_error=False)
    while not (tmp_path / "started").exists():
        time.sleep(0.05)
    time.sleep(1)
    manager.interrupt_kernel()
    assert client.get_shell_msg(timeout=60)["content"]["ename"] == "KeyboardInterrupt"
    assert error_of("assert session.run(short) == 16") is None
