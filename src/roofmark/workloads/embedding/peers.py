"""PyTorch on the same rows, in its fastest form: one call on all tables end to end."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.backends import host
from roofmark.backends.cpu import memory, trials
from roofmark.backends.cpu.pytorch import on_threads
from roofmark.core.case import Trial, Work
from roofmark.core.errors import CannotRunError
from roofmark.workloads.embedding.generate import Batch
from roofmark.workloads.embedding.tables import Tables


def pytorch(
    tables: Tables,
    batches: Sequence[Batch],
    threads: int,
    check: Callable[[Any, int], None],
    work: Work,
) -> Trial:
    """Renumbering the indices, and putting the output in our order, are left out of its time."""
    import torch

    row = tables._formats[0]
    if row.dtype == "int4" and row.dim % 2:
        raise CannotRunError("PyTorch's 4-bit rows need an even dim")
    if any(batch.indices.min(initial=0) < 0 for batch in batches):
        raise CannotRunError("PyTorch takes no pruned rows")
    weight = torch.from_numpy(_repacked(tables))
    inputs = [tuple(map(torch.from_numpy, _renumbered(tables, batch))) for batch in batches]
    if row.dtype == "fp16":
        weight = weight.view(torch.float16)

    def lookup(turn: int) -> Any:
        indices, offsets = inputs[turn % len(inputs)]
        if row.dtype == "fp16":
            return torch.embedding_bag(weight, indices, offsets, include_last_offset=True)[0]
        return quantized_bag(weight, indices, offsets, include_last_offset=True)

    name = "embedding_bag_4bit" if row.dtype == "int4" else "embedding_bag_byte"
    quantized_bag = getattr(torch.ops.quantized, f"{name}_rowwise_offsets").default
    return trials.allocating(
        on_threads(threads, lookup),
        lambda output, turn: check(np.hstack(np.split(output.numpy(), len(tables))), turn),
        work,
        {"library": f"torch {torch.__version__}"},
    )


def _repacked(tables: Tables) -> NDArray[np.uint8]:
    """All rows in the `torch` layout, on huge pages like ours."""
    row = tables._formats[0]
    header_dtype = np.dtype(np.float32 if row.dtype == "int8" else np.float16)
    shape = sum(tables.rows), row.code_bytes + 2 * header_dtype.itemsize * row.quantized
    host.require(shape[0] * shape[1], "PyTorch's copy of the tables")
    repacked = memory.huge(shape, np.uint8)
    for table, target in enumerate(np.split(repacked, np.cumsum(tables.rows)[:-1])):
        packed = tables._packed(table)
        target[:, : row.code_bytes] = packed[:, row.header_bytes :]
        if row.quantized:
            header = packed[:, : row.header_bytes].view(row.header_dtype)
            target[:, row.code_bytes :] = header.astype(header_dtype).view(np.uint8)
    return repacked


def _renumbered(tables: Tables, batch: Batch) -> tuple[NDArray[Any], NDArray[Any]]:
    dtype = np.int32 if max(sum(tables.rows), len(batch.indices)) < 2**31 else np.int64
    lookups = np.diff(batch.offsets[:: (len(batch.offsets) - 1) // len(tables)])
    first_rows = np.repeat(np.cumsum([0, *tables.rows[:-1]]), lookups)
    return (batch.indices + first_rows).astype(dtype), batch.offsets.astype(dtype)
