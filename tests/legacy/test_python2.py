from pathlib import Path

import pytest
from projects import Project

from evergraph.legacy import source

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("name", ["python2", "strings"])
def test_a_program_prints_what_python_2_7_printed(project, name):
    """The output was recorded from Python 2.7.18. The second run reads the cache."""
    for _ in range(2):
        result = project.run((SAMPLES / f"{name}.txt").read_bytes())
        assert result.stdout == (SAMPLES / f"{name}.out").read_text(encoding="utf-8")
        assert len(result.stderr.splitlines()) == 1 and "Python 2" in result.stderr


def test_a_whole_program_is_python_2_but_installed_packages_are_not(project):
    project.write("net/__init__.py", "from layers import *\nimport random")
    project.write("net/layers.py", "import sub.deep\nHALF = 3 / 2 + sub.deep.ONE")
    project.write("net/sub/__init__.py", "")
    project.write("net/sub/deep.py", "ONE = len(map(str, xrange(1)))")
    project.write("net/random.py", "from __future__ import division\nHALF = 3 / 2")
    project.write("site-packages/library.py", "HALF = 3 / 2")
    result = project.run(
        "import net, library\nprint([5 / 2, net.HALF, net.random.HALF, library.HALF])",
        PYTHONPATH="site-packages",
    )
    assert result.stdout == "[2, 2, 1.5, 1.5]\n"
    assert not list((project.folder / "net").rglob("__pycache__"))


@pytest.mark.parametrize(
    "program, options, printed",
    [
        ("print(3 / 2)", [], "1.5"),
        ("print(3 / 2)", ["--python=2"], "1"),
        ("print(3 / 2 + len(xrange(0)))", [], "1"),
        ("print(f'{3 / 2 + len(xrange(0))}')", [], "1.5"),
        ("print(3 / 2, list(xrange(1)))", [], "1.5 [0]"),
        ("try:\n    xrange\nexcept NameError:\n    print(3 / 2)", [], "1.5"),
        ("print(3 / 2 + len(map(str, [])))", [], "1"),
        ("print(list(range(3 / 2)))", [], "[0]"),
        ("x = range(2)\nprint(3 / 2 + x[1] + len(x))", [], "4.5"),
        ("x = range(2)\nx.pop()\nprint(3 / 2, x, {1: 2}.keys()[0])", [], "1.5 [0] 1"),
        ("async = 3\nprint(async / 2)", [], "1.5"),
    ],
)
def test_division_changes_only_on_evidence(project, program, options, printed):
    project.write("unrelated.py", "print 'never imported'")
    assert project.run(program, *options).stdout == printed + "\n"


def test_arrays_divide_classically(project):
    program = """
        import numpy as np
        a = np.arange(4); b = a; a /= 2
        print b.tolist(), (np.arange(3) / 2).tolist(), (np.ones(1) / 2).tolist(), np.int32(7) / 2
    """
    assert project.run(program).stdout == "[0, 0, 1, 1] [0, 0, 1] [0.5] 3\n"


def test_a_traceback_has_the_files_own_lines(project):
    project.write("main.py", "def f((a, b)):\n    print a\n    raise ValueError, b\nf((1, 2))")
    errors = project.evergraph("run", "main.py").stderr
    assert "line 4, in <module>" in errors and "line 3, in f\n    raise ValueError, b" in errors


def test_no_adapt_leaves_the_source_alone(project):
    project.write("main.py", "print 1")
    result = project.evergraph("run", "--no-adapt", "main.py")
    assert result.returncode == 1 and "SyntaxError" in result.stderr


def test_an_edit_is_seen_despite_the_cache(project):
    assert [project.run(f"print {n}").stdout for n in (1, 2)] == ["1\n", "2\n"]


@pytest.mark.parametrize(
    "data, text",
    [
        ("\ufeffx = '中'\r\n".encode(), "中"),
        ("x = '中'\r".encode("utf-16"), "中"),
        ("# coding: gbk\r\nx = '中'\r\n".encode("gbk"), "中"),
        ("#!/bin/python\n# coding=gb2312\nx = '镕'".encode("gbk"), "镕"),
        ("# -*- coding: latin-1 -*-\nx = 'é'\nprint x".encode("latin-1"), "é"),
        ("# coding: utf-8\nx = 'a'  # 注释".encode("gbk"), "a"),
        (b"if 1:\n\ty = 1\n        x = '''a\n\tb'''", "a\n\tb"),
    ],
)
def test_source_is_read_however_it_was_saved(data, text):
    namespace = {}
    exec(compile(source.parse(source.decode(data, "x.py"), "x.py").tree, "x.py", "exec"), namespace)
    assert namespace["x"] == text


@pytest.mark.parametrize(
    "data, line, phrase",
    [
        ("y = 1\nx = '中'".encode("gbk"), 2, "coding: gbk"),
        (b"# coding: klingon", 1, "unknown encoding"),
        (b"print 1\nx = = 2", 2, "invalid syntax"),
        (b"x = f'{1}'\ny = (1,\n", 2, "never closed"),
    ],
)
def test_a_real_mistake_is_reported_at_its_line(data, line, phrase):
    with pytest.raises(SyntaxError, match=phrase) as caught:
        source.parse(source.decode(data, "x.py"), "x.py")
    assert (caught.value.filename, caught.value.lineno) == ("x.py", line)


def test_print_writes_utf_8_in_any_locale(project):
    assert project.run("print 'café'", PYTHONIOENCODING="ascii").stdout == "café\n"


def test_examples_hold_text(project):
    program = """
        import tensorflow as tf
        feature = tf.train.Feature(bytes_list=tf.train.BytesList(value=['a b']))
        feature.bytes_list.value.extend(['c'])
        print {'a b': 1}[feature.bytes_list.value[0]], list(feature.bytes_list.value)
    """
    assert project.run(program).stdout == "1 ['a b', 'c']\n"


def test_an_error_that_python_2_would_not_have_had_says_so(project):
    project.write("main.py", "import struct\ngap = ' '\nstruct.pack('b', 65).split(gap)")
    assert "--python 2" in project.evergraph("run", "main.py").stderr
    assert project.evergraph("run", "--python=2", "main.py").returncode == 0
