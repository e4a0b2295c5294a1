"""Small dense linear algebra on lanes."""

import math

from lagmark.numerics.compiling import lean_piece
from lagmark.numerics.lanes import Lanes, larger, spread, where_positive


@lean_piece
def dot(left: Lanes, i: int, right: Lanes, j: int) -> Lanes:
    """Row i of one matrix with row j of another."""
    total = spread(0.0)
    for k in range(left.shape[1]):
        total += left[i, k] * right[j, k]
    return total


@lean_piece
def clear(matrix: Lanes) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = spread(0.0)


@lean_piece
def set_identity(matrix: Lanes) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = spread(1.0 if i == j else 0.0)


@lean_piece
def cholesky(matrix: Lanes, root: Lanes) -> None:
    """The lower factor of a lower triangle, with reciprocals on its diagonal. The two may be one array."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = 1.0 / math.sqrt(rest) if i == j else rest * root[j, j]


@lean_piece
def solve_lower(root: Lanes, vector: Lanes) -> None:
    for i in range(len(root)):
        rest = vector[i]
        for k in range(i):
            rest -= root[i, k] * vector[k]
        vector[i] = rest * root[i, i]


@lean_piece
def solve_upper(root: Lanes, vector: Lanes) -> None:
    for i in range(len(root) - 1, -1, -1):
        rest = vector[i]
        for k in range(i + 1, len(root)):
            rest -= root[k, i] * vector[k]
        vector[i] = rest * root[i, i]


@lean_piece
def orthonormalise(rows: Lanes) -> None:
    """Gram-Schmidt. A row that the earlier ones span becomes 0."""
    for i in range(len(rows)):
        before = dot(rows, i, rows, i)
        for j in range(i):
            overlap = dot(rows, i, rows, j)
            for k in range(rows.shape[1]):
                rows[i, k] -= overlap * rows[j, k]
        after = dot(rows, i, rows, i)
        scale = where_positive(after - 1e-16 * before - 1e-200, 1.0 / math.sqrt(after), 0.0)
        for k in range(rows.shape[1]):
            rows[i, k] *= scale


@lean_piece
def diagonalise(matrix: Lanes, axes: Lanes) -> None:
    """Jacobi rotations of a lower triangle, largest eigenvalue first. The columns of `axes` stay orthonormal."""
    size = len(matrix)
    set_identity(axes)
    for i in range(size):
        for j in range(i):
            matrix[j, i] = matrix[i, j]
    for _ in range(min(size - 1, 4)):
        for i in range(size):
            for j in range(i + 1, size):
                _rotate(matrix, axes, i, j)


@lean_piece
def _rotate(matrix: Lanes, axes: Lanes, i: int, j: int) -> None:
    gap, coupling = matrix[i, i] - matrix[j, j] + 1e-100, 2.0 * matrix[i, j]
    double_cosine = gap / math.sqrt(gap * gap + coupling * coupling)
    cosine = math.sqrt(larger(0.5 + 0.5 * double_cosine, 0.0))
    sine = math.sqrt(larger(0.5 - 0.5 * double_cosine, 0.0)) * where_positive(coupling, 1.0, -1.0)
    for k in range(len(matrix)):
        matrix[k, i], matrix[k, j] = _turn(matrix[k, i], matrix[k, j], cosine, sine)
        axes[k, i], axes[k, j] = _turn(axes[k, i], axes[k, j], cosine, sine)
    for k in range(len(matrix)):
        matrix[i, k], matrix[j, k] = _turn(matrix[i, k], matrix[j, k], cosine, sine)


@lean_piece
def _turn(first: Lanes, second: Lanes, cosine: Lanes, sine: Lanes) -> tuple[Lanes, Lanes]:
    return cosine * first + sine * second, cosine * second - sine * first
