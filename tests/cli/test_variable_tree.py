import subprocess
import sys

PROGRAM = """\
import tensorflow as tf
with tf.device("/cpu:0"), tf.variable_scope("conv"):
    tf.get_variable("weights", [3, 4])
with tf.variable_scope("conv", reuse=True):
    tf.get_variable("weights")
tf.Session().run(tf.global_variables_initializer())
tf.Session().run(tf.no_op())
tf.Variable(0, trainable=False, name="late")
tf.get_variable("conv/weights")
"""


def test_the_tree_is_shown_at_the_first_run_and_again_after_a_failure(tmp_path):
    (tmp_path / "model.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "evergraph", "run", "--variables", "model.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    lines = [" ".join(line.split()) for line in result.stderr.splitlines()]
    row = "conv/weights [3, 4] float32 trainable /device:CPU:0"
    row += " made at model.py:3 reused at model.py:5"
    assert result.returncode == 1
    assert lines[:2] == ["evergraph: 1 variable, 48 B; 12 trainable values", f"{row} 48 B"]
    assert lines.count(f"{row} 48 B") == 2
    assert lines[-1] == "late [] int32 made at model.py:8 4 B"
