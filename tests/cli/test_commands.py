"""`evergraph run` of what is not a plain Python file, and under other tools."""

import json
import os

import pytest

HALF = 'import numpy as np\nprint "half", 7 / 2, np.float(1)\n'
needs_shell = pytest.mark.skipif(os.name != "posix", reason="runs a shell script")


def notebook(*sources, **metadata):
    cells = [{"cell_type": "code", "source": each} for each in sources]
    return json.dumps(
        {"cells": [{"cell_type": "markdown", "source": "x"}, *cells], "metadata": metadata}
    )


@needs_shell
@pytest.mark.parametrize("command, ending", [(["train.sh"], "\r\n"), (["bash", "train.sh"], "\n")])
def test_a_shell_script_finds_evergraph_under_each_name_of_python(project, command, ending):
    project.write("half.py", HALF)
    project.write("unmarked.py", "print(7 / 2)")
    lines = ["#!/bin/bash", "python half.py", "python2.7 unmarked.py", "python3 -I unmarked.py"]
    project.write("train.sh", ending.join([*lines, 'echo "$0 $1"', "exit 5", ""]).encode())
    result = project.evergraph("run", *command, "a b")
    assert result.stdout.splitlines() == ["half 3 1.0", "3", "3.5", "train.sh a b"]
    assert result.returncode == 5


@needs_shell
def test_a_console_script_is_found_by_name_beside_a_package_of_that_name(project):
    project.write("tool/__init__.py", "")
    project.write("bin/tool", "#!/usr/bin/env python\n" + HALF).chmod(0o755)
    path = os.pathsep.join([str(project.folder / "bin"), os.environ["PATH"]])
    assert project.evergraph("run", "tool", PATH=path).stdout == "half 3 1.0\n"


def test_a_report_on_one_process_is_refused_for_a_shell_script(project):
    project.write("train.sh", "true")
    result = project.evergraph("run", "--profile", "train.sh")
    assert result.returncode == 2 and "--profile reports on one Python program" in result.stderr


@pytest.mark.parametrize("tool", [["cProfile", "-o", "times"], ["pdb", "-c", "c", "-c", "q"]])
def test_under_a_profiler_or_debugger(project, tool):
    project.write("half.py", HALF)
    assert project.evergraph("run", "-m", *tool, "half.py").stdout.startswith("half 3 1.0\n")


def test_under_pytest_which_still_explains_assertions_and_caches_nothing_adapted(project):
    project.write("conftest.py", "import collections\ncollections.Mapping")
    project.write(
        "test_old.py",
        """
        import numpy as np
        def test_passes():
            print "old"
            assert np.float(7 / 2) == 3
        def test_fails():
            seven = 7
            assert seven == 8
        """,
    )
    result = project.evergraph("run", "-m", "pytest", "-q", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "1 failed, 1 passed" in result.stdout and "assert 7 == 8" in result.stdout
    assert not list(project.folder.rglob("*.pyc"))


def test_text_for_exec_and_eval_and_files_loaded_by_path(project):
    project.write("settings.py", "import numpy as np\nrate = np.float(7 / 2)")
    result = project.run(
        """
        import importlib.util, py_compile, numpy as np
        exec "print np.int(9 / 2)"
        print eval(" 7 / 2"), eval("[10L]"), eval("7 / 2.", {"__builtins__": None})
        exec(open("settings.py").read())
        spec = importlib.util.spec_from_file_location("settings", "settings.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        print rate, module.rate
        print b"__evergraph__" in open(py_compile.compile("settings.py"), "rb").read()
        try:
            eval("1 +")
        except SyntaxError:
            print "refused"
        """
    )
    assert result.stdout.splitlines() == ["4", "3 [10] 3.5", "3.0 3.0", "False", "refused"]


def test_a_python2_notebook_prints_its_cells_output_and_stops_at_an_error(project):
    cells = [
        "%tensorflow_version 1.x\nimport numpy as np, helper",
        "7 / 2",
        "!echo shell\nprint(np.float(helper.half(9)))",
        "from __future__ import division, print_function",
        "print(7 / 2, map(abs, [-1]))\nabsent",
        "print('never')",
    ]
    project.write("in/helper.py", "def half(n): return n / 2")
    project.write("in/old.ipynb", notebook(*cells, kernelspec={"name": "python2"}))
    result = project.evergraph("run", "in/old.ipynb")
    assert result.stdout.splitlines() == ["3", "shell", "4.0", "3.5 [1]"]
    assert result.returncode == 1 and 'old.ipynb, cell 5", line 2' in result.stderr
    assert result.stderr.endswith("NameError: name 'absent' is not defined\n")


def test_a_python3_notebook_keeps_its_meaning(project):
    cells = ["%matplotlib inline\n7 / 2", "%tensorflow_version 2.x"]
    project.write("new.ipynb", notebook(*cells, language_info={"version": "3.6.9"}))
    result = project.evergraph("run", "new.ipynb")
    assert (result.stdout, result.returncode) == ("3.5\n", 1)
    assert "TensorFlow 1 programs only" in result.stderr


def test_a_damaged_notebook_is_refused(project):
    project.write("cut.ipynb", '{"cells": [')
    result = project.evergraph("run", "cut.ipynb")
    assert result.returncode == 2 and "it is not a notebook" in result.stderr
