"""`tf.compat`."""

import evergraph.v1 as v1
from evergraph.base.compat import (
    bytes_or_text_types,
    complex_types,
    dimension_at_index,
    dimension_value,
    forward_compatible,
    integral_types,
    real_types,
)
from evergraph.base.text import as_bytes, as_str_any, as_text, as_text as as_str, path_to_str
from evergraph.namespaces.second_release import find as _find

v2 = _find("")
