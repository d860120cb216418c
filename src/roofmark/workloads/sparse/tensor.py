"""The sparse tensor: sorted distinct keys, their values, and the value of every other cell."""

import operator
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofmark.core.arrays import as_array
from roofmark.core.errors import InputError
from roofmark.workloads.sparse import keys


class Tensor:
    """A sparse tensor of any order, with `coords` of [ndim, nnz] and `data` of [nnz].

    The entries are copied and sorted, and those with equal coordinates are added.
    """

    def __init__(
        self, coords: ArrayLike, data: ArrayLike, shape: Iterable[int], fill_value: Any = 0
    ) -> None:
        dims = _shape(shape)
        places = _coords(coords, dims)
        values = _values(data, places.shape[1])
        packed = keys.pack(places, dims)
        order = keys.order(packed)
        packed, values = packed[order], values[order]
        firsts = keys.firsts(packed)
        if len(firsts) < len(packed):
            packed, values = packed[firsts], np.add.reduceat(values, firsts, dtype=values.dtype)
        self._adopt(packed, values, dims, _fill(fill_value, values.dtype))

    @classmethod
    def _from_keys(
        cls, sorted_keys: keys.Keys, data: NDArray[Any], shape: tuple[int, ...], fill: Any
    ) -> Self:
        tensor = cls.__new__(cls)
        tensor._adopt(sorted_keys, data, shape, fill)
        return tensor

    def _adopt(
        self, sorted_keys: keys.Keys, data: NDArray[Any], shape: tuple[int, ...], fill: Any
    ) -> None:
        self._keys, self._data, self._shape, self._fill = sorted_keys, data, shape, fill
        self._coords: NDArray[np.int64] | None = None

    @property
    def coords(self) -> NDArray[np.int64]:
        """Read-only, in row-major order. Unpacked on first use."""
        if self._coords is None:
            self._coords = keys.unpack(self._keys, self._shape)
            self._coords.flags.writeable = False
        return self._coords

    @property
    def data(self) -> NDArray[Any]:
        return self._data.view()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def fill_value(self) -> Any:
        return self._fill

    @property
    def nnz(self) -> int:
        return len(self._data)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._data.dtype

    def __repr__(self) -> str:
        return f"<Tensor: shape={self.shape}, {self.dtype}, nnz={self.nnz}, fill={self.fill_value}>"


def _shape(shape: Iterable[int]) -> tuple[int, ...]:
    try:
        dims = tuple(map(operator.index, shape))
    except TypeError as error:
        raise InputError(f"shape must be a sequence of whole numbers, not {shape!r}") from error
    if not dims or not all(0 <= dim < 1 << 63 for dim in dims):
        raise InputError(f"shape needs one or more dims from 0 to 2**63 - 1, not {dims}")
    return dims


def _coords(coords: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    places = as_array(coords, "coords")
    if not places.size:
        return np.zeros((len(shape), 0), np.int64)
    if places.ndim != 2 or len(places) != len(shape) or places.dtype.kind not in "iu":
        raise InputError(
            f"coords must be integers of shape [{len(shape)}, nnz], "
            f"not {places.dtype}{list(places.shape)}"
        )
    for mode, (row, dim) in enumerate(zip(places, shape, strict=True)):
        if row.min() < 0 or int(row.max()) >= dim:
            entry = np.argmin(row) if row.min() < 0 else np.argmax(row)
            raise InputError(
                f"entry {entry} has coordinate {row[entry]} in mode {mode}, outside shape {shape}"
            )
    return places


def _values(data: ArrayLike, count: int) -> NDArray[Any]:
    values = as_array(data, "data")
    if values.shape != (count,) or values.dtype.kind not in "biufc":
        raise InputError(f"data must be {count} numbers, not {values.dtype}{list(values.shape)}")
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _fill(value: Any, dtype: np.dtype[Any]) -> Any:
    try:
        fill = dtype.type(value)
        if (
            np.ndim(fill) == 0
            and not isinstance(value, str | None)
            and (dtype.kind in "fc" or fill == value)
        ):
            return fill
    except (OverflowError, TypeError, ValueError):
        pass
    raise InputError(f"fill_value {value!r} is not a {dtype} value")
