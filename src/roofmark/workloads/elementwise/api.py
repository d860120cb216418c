"""The public elementwise calls."""

import functools
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.backends.cpu import device as cpu
from roofmark.backends.cpu import memory, pool
from roofmark.core.errors import InputError
from roofmark.workloads.elementwise.kernel import add_contiguous

GRAIN = 1 << 15


def add(
    a: NDArray[Any],
    b: NDArray[Any],
    alpha: float = 1.0,
    out: NDArray[Any] | None = None,
    *,
    device: str = "cpu",
    threads: int | None = None,
) -> NDArray[Any]:
    """`a + alpha * b` for float32 arrays of one shape, rounded once where the CPU can fuse."""
    threads = pool.thread_count(threads, device)
    for name, array in (("a", a), ("b", b), ("out", a if out is None else out)):
        if not isinstance(array, np.ndarray) or array.dtype != np.float32:
            raise InputError(f"{name} must be a float32 array")
        if array.shape != a.shape:
            raise InputError(f"{name} has shape {array.shape}, but a has {a.shape}")
    if not isinstance(alpha, numbers.Real):
        raise InputError(f"alpha must be a real number, not {alpha!r}")
    if out is None:
        out = memory.empty(a.shape, np.float32)
    elif not out.flags.carray:
        raise InputError("out must be contiguous, aligned and writable")
    parts = pool.parts_for(a.size, GRAIN, threads)
    streaming = 3 * out.nbytes > _cache_bytes(parts) and out is not a and out is not b
    add_contiguous(parts, _flat(a, out), _flat(b, out), out.reshape(-1), alpha, streaming)
    return out


def _flat(operand: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
    if not operand.flags.aligned or (operand is not out and np.may_share_memory(operand, out)):
        operand = operand.copy()
    return operand.ravel()


@functools.cache
def _cache_bytes(threads: int) -> int:
    return cpu.discover()[0].caches[-1].capacity_bytes(threads)
