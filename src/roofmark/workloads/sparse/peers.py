"""SciPy and pydata/sparse on the same operands. Converting to and from them is not timed."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from roofmark.backends import host
from roofmark.backends.cpu import trials
from roofmark.core.case import Trial, Work
from roofmark.core.errors import CannotRunError
from roofmark.workloads.sparse.reference import Entries
from roofmark.workloads.sparse.tensor import Tensor

Check = Callable[[Any, int], None]
Pairs = Sequence[tuple[Tensor, Tensor]]


def scipy_csr(ufunc: np.ufunc, pairs: Pairs, check: Check, work: Work) -> Trial:
    """On the tensors folded to matrices. It uses one thread."""
    import scipy
    import scipy.sparse

    if ufunc is not np.add:
        raise CannotRunError(f"SciPy's CSR has no {ufunc.__name__}")
    shape, nnz = pairs[0][0].shape, pairs[0][0].nnz
    fold = _fold(shape, nnz)
    row_dims, column_dims = (1, *shape[:fold]), shape[fold:]
    host.require(nnz * (96 + 32 * len(pairs)), "SciPy's copy of the tensors")

    def matrix(tensor: Tensor) -> Any:
        size = math.prod(row_dims), math.prod(column_dims)
        rows = np.ravel_multi_index((0 * tensor.coords[0], *tensor.coords[:fold]), row_dims)
        columns = np.ravel_multi_index(tuple(tensor.coords[fold:]), column_dims)
        dtype = np.int32 if max(*size, 2 * nnz) < 2**31 else np.int64
        return scipy.sparse.csr_array(
            (tensor.data, (rows.astype(dtype), columns.astype(dtype))), size
        )

    def check_matrix(result: Any, turn: int) -> None:
        found = result.tocoo()
        coords = [
            *np.unravel_index(found.row, row_dims)[1:],
            *np.unravel_index(found.col, column_dims),
        ]
        check(Entries(np.array(coords), found.data, shape, 0), turn)

    matrices = _copies(matrix, pairs)
    return trials.allocating(
        lambda turn: matrices[turn % len(pairs)][0] + matrices[turn % len(pairs)][1],
        check_matrix,
        work,
        {"library": f"scipy {scipy.__version__}"},
    )


def pydata_sparse(ufunc: np.ufunc, pairs: Pairs, check: Check, work: Work) -> Trial:
    import sparse

    first = pairs[0][0]
    if math.prod(first.shape) >= 2**63:
        raise CannotRunError("pydata/sparse cannot index 2**63 cells or more")
    host.require(first.nnz * (first.ndim + 1) * 16 * (6 + len(pairs)), "pydata/sparse")

    def array(tensor: Tensor) -> Any:
        coords, data = tensor.coords.copy(), tensor.data.copy()
        return sparse.COO(coords, data, tensor.shape, has_duplicates=False, sorted=True)

    arrays = _copies(array, pairs)
    return trials.allocating(
        lambda turn: ufunc(*arrays[turn % len(pairs)]),
        check,
        work,
        {"library": f"sparse {sparse.__version__}"},
    )


def _copies(convert: Callable[[Tensor], Any], pairs: Pairs) -> list[tuple[Any, Any]]:
    """As many copies as we rotate through. The pairs are equal, so the first stands for all."""
    return [(convert(pairs[0][0]), convert(pairs[0][1])) for _ in pairs]


def _fold(shape: tuple[int, ...], nnz: int) -> int:
    """How many modes make the rows: few, but enough for 32-bit columns if rows stay long."""
    for column_limit, row_limit in ((2**31, nnz // 8), (2**63, 4 * nnz)):
        for fold in range(len(shape)):
            if math.prod(shape[fold:]) < column_limit and math.prod(shape[:fold]) <= max(
                1, row_limit
            ):
                return fold
    raise CannotRunError("this shape does not fold to a CSR matrix")
