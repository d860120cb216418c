"""Random rows: touch every cache line of the given rows, with prefetch and no arithmetic."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from roofmark.backends.cpu import fill, jit, memory, pool, simd
from roofmark.backends.cpu.isa import CACHE_LINE_BYTES
from roofmark.core.case import Trial, Work
from roofmark.core.device import Device, require_memory
from roofmark.core.sampling import Sampler
from roofmark.core.verify import blocks, expect

_LINES_AHEAD = (16, 32, 64, 128)
_LOOKUPS_PER_THREAD = 1 << 16
_TOTAL_STRIDE = 16  # No two threads' totals share a pair of cache lines.


@dataclass(frozen=True)
class Rows:
    """Tables of equal rows inside one byte array."""

    storage: NDArray[np.uint8]
    table_starts: NDArray[np.int64]
    row_bytes: int


@dataclass(frozen=True)
class Lookups:
    """Table t's rows are `indices[edges[t]:edges[t + 1]]`. Each is in range, or -1 for none."""

    indices: NDArray[Any]
    edges: NDArray[np.int64]


def touches(row_bytes: int) -> int:
    """How many bytes, a line apart and ending at the row's last, reach all of a row's lines.

    Tables start on a line, so rows start at multiples of this many bytes into one.
    """
    alignment = int(np.gcd(row_bytes, CACHE_LINE_BYTES))
    return -(-(CACHE_LINE_BYTES - alignment + row_bytes) // CACHE_LINE_BYTES)


@functools.cache
def _kernel(row_bytes: int, index_dtype: np.dtype[Any], locality: int) -> pool.ParallelKernel:
    count = touches(row_bytes)
    positions = jit.reads(np.int64)

    @pool.parallel(
        jit.reads(np.uint8), positions, jit.reads(index_dtype), positions, types.int64,
        jit.writes(np.int64),
    )  # fmt: skip
    def touch_rows(
        part: int, parts: int, storage: Any, starts: Any, indices: Any, edges: Any, ahead: int,
        totals: Any,
    ) -> None:  # fmt: skip
        first, last = pool.share(len(indices), part, parts, 1)
        total = 0
        for table in range(len(starts)):
            base, start, stop = starts[table], max(first, edges[table]), min(last, edges[table + 1])
            for i in range(start - ahead if start < stop else stop, stop):
                if i + ahead < stop:
                    row = base + indices[np.uint64(i + ahead)] * row_bytes
                    for line in range(count):
                        byte = min(line * CACHE_LINE_BYTES, row_bytes - 1)
                        simd.prefetch(storage, row + byte, locality)
                if i >= start and indices[np.uint64(i)] >= 0:
                    row = base + indices[np.uint64(i)] * row_bytes
                    for line in range(count):
                        byte = min(line * CACHE_LINE_BYTES, row_bytes - 1)
                        total += storage[np.uint64(row + byte)]
        totals[part * _TOTAL_STRIDE] = total

    return touch_rows


def prepare(
    device: Device, rows: Rows, batches: Sequence[Lookups], threads: int, cycle: int = 1
) -> Trial:
    """The fastest prefetch distance and hint for these rows. The batches rotate."""
    totals = memory.empty(threads * _TOTAL_STRIDE, np.int64)
    lookups = round(sum(len(batch.indices) for batch in batches) / len(batches))

    def check(output: Any, turn: int) -> None:
        expected = _checksum(rows, batches[turn % len(batches)])
        expect(output.sum(keepdims=True), [expected], what="the checksum")

    def trial(locality: int, ahead: int) -> Trial:
        touch_rows = _kernel(rows.row_bytes, batches[0].indices.dtype, locality)

        def call(turn: int) -> None:
            batch = batches[turn % len(batches)]
            touch_rows(
                threads, rows.storage, rows.table_starts, batch.indices, batch.edges, ahead, totals
            )

        return Trial(
            call=call,
            poison=lambda: memory.poison(totals),
            fetch=lambda: totals[::_TOTAL_STRIDE],
            check=check,
            work=Work(bytes_read=lookups * rows.row_bytes, items=lookups),
            metrics={"prefetch_rows": ahead, "prefetch_locality": locality},
            cycle=cycle,
        )

    distances = sorted({max(1, lines // touches(rows.row_bytes)) for lines in _LINES_AHEAD})
    candidates = [trial(locality, ahead) for locality in (3, 2, 0) for ahead in distances]
    return Sampler(device).fastest(candidates)


def prepare_uniform(
    device: Device, row_bytes: int, footprint_bytes: int, threads: int, seed: int
) -> Trial:
    """Uniformly random rows of one table, in enough batches to cover it."""
    row_count = max(1, footprint_bytes // row_bytes)
    lookups = _LOOKUPS_PER_THREAD * threads
    batch_count = max(2, row_count // lookups)
    needed_bytes = row_count * row_bytes + 4 * lookups * batch_count
    require_memory(needed_bytes, device.available_bytes(), "the gather probe")
    storage = fill.random(row_count * row_bytes, np.uint8, (seed,), threads)
    indices = np.random.default_rng(seed).integers(
        row_count, size=(batch_count, lookups), dtype="i4"
    )
    batches = [Lookups(batch, np.array([0, lookups])) for batch in indices]
    return prepare(device, Rows(storage, np.zeros(1, np.int64), row_bytes), batches, threads)


def _checksum(rows: Rows, batch: Lookups) -> int:
    places = np.minimum(np.arange(touches(rows.row_bytes)) * CACHE_LINE_BYTES, rows.row_bytes - 1)
    total = 0
    for base, indices in zip(
        rows.table_starts, np.split(batch.indices, batch.edges[1:-1]), strict=True
    ):
        for block in (indices[each] for each in blocks(len(indices))):
            starts = base + block[block >= 0].astype(np.int64) * rows.row_bytes
            total += sum(int(rows.storage[starts + place].sum(dtype=np.int64)) for place in places)
    return total
