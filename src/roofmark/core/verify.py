"""Comparing an output with its reference. NaN matches only NaN."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofmark.core.errors import WrongResultError

_BLOCK = 1 << 16


def blocks(count: int) -> Iterator[slice]:
    """Slices that keep a reference's temporaries small."""
    return (slice(start, min(count, start + _BLOCK)) for start in range(0, count, _BLOCK))


def expect(
    actual: NDArray[Any],
    expected: ArrayLike,
    tolerance: ArrayLike | None = None,
    *,
    what: str = "output",
    first: int = 0,
) -> None:
    """Raise unless each element is within its absolute tolerance, or equal if there is none.

    `first` is the flat position of these elements in the whole output.
    """
    expected = np.asarray(expected)
    if actual.shape != expected.shape:
        raise WrongResultError(
            f"wrong result: {what} has shape {actual.shape}, not {expected.shape}"
        )
    right = actual == expected
    if right.all():
        return
    right |= (actual != actual) & (expected != expected)
    if tolerance is not None:
        with np.errstate(invalid="ignore", over="ignore"):
            right |= (np.abs(actual - expected) <= tolerance) & np.isfinite(expected)
    if not right.all():
        place = int(np.argmin(right))
        raise WrongResultError(
            f"wrong result: {what} has {actual.flat[place]} at position {first + place}, "
            f"where the reference has {expected.flat[place]}"
        )
