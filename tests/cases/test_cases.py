"""Each program in these folders prints what NAME.out holds, as TensorFlow 1.15 did.

A line `# reference: 1.0` says that another release printed it, and `, pinned` that the program runs
as that release. With `# reference: none`, the output is Evergraph's own promise.
"""

import os
import re
import sys
from pathlib import Path

import pytest
from projects import EVERGRAPH, Project

CASES = sorted(Path(__file__).parent.glob("*/*.out"))
DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+e[-+]\d+)")
PIN = re.compile(r"^# reference: ([\d.]+), pinned$", re.MULTILINE)


def lines(text, number):
    """Each line as its text and its decimals in turn."""
    parts = map(DECIMAL.split, text.splitlines())
    return [[number(float(each)) if i % 2 else each for i, each in enumerate(p)] for p in parts]


@pytest.mark.parametrize("recorded", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_prints_what_was_recorded(tmp_path, recorded):
    program, simulator = recorded.with_suffix(".py"), sys.modules.get("simulated_gpu")
    command = [sys.executable, simulator.__file__] if simulator else EVERGRAPH
    pinned = PIN.search(program.read_text("utf-8"))
    environment = {"EVERGRAPH_RELEASE": pinned[1]} if pinned else {}
    if os.environ.get("SIMULATED_GPU") == "mps":
        environment["EVERGRAPH_DEVICE"] = "mps"
    result = Project(tmp_path).execute(*command, "run", str(program), **environment)
    assert result.returncode == 0, result.stderr
    assert "the compiler failed" not in result.stderr
    expected = lines(recorded.read_text("utf-8"), lambda x: pytest.approx(x, rel=1e-3, abs=1e-5))
    assert lines(result.stdout, float) == expected
