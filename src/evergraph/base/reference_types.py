"""`float32_ref` and its like: the types of variables that are not resources."""

from evergraph.base import dtypes as _dtypes

globals().update({each.as_ref.name: each.as_ref for each in _dtypes.ALL})
