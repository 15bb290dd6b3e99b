"""An installed TF1-era library uses names that Python and NumPy have dropped."""

import os
import sys
import tensorflow as tf

os.mkdir("site-packages")
with open("site-packages/oldlib.py", "w") as f:
    f.write(
        "import numpy as np\nimport tensorflow as tf\nfrom collections import Mapping\n"
        "def ones(): return tf.constant(np.ones(2, np.float))\n"
    )
sys.path.insert(0, os.path.abspath("site-packages"))
import oldlib

print(tf.Session().run(oldlib.ones()))
