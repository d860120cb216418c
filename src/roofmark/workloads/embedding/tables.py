"""How tables are held: rows of one format each, end to end in one huge-page array."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.backends import host
from roofmark.backends.cpu import memory
from roofmark.core.errors import InputError

BITS = {"int4": 4, "int8": 8, "fp16": 16}
_TABLE_ALIGNMENT = 128


@dataclass(frozen=True)
class RowFormat:
    """An integer row is a scale and a bias of `header_bits` each, then its codes.

    Codes fill each byte from its lowest bits. The values are `code * scale + bias`.
    A float row is its values alone.
    """

    dtype: str
    dim: int
    header_bits: int = 16

    def __post_init__(self) -> None:
        if self.dtype not in BITS:
            raise InputError(f"no table dtype {self.dtype!r}; choose from {', '.join(BITS)}")
        if self.dim < 1:
            raise InputError(f"a table's dim must be at least 1, not {self.dim}")

    @property
    def quantized(self) -> bool:
        return self.dtype.startswith("int")

    @property
    def header_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"float{self.header_bits}")

    @property
    def header_bytes(self) -> int:
        return self.header_bits // 4 if self.quantized else 0

    @property
    def code_bytes(self) -> int:
        return -(-self.dim * BITS[self.dtype] // 8)

    @property
    def row_bytes(self) -> int:
        return self.header_bytes + self.code_bytes


@dataclass(frozen=True)
class Group:
    """Neighbouring tables of one format, which one launch serves."""

    format: RowFormat
    first: int
    stop: int


class Tables:
    """Packed embedding tables, made by `quantize` or `from_rows`."""

    def __init__(self, formats: Sequence[RowFormat], row_counts: Sequence[int]) -> None:
        if not formats:
            raise InputError("at least one table is needed")
        sizes = [table_bytes(*table) for table in zip(formats, row_counts, strict=True)]
        host.require(sum(sizes), "these tables")
        self._formats = tuple(formats)
        self._storage = memory.huge(sum(sizes), np.uint8)
        self._starts = np.cumsum([0, *sizes[:-1]], dtype=np.int64)
        self._row_counts = np.array(row_counts, np.int64)
        self._columns = np.cumsum([0, *self.dims], dtype=np.int64)
        self._groups: list[Group] = []
        for row_format, members in itertools.groupby(formats):
            first = self._groups[-1].stop if self._groups else 0
            self._groups.append(Group(row_format, first, first + len(list(members))))

    def __len__(self) -> int:
        return len(self._formats)

    def __repr__(self) -> str:
        return f"<Tables: {len(self)} of {'/'.join(sorted(set(self.dtypes)))}, {self.nbytes} bytes>"

    @property
    def rows(self) -> tuple[int, ...]:
        return tuple(self._row_counts.tolist())

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(each.dim for each in self._formats)

    @property
    def dtypes(self) -> tuple[str, ...]:
        return tuple(each.dtype for each in self._formats)

    @property
    def nbytes(self) -> int:
        return int(self._storage.nbytes)

    def _packed(self, table: int) -> NDArray[np.uint8]:
        """One table's bytes, as [rows, row bytes]."""
        start, rows = self._starts[table], self._row_counts[table]
        row_bytes = self._formats[table].row_bytes
        return self._storage[start : start + rows * row_bytes].reshape(rows, row_bytes)


def table_bytes(row_format: RowFormat, rows: int) -> int:
    return -(-rows * row_format.row_bytes // _TABLE_ALIGNMENT) * _TABLE_ALIGNMENT
