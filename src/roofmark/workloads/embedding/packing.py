"""Making tables from float weights, or from rows that another library packed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofmark.core.arrays import as_array
from roofmark.core.errors import InputError
from roofmark.workloads.embedding.tables import BITS, RowFormat, Tables

LAYOUTS = ("fbgemm", "torch", "glow")
_BLOCK_VALUES = 1 << 18
_HALF_HEADER_SLACK = 1.05  # How much coarser a row's step may get for the sake of a short header.


def quantize(weights: Sequence[ArrayLike], dtype: str | Sequence[str]) -> Tables:
    """Pack float arrays of [rows, dim], each row over its own range. `dtype` may vary by table."""
    arrays = _matrices(weights)
    formats, headers = [], []
    for number, (array, name) in enumerate(zip(arrays, _each(dtype, len(arrays)), strict=True)):
        plain = RowFormat(name, array.shape[1])
        if array.dtype.kind not in "fiu":
            raise InputError(f"table {number} must hold real numbers, not {array.dtype}")
        low, high = (extreme(array, axis=1).astype(np.float64) for extreme in (np.min, np.max))
        limit = float(np.finfo(np.float32).max / 2 if plain.quantized else np.finfo(np.float16).max)
        if not (fits := np.maximum(-low, high) <= limit).all():
            raise InputError(
                f"table {number}, row {np.argmin(fits)} has a NaN or a value beyond {limit:g}, "
                f"which {name} rows cannot hold"
            )
        header = _header(low, high, BITS[name]) if plain.quantized else None
        headers.append(header)
        formats.append(plain if header is None else RowFormat(name, plain.dim, header.itemsize * 8))
    tables = Tables(formats, [len(array) for array in arrays])
    for number, (array, header) in enumerate(zip(arrays, headers, strict=True)):
        packed = tables._packed(number)
        for block in _row_blocks(array):
            if header is None:
                packed[block] = array[block].astype(np.float16, order="C").view(np.uint8)
            else:
                codes = _codes(array[block], header[block], BITS[formats[number].dtype])
                packed[block] = np.hstack([header[block].view(np.uint8), codes])
    return tables


def from_rows(
    rows: Sequence[ArrayLike],
    dims: int | Sequence[int],
    dtype: str | Sequence[str],
    layout: str = "fbgemm",
) -> Tables:
    """Take uint8 arrays of [rows, row bytes] in another library's layout, losing nothing."""
    if layout not in LAYOUTS:
        raise InputError(f"no layout {layout!r}; choose from {', '.join(LAYOUTS)}")
    arrays = _matrices(rows)
    formats = []
    for name, dim in zip(_each(dtype, len(arrays)), _each(dims, len(arrays)), strict=True):
        if not isinstance(dim, int | np.integer):
            raise InputError(f"a table's dim must be a whole number, not {dim!r}")
        wide = layout == "glow" or (layout, name) == ("torch", "int8")
        formats.append(RowFormat(name, int(dim), 32 if wide else 16))
    for number, (array, row) in enumerate(zip(arrays, formats, strict=True)):
        gpu_padded = layout == "fbgemm" and array.shape[1] == -(-row.row_bytes // 16) * 16
        if array.dtype != np.uint8 or not (array.shape[1] == row.row_bytes or gpu_padded):
            raise InputError(
                f"table {number} has rows of {array.shape[1]} {array.dtype}, but {layout} rows of "
                f"{row.dtype} at dim {row.dim} are {row.row_bytes} uint8"
            )
    tables = Tables(formats, [len(array) for array in arrays])
    for number, (array, row) in enumerate(zip(arrays, formats, strict=True)):
        packed = tables._packed(number)
        if layout == "torch":
            packed[:, : row.header_bytes] = array[:, row.code_bytes :]
            packed[:, row.header_bytes :] = array[:, : row.code_bytes]
        else:
            packed[:] = array[:, : row.row_bytes]
    return tables


def _header(low: NDArray[Any], high: NDArray[Any], bits: int) -> NDArray[Any]:
    """Each row's [scale, bias]: in float16 if that costs no row its precision, else float32."""
    levels = (1 << bits) - 1
    with np.errstate(over="ignore", invalid="ignore"):
        for dtype in (np.float16, np.float32):
            # Rounding outward keeps every value inside the range that the codes span.
            bias = -_round_up(-low, dtype)
            scale = _round_up((high - bias) / levels, dtype)
            if (scale <= _HALF_HEADER_SLACK * (high - low) / levels).all() and (scale >= 0).all():
                break
    return np.stack([scale, bias], axis=1)


def _round_up(values: NDArray[Any], dtype: Any) -> NDArray[Any]:
    nearest = values.astype(dtype)
    return np.where(nearest < values, np.nextafter(nearest, dtype(np.inf)), nearest)


def _codes(values: NDArray[Any], header: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    scale, bias = header.astype(np.float64).T[:, :, None]
    codes: NDArray[np.uint8] = np.rint((values - bias) / np.where(scale, scale, 1)).astype(np.uint8)
    if bits == 4:
        codes = np.pad(codes, [(0, 0), (0, codes.shape[1] % 2)])
        codes = codes[:, 0::2] | codes[:, 1::2] << np.uint8(4)
    return codes


def _row_blocks(array: NDArray[Any]) -> Iterator[slice]:
    step = max(1, _BLOCK_VALUES // array.shape[1])
    return (slice(start, start + step) for start in range(0, len(array), step))


def _matrices(tables: Sequence[ArrayLike]) -> list[NDArray[Any]]:
    arrays = [
        as_array(table, "a table")
        for table in (tables if isinstance(tables, Iterable) else [tables])
    ]
    for number, array in enumerate(arrays):
        if array.ndim != 2:
            raise InputError(f"table {number} has shape {array.shape}; pass a list of 2-D arrays")
    return arrays


def _each(value: Any, count: int) -> list[Any]:
    """One value for every table, or one each."""
    values = [value] * count if np.ndim(value) == 0 else list(value)
    if len(values) != count:
        raise InputError(f"{count} tables need one value or {count}, not {value!r}")
    return values
