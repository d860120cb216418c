"""The merge of two sorted key lists, without branches, in one pass over memory.

Merge-path splits cut the work into blocks that fit in a core's cache. A thread merges a block
into scratch space, learns from the block before where its output starts, and copies it there.
If that is known from the start, as it always is on one thread, it merges straight into place.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import types

from roofmark.backends.cpu import jit, pool
from roofmark.backends.cpu.native import (
    address,
    atomic,
    atomic_load,
    copy_bytes,
    from_bits,
    pause,
    select,
)
from roofmark.workloads.sparse.functions import SCALAR_FUNCTIONS

BLOCK = 8192  # Input entries.
SCRATCH = BLOCK + 16  # A block may take an entry more, to keep a pair of equal keys together.

# The fields of `progress`, on separate cache lines.
CLAIMED, PLACED, WRITTEN = 0, 16, 17
PROGRESS_FIELDS = 32


@dataclass(frozen=True)
class Signature:
    """A ufunc with its stored operand dtypes, and the dtypes of the loop that NumPy picks."""

    ufunc: np.ufunc
    stored: tuple[np.dtype[Any], np.dtype[Any]]
    loop: tuple[np.dtype[Any], ...]
    nan_fill: bool


def bits_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Operands are passed as their bits: x86 has a conditional move for integers only."""
    return np.dtype(f"u{dtype.itemsize}")


@functools.cache
def merge_kernel(signature: Signature, words: int) -> pool.ParallelKernel:
    function = SCALAR_FUNCTIONS[signature.ufunc]
    # Numba's boolean is one bit wide, so a stored one is read as a byte.
    x_stored, y_stored = (
        numba.from_dtype(np.dtype("u1") if d.kind == "b" else d) for d in signature.stored
    )
    x_loop, y_loop, result = map(numba.from_dtype, signature.loop)
    x_bits, y_bits = map(bits_dtype, signature.stored)
    value_bytes, nan_fill = signature.loop[2].itemsize, signature.nan_fill
    one, width = np.uint64(1), np.uint64(words)

    @jit.inline
    def at_most(left: Any, i: Any, right: Any, j: Any) -> Any:
        last = width - one
        answer = left[i * width + last] <= right[j * width + last]
        for step in range(1, words):
            word = last - np.uint64(step)
            p, q = left[i * width + word], right[j * width + word]
            answer = (p < q) | ((p == q) & answer)
        return answer

    @jit.inline
    def split(a: Any, b: Any, diagonal: int) -> Any:
        """How many entries of each operand come before this place in the merged order."""
        a_count, b_count = len(a[1]), len(b[1])
        diagonal = min(diagonal, a_count + b_count)
        low, high = max(0, diagonal - b_count), min(diagonal, a_count)
        while low < high:
            middle = (low + high) // 2
            if at_most(a[0], np.uint64(middle), b[0], np.uint64(diagonal - middle - 1)):
                low = middle + 1
            else:
                high = middle
        i, j = np.uint64(low), np.uint64(diagonal - low)
        if low > 0 and j < np.uint64(b_count) and at_most(b[0], j, a[0], i - one):
            j += one
        return i, j

    @jit.inline
    def emit(out: Any, n: Any, x: Any, y: Any) -> Any:
        """Store a value, and count it unless it equals the fill."""
        _, values, fill = out
        value = result(function(x_loop(from_bits(x_stored, x)), y_loop(from_bits(y_stored, y))))
        values[n] = value
        return n + np.uint64(value == value if nan_fill else value != fill)

    @jit.inline
    def step(a: Any, b: Any, out: Any, place: Any) -> Any:
        (a_keys, a_values, a_fill), (b_keys, b_values, b_fill), (i, j, n) = a, b, place
        take_a, take_b = at_most(a_keys, i, b_keys, j), at_most(b_keys, j, a_keys, i)
        for word in range(width):
            key = select(take_a, a_keys[i * width + word], b_keys[j * width + word])
            out[0][n * width + word] = key
        x, y = select(take_a, a_values[i], a_fill), select(take_b, b_values[j], b_fill)
        return i + np.uint64(take_a), j + np.uint64(take_b), emit(out, n, x, y)

    @jit.inline
    def merge(a: Any, b: Any, out: Any, place: Any, stop: Any) -> Any:
        """Merge from (i, j, n) up to (i, j) = `stop`, and return the new n."""
        while place[0] < stop[0] and place[1] < stop[1]:
            place = step(a, b, out, place)
        n = place[2]
        for i in range(place[0], stop[0]):
            for word in range(width):
                out[0][n * width + word] = a[0][i * width + word]
            n = emit(out, n, a[1][i], b[2])
        for j in range(place[1], stop[1]):
            for word in range(width):
                out[0][n * width + word] = b[0][j * width + word]
            n = emit(out, n, a[2], b[1][j])
        return n

    def operand(bits: np.dtype[Any]) -> Any:
        return types.Tuple((jit.reads(np.uint64), jit.reads(bits), numba.from_dtype(bits)))

    output = types.Tuple((jit.writes(np.uint64), jit.writes(signature.loop[2]), result))

    @pool.parallel(operand(x_bits), operand(y_bits), output, output, jit.writes(np.int64))
    def merge_blocks(
        part: int, parts: int, a: Any, b: Any, scratch: Any, out: Any, progress: Any
    ) -> None:
        """Each operand and output is (keys, values, fill)."""
        mine = np.uint64(part * SCRATCH)
        while True:
            block = atomic("add", progress, CLAIMED, 1)
            if block * BLOCK >= len(a[1]) + len(b[1]):
                return
            i, j = split(a, b, block * BLOCK)
            in_place = atomic_load(progress, PLACED) == block
            target, first = (out, np.uint64(progress[WRITTEN])) if in_place else (scratch, mine)
            end = merge(a, b, target, (i, j, first), split(a, b, (block + 1) * BLOCK))
            while atomic_load(progress, PLACED) != block:
                pause()
            start, count = progress[WRITTEN], np.int64(end - first)
            progress[WRITTEN] = start + count
            atomic("add", progress, PLACED, 1)
            if not in_place:
                keys, values = address(scratch[0], mine * width), address(scratch[1], mine)
                copy_bytes(address(out[0], start * words), keys, count * words * 8)
                copy_bytes(address(out[1], start), values, count * value_bytes)

    return merge_blocks
