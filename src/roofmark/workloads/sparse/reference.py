"""Sparse ufuncs by sorting coordinates, in plain NumPy. Shares no code with the kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.core.errors import WrongResultError
from roofmark.core.verify import expect


@dataclass(frozen=True)
class Entries:
    """A tensor in the open: `coords` are distinct and in row-major order."""

    coords: NDArray[Any]
    data: NDArray[Any]
    shape: tuple[int, ...]
    fill_value: Any


def apply(ufunc: np.ufunc, a: Any, b: Any) -> Entries:
    """The operands are anything with the fields of `Entries`."""
    coords = np.hstack([a.coords, b.coords])
    _, firsts, slots = np.unique(_ranks(coords, a.shape), return_index=True, return_inverse=True)
    x = np.full(len(firsts), a.fill_value, a.data.dtype)
    y = np.full(len(firsts), b.fill_value, b.data.dtype)
    x[slots[: len(a.data)]], y[slots[len(a.data) :]] = a.data, b.data
    with np.errstate(all="ignore"):
        values, fill = ufunc(x, y), ufunc(a.fill_value, b.fill_value)
    kept = values == values if fill != fill else values != fill
    return Entries(coords.take(firsts[kept], axis=1), values[kept], a.shape, fill)


def check(actual: Any, expected: Entries) -> None:
    if (actual.data.dtype, actual.shape) != (expected.data.dtype, expected.shape):
        raise WrongResultError(f"wrong result: it is {actual.data.dtype} of shape {actual.shape}")
    expect(np.asarray(actual.fill_value), expected.fill_value, what="the fill value")
    expect(actual.data, expected.data, what="data")
    expect(actual.coords, expected.coords, what="coords")


def _ranks(coords: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.int64]:
    """Integers in the coordinates' own order. What would overflow is renumbered densely first."""
    ranks, size = np.zeros(coords.shape[1], np.int64), 1
    for row, dim in zip(coords, shape, strict=True):
        if size * dim >= 1 << 63:
            ranks, size = _dense(ranks)
        if size * dim >= 1 << 63:
            row, dim = _dense(row)
        ranks, size = ranks * dim + row, size * dim
    return ranks


def _dense(values: NDArray[Any]) -> tuple[NDArray[np.int64], int]:
    distinct, numbers = np.unique(values, return_inverse=True)
    return numbers, len(distinct)
