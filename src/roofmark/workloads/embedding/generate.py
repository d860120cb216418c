"""Seeded synthetic tables and batches."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.backends.cpu import fill
from roofmark.core.verify import blocks
from roofmark.workloads.embedding.tables import BITS, RowFormat, Tables

DISTRIBUTIONS = ("uniform", "zipf")
ZIPF_EXPONENT = 1.05
MAX_ROWS = 2**31 - 1


@dataclass(frozen=True)
class Batch:
    indices: NDArray[Any]
    offsets: NDArray[np.int64]


def random_tables(row: RowFormat, row_counts: list[int], seed: int, threads: int) -> Tables:
    """Rows are made already packed, so that the tables never exist in float32."""
    tables = Tables([row] * len(row_counts), row_counts)
    fill.randomize(
        tables._storage.view(np.uint8 if row.quantized else np.float16), (seed,), threads
    )
    if row.quantized:
        # A prime number of headers, each spanning about -1 to 1.
        spans = np.random.default_rng(seed).uniform(0.5, 1.5, (4093, 2))
        choices = (spans * [2 / ((1 << BITS[row.dtype]) - 1), -1]).astype(row.header_dtype)
        header = np.dtype((np.void, row.header_bytes))
        for table, count in enumerate(row_counts):
            headers = tables._packed(table)[:, : row.header_bytes].view(header)[:, 0]
            for block in blocks(count):
                headers[block] = np.resize(choices.view(header), block.stop - block.start)
    return tables


def random_batches(
    count: int, bags: int, bag: tuple[int, int], rows: int, distribution: str, seed: int
) -> list[Batch]:
    """`count` batches of `bags` bags, whose lengths are uniform from `bag[0]` to `bag[1]`."""
    random = np.random.default_rng([seed, 1])
    offsets = np.zeros((count, bags + 1), np.int64)
    np.cumsum(random.integers(*bag, (count, bags), endpoint=True), axis=1, out=offsets[:, 1:])
    ends = np.cumsum(offsets[:, -1])
    if distribution == "zipf":
        indices = _zipf(random, int(ends[-1]), rows)
    else:
        indices = random.integers(rows, size=ends[-1], dtype=np.int32)
    return [Batch(*each) for each in zip(np.split(indices, ends[:-1]), offsets, strict=True)]


def _zipf(random: np.random.Generator, count: int, rows: int) -> NDArray[np.int32]:
    """Rank k of `rows` has weight k ** -ZIPF_EXPONENT, and ranks are scattered over the table."""
    stride = int(rows * 0.618) + 1
    while math.gcd(stride, rows) != 1:
        stride += 1
    indices = np.empty(count, np.int32)
    filled = 0
    while filled < count:
        ranks = random.zipf(ZIPF_EXPONENT, 1 << 16)
        ranks = ranks[ranks <= rows][: count - filled]
        indices[filled : filled + len(ranks)] = ranks * stride % rows
        filled += len(ranks)
    return indices
