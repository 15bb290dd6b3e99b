"""tf.linalg."""

from evergraph.ops import (
    diag as tensor_diag,
    diag_part as tensor_diag_part,
    einsum,
    eye,
    global_norm,
    l2_normalize,
    matmul,
    matrix_band_part as band_part,
    matrix_diag as diag,
    matrix_diag_part as diag_part,
    matrix_set_diag as set_diag,
    matrix_transpose,
    matrix_transpose as transpose,
    matvec,
    tensordot,
)
