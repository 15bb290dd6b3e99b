"""TensorFlow 1's public names: `import evergraph.v1 as tf`. This package only re-exports.

- A top-level name is one import line in its family's file: `_core.py`, `_math.py` and the others
  that are star-imported below.
- A submodule is a file or folder, at any depth: `image.py` is `tf.image`, `contrib/slim/` is
  `tf.contrib.slim`. It is found because it exists, and imported on first use; there is no list.
- A name that only 0.12 had is exported by a file `_old*.py` beside its namespace's `__init__.py`
  (`_old_math.py`, `train/_old.py`). Nothing imports these files: they are consulted when a name is
  not otherwise found, unless a later release is pinned.
- A path of TensorFlow's source tree, such as `tensorflow.python.ops.math_ops`, has no file: it is
  a row of `namespaces/internal_paths/`, which names the namespaces that serve it.
- Whatever a file here imports without a leading underscore is public.

`namespaces/modules.py` gives every module here this behaviour, a truthful `dir` and an error
that suggests near names. Under `evergraph run` or `evergraph.install()`, `tensorflow.X.Y` and
`tensorflow.compat.v1.X.Y` are both the module `evergraph.v1.X.Y`.
"""

from evergraph.namespaces import modules as _namespace
from evergraph.runtime import heap as _heap

_namespace.adopt_root()

with _heap.lasting():
    from evergraph.v1._arrays import *
    from evergraph.v1._cluster import *
    from evergraph.v1._control import *
    from evergraph.v1._core import *
    from evergraph.v1._files import *
    from evergraph.v1._input import *
    from evergraph.v1._math import *
    from evergraph.v1._neural import *
    from evergraph.v1._platform import *
    from evergraph.v1._strings import *
    from evergraph.v1._variables import *
