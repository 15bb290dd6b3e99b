import json
import sys

import pytest
from projects import Project

from evergraph.cli.main import main


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def check(path, capsys, monkeypatch, *options):
    monkeypatch.setattr("sys.path", list(sys.path))
    return main(["check", str(path), *options]), capsys.readouterr().out


def test_every_problem_is_reported_at_once_and_nothing_is_run(project, capsys, monkeypatch):
    project.write(
        "train.py",
        """
        import cPickle, numpy as np, tensorflow as tf
        import no_such_package, model
        from tensorflow.python.ops import math_ops, no_such_ops
        print "starting"
        open("ran", "w")
        tf.mul(np.float(1), np.no_such_function())
        tf.get_variables_scope()
        try:
            import optional_package
        except ImportError:
            pass
        """,
    )
    project.write("model.py", "import tensorflow as tf\nnn = tf.nn\nnn.relu\nnn.no_such_op(1)")
    project.write("tools/broken.py", "x = 1\ndef f(:\n")
    monkeypatch.chdir(project.folder)
    status, output = check(".", capsys, monkeypatch, "--json")
    report = json.loads(output)
    assert status == 1 and not (project.folder / "ran").exists()
    assert [(p["file"], p["line"], p["kind"], p["name"]) for p in report["problems"]] == [
        ("model.py", 4, "unsupported", "tensorflow.nn.no_such_op"),
        ("tools/broken.py", 2, "unreadable", "broken.py"),
        ("train.py", 2, "missing-package", "no_such_package"),
        ("train.py", 3, "unsupported", "tensorflow.python.ops.no_such_ops"),
        ("train.py", 6, "unsupported", "numpy.no_such_function"),
        ("train.py", 7, "unsupported", "tensorflow.get_variables_scope"),
    ]
    assert report["release"]["last"] == "0.12" and report["python"]["version"] == 2
    assert report["adapted"] == ["numpy.float"]

    _, text = check("train.py", capsys, monkeypatch)
    assert "train.py:7: tf.get_variables_scope is not implemented. Did you mean" in text
    assert text.endswith("5 problems in 2 files\n")


def test_a_supported_program_passes(project, capsys, monkeypatch):
    script = project.write(
        "train.py",
        """
        import tensorflow as tf
        from tensorflow import nn
        tf.helper = print
        tf.helper(tf.AUTO_REUSE, tf.GraphKeys.LOSSES, tf.app.flags.FLAGS.anything)
        def build(nn):
            return nn.anything
        """,
    )
    assert check(script, capsys, monkeypatch) == (
        0,
        "TensorFlow: 1.4 to 1.15\nPython: 3\n0 problems in 1 file\n",
    )


def test_a_notebook_is_read_with_its_own_line_numbers(project, capsys, monkeypatch):
    sources = ["%matplotlib inline\n", "import tensorflow as tf"], ["!ls\n", "tf.absent()"]
    cells = [{"cell_type": "code", "source": each} for each in sources]
    text = json.dumps({"cells": [{"cell_type": "markdown", "source": ["tf.no"]}, *cells]}, indent=1)
    project.write("lesson.ipynb", text)
    project.write("damaged.ipynb", "[]")
    status, output = check(project.folder, capsys, monkeypatch, "--json")
    damaged, absent = json.loads(output)["problems"]
    assert (status, damaged["kind"], absent["name"]) == (1, "unreadable", "tensorflow.absent")
    assert "tf.absent" in text.splitlines()[absent["line"] - 1]


def test_an_eager_program_does_not_pass(project, capsys, monkeypatch):
    script = project.write("train.py", "import tensorflow as tf\ntf.enable_eager_execution()")
    status, output = check(script, capsys, monkeypatch)
    assert status == 1 and "train.py:2: tf.enable_eager_execution is refused" in output


def test_a_cells_variable_name_tells_the_release(project, capsys, monkeypatch):
    source = "import tensorflow as tf\ntf.get_variable('basic_lstm_cell/weights')"
    _, output = check(project.write("train.py", source), capsys, monkeypatch)
    assert output.startswith("TensorFlow: 1.0 to 1.1 ")


def test_old_libraries_are_tried_and_what_is_left_open_is_said(project, capsys, monkeypatch):
    project.write(
        "site-packages/shaky/__init__.py",
        """
        import tensorflow as tf
        def fine(size=1): return tf.ones([])
        def broken(): return tf.nn.no_such_op()
        def unused(): return tf.no_such_name
        """,
    )
    project.write(
        "site-packages/dead.py", "import tensorflow as tf\nfrom tensorflow.nn import gone\ngone()"
    )
    one = project.write(
        "a/one.py",
        "import shaky\nshaky.fine(size=2)\nshaky.broken()\nshaky.absent\nshaky.fine(n=2)",
    )
    two = project.write(
        "b/two.py",
        "import dead, tensorflow as tf\ndead.x\ngetattr(tf.nn, 'x')\ntf.test.is_gpu_available()",
    )
    monkeypatch.syspath_prepend(project.folder / "site-packages")
    status, output = check(one, capsys, monkeypatch, str(two), "--json")
    report = json.loads(output)
    broken, absent, keyword, dead = report["problems"]
    assert status == 1 and report["libraries"] == ["dead", "shaky"]
    assert (broken["line"], broken["name"]) == (3, "tensorflow.nn.no_such_op")
    assert (absent["line"], absent["name"]) == (4, "shaky.absent")
    assert (keyword["line"], keyword["name"]) == (5, "shaky.fine(n=)")
    assert dead["message"].startswith(
        "dead fails at dead.py:3: NotImplementedError: gone cannot be used"
    )
    gpu, computed, latent = report["unjudged"]
    assert "GPU" in gpu and gpu.endswith("two.py:4")
    assert "getattr at two.py:3" in computed and "tf.no_such_name" in latent


def test_requirements_that_pip_would_fail_on(project, capsys, monkeypatch):
    project.write("train.py", "import tensorflow")
    project.write(
        "requirements.txt", "six\ntensorflow-gpu==1.12.0\nnumpy==1.16.2\nsklearn\nscipy>=1"
    )
    status, output = check(project.folder, capsys, monkeypatch, "--json")
    found = [(each["line"], each["kind"]) for each in json.loads(output)["problems"]]
    assert status == 1 and found == [(line, "requirement") for line in (2, 3, 4)]
