import os
import subprocess
import sys
from pathlib import Path

import pytest

from evergraph.backends.cpu.kernels import jit


@pytest.mark.skipif("EVERGRAPH_VECTOR_UNIT" in os.environ, reason="already pretending")
def test_the_tiles_of_another_cpu():
    unit = "avx2" if jit.LANES == 16 else "avx512"
    chosen = "any_shape_and_layout and 7-0 or any_geometry and 7-1 or winograd and 2-image0"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", str(Path(__file__).parent), "-k", chosen],
        env={**os.environ, "EVERGRAPH_VECTOR_UNIT": unit},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
