import copy
import sys

import absl.flags
import pytest

from evergraph.base import app, flags, releases
from evergraph.base.flags import FLAGS


@pytest.fixture(autouse=True)
def command_line(monkeypatch):
    """Defines three flags, and gives a function that sets the command line."""
    before = set(FLAGS)
    absl.flags.FLAGS.unparse_flags()
    flags.DEFINE_boolean("train", True, "")
    flags.DEFINE_integer("steps", 5, "")
    flags.DEFINE_string(flag_name="out-dir", default_value="here", docstring="")
    yield lambda line: monkeypatch.setattr(sys, "argv", ["main.py", *line.split()])
    for name in set(FLAGS) - before:
        delattr(FLAGS, name)


@pytest.mark.parametrize(
    "release, line, values, rest",
    [
        (None, "--train False --steps 7 x --other", (False, 7), ["x", "--other"]),
        (None, "--train data --ste=7", (True, 5), ["data", "--ste=7"]),
        ("1.15", "--train False", (True, 5), ["False"]),
        ("0.12", "--train no --ste 7", (False, 7), []),
        ("0.12", "--notrain --steps=-1", (False, -1), []),
    ],
)
def test_parsing(command_line, release, line, values, rest):
    releases.pin(release)
    command_line(line)
    assert (FLAGS.train, FLAGS.steps) == values
    assert flags.parse(sys.argv)[1:] == rest


def test_what_only_the_old_flags_accepted(command_line):
    command_line("--out-dir=there")
    flags.DEFINE_integer("limit", float("inf"), "")
    flags.DEFINE_string("sizes", [1, 2], "")
    FLAGS.derived = 3
    assert (FLAGS.limit, FLAGS.sizes, FLAGS.derived, FLAGS.out_dir) == (
        float("inf"),
        [1, 2],
        3,
        "there",
    )
    assert copy.deepcopy(FLAGS).steps == 5
    releases.pin("1.15")
    with pytest.raises(absl.flags.IllegalFlagValueError):
        flags.DEFINE_integer("refused", 0.5, "")
    with pytest.raises(absl.flags.UnrecognizedFlagError):
        FLAGS.refused = 1


def test_the_flags_dictionary_of_each_generation(command_line):
    command_line("--steps=6")
    assert getattr(FLAGS, "__flags")["steps"].value == 6
    releases.infer((1, 4))
    getattr(FLAGS, "__flags")["steps"] += 1
    assert FLAGS.__dict__["__flags"]["steps"] == FLAGS.steps == 7


def test_run_exits_with_mains_result_or_names_the_bad_flag(command_line):
    releases.infer((0, 12))
    with pytest.raises(SystemExit, match="^9$"):
        app.run(lambda argv: FLAGS.steps + len(argv), ["main.py", "--steps=7", "x"])
    with pytest.raises(SystemExit, match="--steps=many"):
        app.run(print, ["main.py", "--steps=many"])


def test_a_float_flag_with_an_integer_default_can_index(command_line):
    command_line("")
    flags.DEFINE_float("batch", 2, "")
    assert [0, 1, 2, 3, 4][FLAGS.batch : 2 * FLAGS.batch] == [2, 3]
    assert str(FLAGS.batch) == "2.0" and type(copy.copy(FLAGS.batch)) is float
