"""Arithmetic under the names that 0.12 had."""

from evergraph.ops import (
    batch_matmul,
    complex_abs,
    multiply as mul,
    negative as neg,
    reciprocal as inv,
    select,
    subtract as sub,
)
from evergraph.ops import cholesky as batch_cholesky, cholesky_solve as batch_cholesky_solve, fft as batch_fft, fft2d as batch_fft2d, fft3d as batch_fft3d, ifft as batch_ifft, ifft2d as batch_ifft2d, ifft3d as batch_ifft3d, matrix_determinant as batch_matrix_determinant, matrix_inverse as batch_matrix_inverse, matrix_solve as batch_matrix_solve, matrix_solve_ls as batch_matrix_solve_ls, matrix_triangular_solve as batch_matrix_triangular_solve, self_adjoint_eig as batch_self_adjoint_eig, self_adjoint_eigvals as batch_self_adjoint_eigvals, svd as batch_svd
