"""The one translation of each op, which serves PyTorch source, ONNX and `to_torch`."""

from evergraph.export.rules import (
    arithmetic,
    arrays,
    control,
    images,
    indexing,
    lists,
    norms,
    products,
    reductions,
    sources,
    sparse,
    windows,
)
