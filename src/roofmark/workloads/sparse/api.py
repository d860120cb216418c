"""The public `apply`."""

from typing import Any

import numpy as np

from roofmark.backends import host
from roofmark.backends.cpu import memory, pool
from roofmark.core.errors import InputError
from roofmark.workloads.sparse import kernel
from roofmark.workloads.sparse.functions import BY_NAME, SCALAR_FUNCTIONS
from roofmark.workloads.sparse.tensor import Tensor

_CPUS = len(host.usable_cpus())


def apply(
    function: np.ufunc | str,
    a: Tensor,
    b: Tensor,
    *,
    device: str = "cpu",
    threads: int | None = None,
) -> Tensor:
    """What NumPy gives on the dense arrays, without the entries that equal the result's fill."""
    threads = pool.thread_count(threads, device)
    signature, fill = _signature(function, a, b)
    dtype, words, most = signature.loop[2], a._keys.shape[1], a.nnz + b.nnz
    host.require(most * (8 * words + dtype.itemsize), "the result")
    parts = parts_for(most, threads)
    scratch, (keys, values, _) = (
        (memory.empty(size * words, np.uint64), memory.empty(size, dtype), fill)
        for size in (parts * kernel.SCRATCH, most)
    )
    progress = np.zeros(kernel.PROGRESS_FIELDS, np.int64)
    merge = kernel.merge_kernel(signature, words)
    merge(parts, _operand(a), _operand(b), scratch, (keys, values, fill), progress)
    count = progress[kernel.WRITTEN]
    keys, values = keys.reshape(most, words)[:count], values[:count]
    if count < most // 8:  # A small result should not keep the room for a large one.
        keys, values = keys.copy(), values.copy()
    return Tensor._from_keys(keys, values, a.shape, fill)


def parts_for(entries: int, threads: int) -> int:
    """Blocks wait for one another, so a thread without a CPU would hold up the rest."""
    return pool.parts_for(entries, kernel.BLOCK, min(threads, _CPUS))


def _signature(function: np.ufunc | str, a: Tensor, b: Tensor) -> tuple[kernel.Signature, Any]:
    """The kernel that serves this call, and the result's fill."""
    ufunc = BY_NAME.get(function) if isinstance(function, str) else function
    if not isinstance(ufunc, np.ufunc) or ufunc not in SCALAR_FUNCTIONS:
        known = ", ".join(f"np.{each.__name__}" for each in SCALAR_FUNCTIONS)
        raise InputError(f"cannot apply {function!r}; choose from {known}")
    if not isinstance(a, Tensor) or not isinstance(b, Tensor):
        raise InputError("both operands must be sparse.Tensor objects")
    if a.shape != b.shape:
        raise InputError(f"the shapes {a.shape} and {b.shape} differ")
    operands = f"{ufunc.__name__} of {a.dtype} and {b.dtype}"
    try:
        loop = ufunc.resolve_dtypes((a.dtype, b.dtype, None))
    except TypeError as error:
        raise InputError(f"NumPy has no {operands}; cast the data first") from error
    for dtype in (a.dtype, b.dtype, *loop):
        if dtype.kind not in "biu" and dtype not in (np.float32, np.float64):
            raise InputError(f"{operands} computes in {dtype}; cast the data to float32 or float64")
    with np.errstate(all="ignore"):
        fill = ufunc(a.fill_value, b.fill_value)
    return kernel.Signature(ufunc, (a.dtype, b.dtype), loop, bool(fill != fill)), fill


def _operand(tensor: Tensor) -> tuple[Any, ...]:
    bits = kernel.bits_dtype(tensor.dtype)
    return tensor._keys.reshape(-1), tensor._data.view(bits), tensor.fill_value.view(bits)
