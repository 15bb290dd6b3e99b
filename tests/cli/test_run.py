import signal
import sys

import pytest
from projects import EVERGRAPH, Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


SHOW = """
    import sys, __main__
    print(sys.argv, sys.path[0], __name__, __file__, __package__, sorted(globals()))
    print(__main__.__dict__ is globals(), __spec__ and __spec__.name)
    sys.exit(7)
"""


@pytest.mark.parametrize("program", [["pkg/show.py"], ["-m", "pkg.show"], ["-m", "pkg"], ["pkg"]])
def test_the_program_sees_what_python_gives_it(project, program):
    project.write("pkg/show.py", SHOW)
    project.write("pkg/__main__.py", SHOW)
    arguments = [*program, "--release", "-m", "--", "a b"]
    ours, pythons = (
        project.evergraph("run", *arguments),
        project.execute(sys.executable, *arguments),
    )
    assert (ours.returncode, ours.stdout, ours.stderr) == (7, pythons.stdout, "")


def test_looking_at_the_stack_does_not_search_every_module(project):
    source = """
        import inspect, sys, types
        inspect.stack()
        sys.modules["bystander"] = bystander = types.ModuleType("bystander")
        bystander.__getattr__ = lambda name: print("searched") or getattr(object, name)
        inspect.stack()
        print("done")
    """
    project.write("model.py", source)
    result = project.run("import model")
    assert result.stdout == "done\n"


def test_ctrl_c_ends_it_as_it_ends_python(project):
    project.write("main.py", "import time\nprint('ready', flush=True)\ntime.sleep(60)")
    with project.start(*EVERGRAPH, "run", "main.py") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1].endswith("KeyboardInterrupt\n")
    assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize(
    "arguments, phrase",
    [
        (["run", "absent.py"], "can't open file"),
        (["run", "--release", "2.0", "x.py"], "Unknown TensorFlow release"),
        (["run"], "name the program"),
        (["runn"], "Did you mean run"),
    ],
)
def test_a_wrong_command_line_is_explained(project, arguments, phrase):
    result = project.evergraph(*arguments)
    assert result.returncode == 2 and phrase in result.stderr and "Traceback" not in result.stderr


def test_a_traceback_shows_only_the_users_frames(project):
    project.write("helper.py", "from evergraph.base import gfile\ngfile.remove('absent')")
    project.write("main.py", "import helper")
    short = project.evergraph("run", "main.py")
    assert short.returncode == 1
    frames = [line for line in short.stderr.splitlines() if line.startswith("  File")]
    assert len(frames) == 2 and "main.py" in frames[0] and "helper.py" in frames[1]
    assert "gfile.py" in project.evergraph("run", "main.py", EVERGRAPH_TRACEBACK="full").stderr


def test_children_get_evergraph_and_its_release(project):
    project.write(
        "child.py",
        """
        import importlib.util, sys
        from evergraph.base import releases
        print importlib.util.find_spec("tensorflow").origin, releases.version(), 3 / 2, sys.argv
        """,
    )
    result = project.run(
        """
        import multiprocessing, os, subprocess, sys
        def halve(n):
            return n / 2
        if __name__ == "__main__":
            command = [sys.executable, "child.py", "-x"]
            os.system(" ".join(command))
            subprocess.call(command, env={"PYTHONPATH": "."})
            os.environ["PYTHONPATH"] = "elsewhere"
            subprocess.call(command)
            pool = multiprocessing.get_context("spawn").Pool(1)
            print pool.map(halve, [5])
            pool.close()
            pool.join()
        """,
        "--release=1.0",
    )
    assert result.stdout.splitlines() == ["evergraph.v1 1.0.0 1 ['child.py', '-x']"] * 3 + ["[2]"]
    assert result.stderr.count("evergraph:") == 1


def test_tensorflow_is_evergraph_whatever_is_on_the_path(project):
    project.write("elsewhere/tensorflow/__init__.py", "raise SystemExit('the real one')")
    project.write("elsewhere/tensorflow/nn.py", "raise SystemExit('the real one')")
    project.write("cifar10_input.py", "SIZE = 24")
    project.write("elsewhere/tensorflow/models/image/mine/net.py", "DEPTH = 3")
    result = project.run(
        """
        import importlib.util
        import evergraph.v1, numpy
        import tensorflow as tf, tensorflow.nn, tensorflow.compat.v1 as v1
        from tensorflow.compat.v1.io.gfile import exists
        from tensorflow.python.ops.math_ops import matmul
        from tensorflow.models.image.cifar10 import cifar10_input
        from tensorflow.models.image.mine.net import DEPTH
        assert tf is v1 is evergraph.v1 and exists is tf.io.gfile.exists and matmul is tf.matmul
        assert importlib.util.find_spec("tensorflow.absent") is None
        print(tf.__version__, cifar10_input.SIZE, DEPTH, [numpy.float32(0.5)])
        try:
            import tensorflow.gfiles
        except ImportError as error:
            print(error)
        """,
        PYTHONPATH="elsewhere",
    )
    first, second = result.stdout.splitlines()
    assert first == "1.15.5 24 3 [0.5]"
    assert "does not implement tf.gfiles. Did you mean tf.gfile" in second


def test_install_is_light_and_refuses_to_replace_a_loaded_tensorflow(project):
    code = """if True:
        import sys, types, evergraph
        evergraph.install()
        assert not {"torch", "numpy"} & set(sys.modules)
        sys.modules["tensorflow"] = types.ModuleType("tensorflow")
        evergraph.install()
    """
    assert (
        "Another `tensorflow` is already imported"
        in project.execute(sys.executable, "-c", code).stderr
    )
