"""The modules of TensorFlow's source tree that programs import, and what serves each.

A row is a module's path under `tensorflow`, with its sources in order of preference:

- "nn", or "" for the top: every name of that public namespace;
- "evergraph.base.nest": every public name of that module;
- "-": nothing. Programs import these modules and seldom use them, so only a use is an error;
- "evergraph.ops.control:a,b=c": just those names (`b` being `c` there), from the module or from
  any module of the package.

A name that is listed hides a submodule of that name. Nothing is looked up until it is used.
A module none of whose sources exists is absent.
"""

from evergraph.namespaces.internal_paths import (
    contrib,
    data,
    estimator,
    framework,
    keras,
    libraries,
    ops,
    saving,
    second_forms,
    training,
)
from evergraph.namespaces.internal_paths.common import Sources

_FAMILIES = (contrib, data, estimator, framework, keras, ops, saving, training)

TABLE: dict[str, Sources] = {path: row for each in _FAMILIES for path, row in each.ROWS.items()}
for _path, _row in libraries.ROWS.items():
    TABLE[_path] = TABLE.get(_path, ()) + _row
for _path, _row in second_forms.ROWS.items():
    TABLE[_path] = _row + TABLE.get(_path, ())
