"""Embedding bags in plain NumPy, in float64. Shares no code with the kernel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.core.errors import WrongResultError
from roofmark.core.verify import expect
from roofmark.workloads.embedding.tables import RowFormat, Tables

_BLOCK_VALUES = 1 << 17


def decode(packed: NDArray[np.uint8], row: RowFormat) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rows' values, and each row's largest term, which bounds its rounding error."""
    if not row.quantized:
        values = np.ascontiguousarray(packed).view(np.float16).astype(np.float64)
        return values, np.abs(values).max(axis=1)
    header = np.ascontiguousarray(packed[:, : row.header_bytes]).view(row.header_dtype)
    scale, bias = header.astype(np.float64).T
    codes = packed[:, row.header_bytes :]
    if row.dtype == "int4":
        codes = np.stack([codes & 15, codes >> 4], axis=2).reshape(-1, 2 * row.code_bytes)
    values = codes[:, : row.dim] * scale[:, None] + bias[:, None]
    return values, codes.max(axis=1) * np.abs(scale) + np.abs(bias)


def pool(
    tables: Tables,
    indices: NDArray[Any],
    offsets: NDArray[Any],
    weights: NDArray[Any] | None = None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The sums, and the most that summing in float32 may change each by."""
    batch = (len(offsets) - 1) // len(tables)
    sums = np.zeros((batch, sum(tables.dims)))
    tolerance = np.zeros(sums.shape, np.float32)
    for table, row in enumerate(tables._formats):
        edges = offsets[table * batch : (table + 1) * batch + 1]
        columns = slice(*tables._columns[table : table + 2])
        magnitudes = np.zeros(batch)
        step = max(1, _BLOCK_VALUES // row.dim)
        for start in range(edges[0], edges[-1], step):
            places = np.arange(start, min(start + step, edges[-1]))
            places = places[indices[places] >= 0]
            values, largest = decode(tables._packed(table)[indices[places]], row)
            if weights is not None:
                values, largest = values * weights[places, None], largest * abs(weights[places])
            bags, firsts = np.unique(np.searchsorted(edges, places, "right") - 1, return_index=True)
            sums[bags, columns] += np.add.reduceat(values, firsts)
            magnitudes[bags] += np.add.reduceat(largest, firsts)
        # A long sum's roundings mostly cancel. Its worst case would let a wrong sum through.
        roundings = np.minimum(np.diff(edges), 8 * np.sqrt(np.diff(edges))) + 3
        tolerance[:, columns] = (roundings * magnitudes * 2.0**-24)[:, None]
    return sums, tolerance


def check(
    output: NDArray[Any], tables: Tables, indices: NDArray[Any], offsets: NDArray[Any]
) -> None:
    sums, tolerance = pool(tables, indices, offsets)
    if output.dtype == np.float16:
        tolerance = tolerance + np.abs(sums) * 2.0**-11 + 2.0**-25
    elif output.dtype != np.float32:
        raise WrongResultError(f"wrong result: the output is {output.dtype}")
    expect(output, sums, tolerance)
