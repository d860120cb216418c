"""The contiguous CPU loop for `a + alpha * b`."""

from typing import Any

import numpy as np
from numba import types

from roofmark.backends.cpu import jit, pool, simd
from roofmark.backends.cpu.native import address

_LINE = 16  # Elements in a cache line.
_BLOCK = simd.vector("f32", 2 * _LINE)
_ONE = simd.vector("f32", 1)


@jit.inline
def _combine(kind: Any, a: Any, b: Any, alpha: float, i: int) -> Any:
    return simd.fma(simd.splat(kind, alpha), simd.load(kind, b, i), simd.load(kind, a, i))


@pool.parallel(
    jit.reads(np.float32), jit.reads(np.float32), jit.writes(np.float32), types.float32,
    types.boolean,
)  # fmt: skip
def add_contiguous(
    part: int, parts: int, a: Any, b: Any, out: Any, alpha: float, streaming: bool
) -> None:
    start, stop = pool.share(len(out), part, parts, _LINE)
    first = min(stop, start + (-address(out, start) // 4) % _LINE)
    last = stop - (stop - first) % (2 * _LINE)
    for i in range(start, first):
        simd.store(out, i, _combine(_ONE, a, b, alpha, i))
    if streaming:
        for i in range(first, last, 2 * _LINE):
            simd.stream(out, i, _combine(_BLOCK, a, b, alpha, i))
        simd.fence()
    else:
        for i in range(first, last, 2 * _LINE):
            simd.store(out, i, _combine(_BLOCK, a, b, alpha, i))
    for i in range(last, stop):
        simd.store(out, i, _combine(_ONE, a, b, alpha, i))
