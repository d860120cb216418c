"""The CPU kernel: a bag's sum stays in registers, and rows are prefetched across bags."""

import functools
from typing import Any

import numpy as np
from numba import types

from roofmark.backends.cpu import isa, jit, pool, simd
from roofmark.backends.cpu.isa import CACHE_LINE_BYTES
from roofmark.probes.cpu.gather import touches
from roofmark.workloads.embedding.tables import BITS, RowFormat

PRUNED = -1
# Half the registers hold sums. A wider row takes several passes, which costs less than spilling.
_COLUMNS_PER_PASS = simd.lanes("f32") * isa.host().registers // 2
_LINES_AHEAD = 64


@functools.cache
def pooling_kernel(
    row: RowFormat, index_dtype: np.dtype[Any], weighted: bool
) -> pool.ParallelKernel:
    """Pools tables `first` to `stop`. It trusts no index or offset: a bad one sets `fault`."""
    passes, rest = divmod(row.dim - 1, _COLUMNS_PER_PASS)
    whole_pass = _column_pass(row, _COLUMNS_PER_PASS if passes else rest + 1, weighted)
    last_pass = _column_pass(row, rest + 1, weighted)
    positions = jit.reads(np.int64)

    @pool.parallel(
        jit.reads(np.uint8), positions, positions, positions, types.int64, types.int64,
        jit.reads(index_dtype), positions, jit.reads(np.float32), types.boolean,
        jit.writes(np.float32, 2), jit.writes(np.uint8),
    )  # fmt: skip
    def pool_bags(
        part: int, parts: int, storage: Any, starts: Any, row_counts: Any, columns: Any,
        first: int, stop: int, indices: Any, offsets: Any, weights: Any, mean: bool,
        out: Any, fault: Any,
    ) -> None:  # fmt: skip
        batch, width = out.shape
        my_first = _split(offsets, first * batch, stop * batch, part, parts)
        my_stop = _split(offsets, first * batch, stop * batch, part + 1, parts)
        for table in range(my_first // batch, -(-my_stop // batch)):
            rows = (storage, starts[table], row_counts[table])
            bag_stop = min(my_stop, (table + 1) * batch)
            horizon = min(offsets[bag_stop], len(indices))
            for bag in range(max(my_first, table * batch), bag_stop):
                begin, end = offsets[bag], offsets[bag + 1]
                if not 0 <= begin <= end <= horizon:
                    fault[0] = 1
                    return
                lookups = (indices, weights, begin, end, horizon)
                factor = np.float32(1 / max(1, end - begin) if mean else 1)
                at = (bag - table * batch) * width + columns[table]
                for column in range(0, passes * _COLUMNS_PER_PASS, _COLUMNS_PER_PASS):
                    whole_pass(rows, lookups, column, factor, out, at, fault)
                last_pass(rows, lookups, passes * _COLUMNS_PER_PASS, factor, out, at, fault)

    return pool_bags


@jit.inline
def _split(offsets: Any, first: int, stop: int, part: int, parts: int) -> int:
    """The bag at which a part starts, so that parts get equal lookups plus bags."""
    if part == 0 or part == parts:
        return stop if part else first
    goal = offsets[first] + first + (offsets[stop] - offsets[first] + stop - first) * part // parts
    while first < stop:
        middle = (first + stop) // 2
        if offsets[middle] + middle < goal:
            first = middle + 1
        else:
            stop = middle
    return first


@functools.cache
def _column_pass(row: RowFormat, length: int, weighted: bool) -> jit.Function:
    """A function that pools `length` columns of one bag."""
    row_bytes, header_bytes, bits = row.row_bytes, row.header_bytes, BITS[row.dtype]
    sums, pair = simd.vector("f32", length), simd.vector("f32", 2)
    codes = sums.of({4: "u4", 8: "u8", 16: "f16"}[bits])
    header = pair.of(f"f{row.header_bits}")
    # Each pass fetches its own stretch of the row, as long as a header and its codes.
    stretch = header_bytes + -(-length * bits // 8)
    lines = touches(row_bytes) if length == row.dim else -(-stretch // CACHE_LINE_BYTES) + 1
    ahead = max(4, _LINES_AHEAD // touches(row_bytes))

    @jit.inline
    def pool_columns(
        rows: Any, lookups: Any, column: int, factor: Any, out: Any, at: int, fault: Any
    ) -> None:
        storage, base, row_count = rows
        indices, weights, begin, end, horizon = lookups
        skipped = column * bits // 8
        for line in range(0, length, CACHE_LINE_BYTES // 4):
            simd.prefetch(out, at + column + line, 3)
        total, biases = simd.splat(sums, 0), np.float32(0)
        for i in range(begin, end):
            coming = base + indices[np.uint64(min(i + ahead, horizon - 1))] * row_bytes + skipped
            for line in range(lines):
                simd.prefetch(storage, coming + min(line * CACHE_LINE_BYTES, stretch - 1), 3)
            index = np.int64(indices[np.uint64(i)])
            if np.uint64(index) >= np.uint64(row_count):
                if index != PRUNED:
                    fault[0] = 1
                continue
            start = base + index * row_bytes
            scale = weights[np.uint64(i)] if weighted else np.float32(1)
            if header_bytes:
                scale_bias = simd.convert(pair, simd.load(header, storage, start))
                biases += scale * simd.lane(scale_bias, 1)
                scale *= simd.lane(scale_bias, 0)
            total = simd.accumulate(total, scale, codes, storage, start + header_bytes + skipped)
        simd.store(out, at + column, (total + simd.splat(sums, biases)) * simd.splat(sums, factor))

    return pool_columns
