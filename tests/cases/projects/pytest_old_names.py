"""A test file run by pytest should be adapted like any other file of the project."""

# reference: none
import subprocess
import sys

with open("test_old.py", "w") as f:
    f.write(
        "import numpy as np\nimport tensorflow as tf\n\n"
        "def test_old():\n    assert np.float(1) == 1\n"
    )
print(
    subprocess.call(
        [sys.executable, "-m", "pytest", "-q", "test_old.py"], stdout=subprocess.DEVNULL
    )
)
