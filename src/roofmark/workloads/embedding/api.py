"""The public lookup: it checks the arguments, launches the kernel and explains a fault."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofmark.backends import host
from roofmark.backends.cpu import memory, pool
from roofmark.core.arrays import as_array
from roofmark.core.errors import InputError
from roofmark.workloads.embedding.kernel import PRUNED, pooling_kernel
from roofmark.workloads.embedding.tables import Tables

POOLINGS = ("sum", "mean")
OUT_DTYPES = ("float32", "float16")
GRAIN = 512  # Lookups and bags that are worth a thread.
_HALF_MAX = 65504
_NO_WEIGHTS = np.zeros(0, np.float32)


def lookup(
    tables: Tables,
    indices: ArrayLike,
    offsets: ArrayLike,
    pooling: str = "sum",
    weights: ArrayLike | None = None,
    out_dtype: str = "float32",
    clip: bool = False,
    *,
    device: str = "cpu",
    threads: int | None = None,
) -> NDArray[Any]:
    """Pool bags of rows into [batch, sum of dims].

    Bag b of table t is `indices[offsets[t * batch + b] : offsets[t * batch + b + 1]]`. An index
    of -1 is skipped, but counts toward a mean. `clip` limits the result to float16's range.
    """
    threads = pool.thread_count(threads, device)
    if not isinstance(tables, Tables):
        raise InputError("tables must come from embedding.quantize or embedding.from_rows")
    if pooling not in POOLINGS:
        raise InputError(f"no pooling {pooling!r}; choose from {', '.join(POOLINGS)}")
    if getattr(out_dtype, "__name__", out_dtype) not in OUT_DTYPES:
        raise InputError(f"no out_dtype {out_dtype!r}; choose from {', '.join(OUT_DTYPES)}")
    rows = integers(indices, "indices")
    edges = integers(offsets, "offsets").astype(np.int64, copy=False)
    factors = _NO_WEIGHTS if weights is None else _weights(weights, len(rows))
    batch = batch_size(edges, len(tables))
    if edges[0] != 0 or edges[-1] != len(rows):
        check_offsets(edges, len(tables), len(rows))
    width = int(tables._columns[-1])
    host.require(4 * batch * width, "the output")
    out = memory.empty((batch, width), np.float32)
    fault = np.zeros(1, np.uint8)
    parts = pool.parts_for(len(rows) + len(edges), GRAIN, threads)
    for group in tables._groups if batch else ():
        pooling_kernel(group.format, rows.dtype, weights is not None)(
            parts, tables._storage, tables._starts, tables._row_counts, tables._columns,
            group.first, group.stop, rows, edges, factors, pooling == "mean", out, fault,
        )  # fmt: skip
    if fault[0]:
        check_offsets(edges, len(tables), len(rows))
        check_indices(rows, edges, tables._row_counts)
        raise InputError("the indices or offsets changed during the lookup")
    if clip:
        out.clip(-_HALF_MAX, _HALF_MAX, out=out)
    return out.astype(out_dtype, copy=False)


def integers(values: ArrayLike, name: str) -> NDArray[Any]:
    """A contiguous int32 or int64 vector, copied only if it is not one already."""
    array = as_array(values, name)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(
            f"{name} must be a 1-D array of integers, not {array.dtype}{list(array.shape)}"
        )
    if array.dtype == np.uint64 and array.size and array.max() >= 1 << 63:
        raise InputError(f"{name} holds {array.max()}, which is out of range; fold hashes first")
    dtype = np.int32 if array.dtype == np.int32 else np.int64
    return (
        array
        if array.dtype == dtype and array.flags.carray
        else np.require(array, dtype, ["C", "A"])
    )


def batch_size(offsets: NDArray[Any], table_count: int) -> int:
    if not len(offsets) or (len(offsets) - 1) % table_count:
        raise InputError(
            f"{table_count} tables need {table_count} * batch + 1 offsets, not {len(offsets)}"
        )
    return (len(offsets) - 1) // table_count


def check_offsets(offsets: NDArray[Any], table_count: int, index_count: int) -> None:
    batch = batch_size(offsets, table_count)
    if offsets[0] != 0:
        raise InputError(f"{_place(0, batch)}: the first offset is {offsets[0]}, not 0")
    if (falls := offsets[1:] < offsets[:-1]).any():
        bag = int(np.argmax(falls))
        raise InputError(
            f"{_place(bag, batch)}: offsets decrease from {offsets[bag]} to {offsets[bag + 1]}"
        )
    if offsets[-1] != index_count:
        raise InputError(
            f"{_place(max(0, len(offsets) - 2), batch)}: the last offset is {offsets[-1]}, "
            f"but there are {index_count} indices"
        )


def check_indices(indices: NDArray[Any], offsets: NDArray[Any], row_counts: NDArray[Any]) -> None:
    batch = batch_size(offsets, len(row_counts))
    for table, row_count in enumerate(row_counts):
        start = offsets[table * batch]
        mine = indices[start : offsets[(table + 1) * batch]]
        if (wrong := (mine < PRUNED) | (mine >= row_count)).any():
            position = start + np.argmax(wrong)
            bag = int(np.searchsorted(offsets, position, side="right")) - 1
            raise InputError(
                f"{_place(bag, batch)}: index {indices[position]} is outside its {row_count} rows"
            )


def _place(bag: int, batch: int) -> str:
    return "table {}, bag {}".format(*divmod(bag, max(1, batch)))


def _weights(weights: ArrayLike, count: int) -> NDArray[np.float32]:
    array = as_array(weights, "weights")
    if array.shape != (count,) or array.dtype.kind not in "fiu":
        raise InputError(f"weights must be {count} numbers, not {array.dtype}{list(array.shape)}")
    return np.require(array, np.float32, ["C", "A"])
