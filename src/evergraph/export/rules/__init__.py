"""The one translation of each op, which serves PyTorch source, ONNX and `to_torch`."""

from evergraph.export.rules import (
    arithmetic,
    arrays,
    control,
    gradients,
    images,
    indexing,
    lists,
    norms,
    products,
    reductions,
    sources,
    sparse,
    spectra,
    windows,
)
