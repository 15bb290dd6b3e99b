import subprocess
import sys

PROGRAM = """import numpy as np
import tensorflow as tf
x = tf.placeholder(tf.float32, [None, 64])
hidden = tf.layers.dense(x, 64, tf.tanh)
root = tf.linalg.expm(tf.matmul(hidden, hidden, transpose_a=True) / 1e4)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for rows in range(100, 140):
        session.run(root, {x: np.ones([rows, 64])})
"""


def test_lines_reasons_and_ir(tmp_path):
    (tmp_path / "model.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "evergraph", "run", "--explain", "--print-ir", "model.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    ir, _, explanation = report.partition("evergraph: what was compiled")
    assert "f32[s0,64] = matmul(in2, in0, bias=in1)" in ir
    compiled, _, plain = explanation.partition(": 40 runs")[2].partition("not compiled")
    assert "model.py:4  hidden = tf.layers.dense" in compiled
    assert "model.py:5  root = " in plain
    assert "MatrixExponential: the compiler has no rule for it" in plain
