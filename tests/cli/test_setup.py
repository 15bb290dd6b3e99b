"""`evergraph setup`, against an index of made-up packages in a folder, so with no network."""

# ruff: noqa: E501
import json
import os
import sys
import zipfile

import pytest
from projects import Project

from evergraph.projects.declared import Declared

pytestmark = pytest.mark.skipif(os.name != "posix", reason="runs shell scripts")

# In the manner of a library of 2017: dropped names, and pins that would break the rest.
TFLEARN = """
import collections, numpy as np, tensorflow as tf
def total(values):
    assert isinstance(values, collections.Iterable)
    return tf.Session().run(tf.reduce_sum(np.array(values, np.float)))
"""
PUBLISHED = [
    ("tflearn", "0.3.2", TFLEARN, "numpy<1.17", "tensorflow>=1.0", "helper==1.0"),
    ("tflearn", "0.5.0", "raise SystemExit('for TensorFlow 2')"),
    ("tensorlayer", "1.6.0", "def dense(n_units): pass"),
    ("tensorlayer", "1.7.1", "def _dense(n_units): pass\ndense = _dense\nclass Conv: pass"),
    ("tensorlayer", "1.8.0", "def dense(units): pass\nclass Conv: pass"),
    ("helper", "1.0", ""),
    ("helper", "2.0", ""),
    ("steady", "1.0", ""),
    ("steady", "2.0", ""),
    ("rotten", "1.0", "import no_longer_in_python"),
    ("rotten", "2.0", ""),
    ("modern", "3.0", "", "squeezed>=2"),
    ("squeezed", "1.0", ""),
    ("squeezed", "2.0", ""),
    ("tiles", "1.0", "def cut(image): pass"),
    ("tiles", "2.0", "def cut(image): pass"),
    ("tiles", "3.0", "def divide(image): pass"),
    ("decayed", "1.0", "import no_longer_in_python\ndef cut(image): pass"),
    ("decayed", "2.0", ""),
    ("toml", "0.10.2", ""),
    ("mystery", "1.0", "raise SystemExit('a stranger wrote this')"),
]


def offline(tmp_path):
    project, index = Project(tmp_path), tmp_path / "index"
    index.mkdir()
    for name, version, source, *needs in PUBLISHED:
        fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {n}" for n in needs)]
        with zipfile.ZipFile(index / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{name}/__init__.py", source)
            wheel.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *fields]))
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", f"{name}/__init__.py,,\n")
    project.environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index)}
    return project


def files_of(folder):
    paths = (each for each in folder.rglob("*") if each.is_file() and ".venv" not in each.parts)
    return {each: each.read_bytes() for each in paths}


@pytest.fixture(scope="module")
def inherited(tmp_path_factory):
    project = offline(tmp_path_factory.mktemp("inherited"))
    pins = "tensorflow-gpu==1.12.0 numpy==1.16.2 Keras==2.2.4 sklearn tflearn==0.3.2"
    project.write("requirements.txt", pins.replace(" ", "\n"))
    project.write(
        "setup.py",
        """
        from setuptools import setup
        import tensorflow
        print "building"
        NEEDS = ["tensorflow>=1.4,<1.13"]
        setup(name="halves", version="0.3", packages=["halves"], install_requires=NEEDS,
              entry_points={"console_scripts": ["halve = halves.cli:main"]}, scripts=["train.py"])
        """,
    )
    project.write("halves/__init__.py", "def half(n): return n / 2")
    project.write("halves/cli.py", "import halves\ndef main(): print(halves.half(9))")
    project.write(
        "train.py",
        """
        import keras, tflearn, halves
        from sklearn.cross_validation import train_test_split
        print "total", tflearn.total([halves.half(7), 1]), keras.__version__
        """,
    )
    project.write("train.sh", '#!/bin/sh\ncd /\npython2 "$OLDPWD/train.py"\n')
    project.write(
        "tests/test_half.py",
        "import numpy as np, halves\ndef test_half(): assert halves.half(7) == np.int(3)",
    )
    cells = [{"cell_type": "code", "source": "%tensorflow_version 1.x\n7 / 2"}]
    about = {"kernelspec": {"name": "python2"}}
    project.write("demo.ipynb", json.dumps({"cells": cells, "metadata": about}))
    before = files_of(project.folder)
    result = project.evergraph("setup", "--without", "notebook")
    assert result.returncode == 0, result.stderr
    assert files_of(project.folder) == before
    return project


def activated(project, *command):
    path = os.pathsep.join([str(project.folder / ".venv" / "bin"), "/usr/bin", "/bin"])
    result = project.execute("env", *command, PATH=path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_after_setup_alone_each_part_of_a_project_works(inherited):
    assert activated(inherited, "sh", "train.sh") == "total 4.0 2.2.4\n"
    assert activated(inherited, "halve") == "4\n"
    assert "1 passed" in activated(inherited, "pytest", "-q")
    inherited.write("cell.py", "7 / 2")
    assert activated(inherited, "jupyter", "run", "--kernel=python2", "cell.py").strip() == "3"
    # Nothing is activated here: Evergraph finds the project's environment.
    result = inherited.evergraph("run", "demo.ipynb")
    assert result.stdout == "3\n" and "using the project's environment" in result.stderr

    assert "0 problems" in inherited.evergraph("check", ".").stdout

    site = next(inherited.folder.glob(".venv/lib/*/site-packages"))
    installed = {each.name.removesuffix(".dist-info") for each in site.glob("*.dist-info")}
    assert installed == {"tflearn-0.3.2", "helper-2.0", "halves-0.3", "evergraph_shared_commands-0"}
    assert os.access(inherited.folder / ".venv/bin/train.py", os.X_OK)

    inherited.write("seven.py", "import sys\nprint(7 / 2)\nprint(sys.argv[1:] + [__name__])")
    assert activated(inherited, "python", "seven.py", "-m") == "3\n['-m', '__main__']\n"
    activated(inherited, "evergraph", "disable")
    assert activated(inherited, "python", "seven.py").startswith("3.5\n")
    assert not (inherited.folder / ".venv/bin/python2").exists()
    activated(inherited, "evergraph", "enable", "--release", "1.0")
    code = "import os; print(os.environ['EVERGRAPH_RELEASE'])"
    assert activated(inherited, "python", "-c", code) == "1.0\n"


def test_a_dry_run_gives_each_choice_with_its_reason(tmp_path):
    project = offline(tmp_path)
    pins = "steady==1.0 rotten==1.0 squeezed==1.0 modern helper==0.5 tflearn gone==1 enum34==1.1.6"
    project.write("requirements.txt", pins.replace(" ", "\r\n").encode("utf-16"))
    project.write("main.py", "import toml, mystery, gone")
    result = project.evergraph("setup", "--dry-run")
    rows = dict(line.split(None, 1) for line in result.stdout.splitlines())
    python = "Python {}.{}".format(*sys.version_info)
    assert rows["steady==1.0"] == "kept"
    assert rows["rotten==1.0"] == f"2.0: importing it raises ModuleNotFoundError on {python}"
    assert rows["squeezed==1.0"] == "2.0: modern needs squeezed>=2"
    assert rows["helper==0.5"] == f"2.0: it cannot be installed on {python}"
    assert rows["tflearn"] == "0.3.2: a release for TensorFlow 1"
    assert rows["enum34==1.1.6"] == "left out: it is part of Python"
    assert rows["toml"] == "0.10.2: imported at main.py:1"
    assert rows["main.py:1"].startswith("imports mystery, which is not installed")
    assert rows["gone==1"].startswith("NOT INSTALLED")
    assert (result.returncode, result.stderr) == (1, "evergraph: the project will lack gone\n")
    assert not (project.folder / ".venv").exists()


def test_a_release_that_has_what_the_project_uses_is_preferred(tmp_path):
    project = offline(tmp_path)
    project.write("main.py", "import tensorlayer as tl\ntl.dense(n_units=3)\ntl.Conv(size=1)")
    output = project.evergraph("setup", "--dry-run").stdout
    assert "1.7.1: imported at main.py:1; 1.8.0 lacks dense(n_units=)" in output


def test_what_the_readme_installs_is_taken_if_imported_at_a_release_that_fits(tmp_path):
    project = offline(tmp_path)
    advice = "Run `sudo pip3 install -U tiles \\\n decayed steady==1.0`, or pip install mystery."
    project.write("README.md", advice + "\nSee also helper.")
    project.write("main.py", "import tiles, decayed, steady, helper\ntiles.cut(0), decayed.cut(0)")
    output = project.evergraph("setup", "--dry-run").stdout
    rows = dict(line.split(None, 1) for line in output.splitlines())
    assert rows["tiles"] == "2.0: 3.0 lacks cut"
    assert (rows["decayed"], rows["steady==1.0"]) == ("2.0", "kept")
    assert "mystery" not in rows and "imports helper, which is not installed" in output


def test_what_inner_folders_declare_is_installed(tmp_path):
    project = offline(tmp_path)
    project.write("environment.yml", "dependencies: [python=2.7]")
    project.write("src/maze/setup.py", "setup(name='gym_maze', install_requires=['helper'])")
    project.write("src/maze/maze/__init__.py", "SIZE = 7 / 2")
    project.write("src/requirements.txt", "steady==1.0\nmystery")
    project.write("src/main.py", "import steady, maze\nprint(maze.SIZE)")
    assert "whether it needs src/maze installed" in project.evergraph("check", ".").stdout
    assert project.evergraph("setup").returncode == 0
    assert activated(project, "python", "src/main.py") == "3\n"
    installed = {each.name.split("-")[0] for each in project.folder.glob(".venv/**/*.dist-info")}
    assert installed == {"steady", "helper", "gym_maze", "evergraph_shared_commands"}


@pytest.mark.parametrize(
    "name, text, expected",
    [
        ("environment.yml", "dependencies: [python=2.7.15=h1571d57_0]", 2),
        ("environment.yml", "dependencies: [python=3]", 3),
        ("Pipfile", "[requires]\npython_version = '2.7'", 2),
        ("setup.py", "setup(python_requires='>=3.6')", 3),
        ("setup.py", "setup(python_requires='>=2.7')", None),
    ],
)
def test_the_python_that_a_project_asks_for(project, name, text, expected):
    project.write(name, text)
    assert Declared(project.folder).python == expected


def test_an_environment_that_setup_did_not_make_is_left_alone(project):
    project.write("main.py", "")
    theirs = project.write(".venv/pyvenv.cfg", "theirs")
    result = project.evergraph("setup")
    assert result.returncode == 2 and "was not made by" in result.stderr
    assert list(theirs.parent.iterdir()) == [theirs]


def test_a_copied_environment_is_not_run(project):
    record = {"maker": sys.prefix, "identity": [str(project.folder / ".venv"), 1]}
    project.write(".venv/evergraph-setup.json", json.dumps(record))
    project.write(".venv/bin/evergraph", "#!/bin/sh\necho planted").chmod(0o755)
    assert project.run("print('mine')").stdout == "mine\n"


@pytest.mark.parametrize(
    "name, text, expected",
    [
        ("requirements.txt", "a==1 \\\n  --hash=sha256:00\nb 2.1  # why\n-e .", "a==1 b==2.1"),
        ("requirements.txt", "a=1.2=py36_0\nb; python_version < '3'", "a==1.2.*"),
        ("requirements.txt", "-r requirements.txt\na @ file:///nowhere/a_1/work", "a"),
        ("requirements.txt", "-e git+https://h.invalid/x/y.git@v1#egg=a-dev", "a"),
        ("requirements.txt", "https://h.invalid/tensorflow_gpu-1.0.0-cp27-none-any.whl", "tensorflow_gpu"),
        ("environment.yml", "dependencies:\n- c::a=1.2\n- b >=2\n- pip:\n  - d==3", "a==1.2.* b>=2 d==3"),
        ("Pipfile", "[packages]\na = '*'\nb = {version = '==2'}", "a b==2"),
        ("pyproject.toml", "[project]\nname = 'p'\ndependencies = ['a<2']", "a<2"),
        ("setup.cfg", "[options]\ninstall_requires =\n  a\n  b>1", "a b>1"),
        ("setup.py", "R = ['a']\nR.append('b')\nK = dict(install_requires=R + ['c'])\nsetup(**K)", "a b c"),
    ],
)  # fmt: skip
def test_requirements_as_people_write_them(project, name, text, expected):
    project.write(name, text)
    declared = Declared(project.folder)
    found = [f"{each.requirement.name}{each.requirement.specifier}" for each in declared.wanted]
    assert (found, declared.unread) == (expected.split(), [])


def test_what_cannot_be_read_is_named(project):
    project.write("requirements.txt", "a\nsee the README!\n-r absent.txt")
    project.write("environment.yml", "dependencies: [")
    places = [(path.name, line) for path, line, _ in Declared(project.folder).unread]
    assert places == [("requirements.txt", 2), ("absent.txt", 1), ("environment.yml", 1)]
