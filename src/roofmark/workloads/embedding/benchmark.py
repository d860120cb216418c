"""Embedding cases, on generated indices or on a trace."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from roofmark.backends.cpu import pool, trials
from roofmark.core.case import Case, Params, Problem, Target, Work, cpu_only
from roofmark.core.device import Device, DeviceInfo, require_memory
from roofmark.core.errors import InputError
from roofmark.probes import bounds
from roofmark.probes.cpu import gather
from roofmark.workloads.embedding import api, generate, peers, reference, traces
from roofmark.workloads.embedding.generate import Batch
from roofmark.workloads.embedding.tables import BITS, RowFormat, Tables, table_bytes

MAX_TABLES = 100_000
_MAX_BATCHES = 1 << 15
_OUTPUT_BYTES_PER_VALUE = 32  # The output, and the reference's sums, tolerances and differences.

IN_CACHE = (
    "The rows that this trace reads fit in cache, wholly or in part, so this is not a memory "
    "rate. A longer trace or a larger --dim would run from memory."
)


@dataclass(frozen=True)
class GeneratedCase:
    workload: ClassVar[str] = "embedding"
    name: ClassVar[str] = "lookup"
    dtype: str
    dim: int
    tables: int
    rows: int
    batch: int
    bag: tuple[int, int]
    indices: str
    threads: int
    seed: int

    @property
    def params(self) -> Params:
        shortest, longest = self.bag
        return vars(self) | {"bag": shortest if shortest == longest else f"{shortest}:{longest}"}

    def needed_bytes(self, info: DeviceInfo) -> int:
        bags = self.tables * self.batch
        return (
            self.tables * table_bytes(RowFormat(self.dtype, self.dim), self.rows)
            + self.rows
            + bags * self.dim * _OUTPUT_BYTES_PER_VALUE
            + self._batch_count(info) * bags * (16 + 4 * self.bag[1])
        )

    def prepare(self, device: Device) -> Problem:
        require_memory(self.needed_bytes(device.info), device.available_bytes(), "this case")
        if self.rows > generate.MAX_ROWS or self.tables > MAX_TABLES:
            raise InputError(f"the limits are {MAX_TABLES} tables and {generate.MAX_ROWS} rows")
        row = RowFormat(self.dtype, self.dim)
        tables = generate.random_tables(row, [self.rows] * self.tables, self.seed, self.threads)
        batches = generate.random_batches(
            self._batch_count(device.info), self.tables * self.batch, self.bag, self.rows,
            self.indices, self.seed,
        )  # fmt: skip
        problem = _problem(device, tables, batches, self.threads, self.seed)
        return replace(problem, metrics={**problem.metrics, "synthetic": True})

    def _batch_count(self, info: DeviceInfo) -> int:
        """Enough that a row has left the cache before its batch comes round again."""
        row_bytes = RowFormat(self.dtype, self.dim).row_bytes
        wanted = min(
            3 * info.memory_footprint_bytes(self.threads) // row_bytes, 4 * self.tables * self.rows
        )
        lookups = self.tables * self.batch * sum(self.bag) / 2
        return max(2, min(_MAX_BATCHES, int(wanted / lookups) + 1))


@dataclass(frozen=True)
class TraceCase:
    """`tables`, `rows` and `batch` are the trace's own where they are None."""

    workload: ClassVar[str] = "embedding"
    name: ClassVar[str] = "lookup"
    trace: Path
    dtype: str
    dim: int
    tables: int | None
    rows: int | None
    batch: int | None
    threads: int
    seed: int

    @property
    def params(self) -> Params:
        given = {name: value for name, value in vars(self).items() if value is not None}
        return given | {"trace": str(self.trace)}

    def prepare(self, device: Device) -> Problem:
        if self.rows and self.rows > generate.MAX_ROWS:
            raise InputError(f"the limit is {generate.MAX_ROWS} rows")
        trace = traces.read(self.trace, self.rows)
        trace = trace.first_tables(self.tables or trace.tables)
        row_counts = [self.rows] * trace.tables if self.rows else trace.row_counts()
        if trace.indices.min(initial=0) < -1 or max(row_counts) > generate.MAX_ROWS:
            raise InputError(
                f"{self.trace} has ids from {trace.indices.min()} to {trace.indices.max()}; "
                "if they are hashes, fold them into a table with --rows"
            )
        row, batch = RowFormat(self.dtype, self.dim), self.batch or trace.batch
        batches = trace.batches(batch)
        needed_bytes = sum(table_bytes(row, rows) for rows in row_counts) + trace.indices.nbytes
        needed_bytes += trace.tables * batch * self.dim * _OUTPUT_BYTES_PER_VALUE
        require_memory(needed_bytes, device.available_bytes(), "this trace")
        tables = generate.random_tables(row, row_counts, self.seed, self.threads)
        problem = _problem(device, tables, batches, self.threads, self.seed, len(batches))
        warnings = [] if problem.metrics["level"] == "memory" else [IN_CACHE]
        return replace(
            problem, metrics={**problem.metrics, "synthetic_tables": True}, warnings=warnings
        )


@dataclass(frozen=True)
class Sweep:
    """The command's lists of values. An empty one means the default."""

    dtype: Sequence[str] = ()
    dim: Sequence[int] = ()
    tables: Sequence[int] = ()
    rows: Sequence[int] = ()
    batch: Sequence[int] = ()
    bag: Sequence[tuple[int, int]] = ()
    indices: Sequence[str] = ()
    trace: Sequence[Path] = ()

    def __call__(self, target: Target) -> Iterator[Case]:
        if target.info.backend != "cpu":
            yield cpu_only("embedding", "lookup")
            return
        common = target.threads, target.seed
        for dtype, dim in itertools.product(self.dtype or BITS, self.dim or [64]):
            sizes: list[Sequence[int | None]] = [self.tables, self.rows, self.batch]
            for trace, (tables, rows, batch) in itertools.product(self.trace, _product(sizes)):
                yield TraceCase(trace, dtype, dim, tables, rows, batch, *common)
            if self.trace:
                continue
            for tables, rows, batch, bag, indices in itertools.product(
                self.tables or [8], self.rows or [0], self.batch or [2048],
                self.bag or [(20, 20)], self.indices or ["uniform"],
            ):  # fmt: skip
                case = GeneratedCase(dtype, dim, tables, rows, batch, bag, indices, *common)
                yield case if rows else _with_default_rows(case, target)


def _product(lists: list[Sequence[int | None]]) -> Iterator[tuple[int | None, ...]]:
    return itertools.product(*(values or [None] for values in lists))


def _with_default_rows(case: GeneratedCase, target: Target) -> GeneratedCase:
    """A million, or more where the tables would then sit in cache, or fewer where they must."""
    rows = 1_000_000
    bytes_per_row = case.tables * RowFormat(case.dtype, case.dim).row_bytes
    while rows * bytes_per_row < 2 * target.info.memory_footprint_bytes(target.threads):
        rows *= 2
    fitting = target.shrink(rows, lambda rows: replace(case, rows=rows).needed_bytes(target.info))
    return replace(case, rows=fitting if fitting > 1 else rows)


def _problem(
    device: Device, tables: Tables, batches: list[Batch], threads: int, seed: int, cycle: int = 1
) -> Problem:
    row = tables._formats[0]
    bags = len(batches[0].offsets) - 1
    lookups = [gather.Lookups(b.indices, b.offsets[:: bags // len(tables)].copy()) for b in batches]
    items = round(sum(len(batch.indices) for batch in batches) / len(batches))
    fetched = round(sum(np.count_nonzero(batch.indices >= 0) for batch in batches) / len(batches))
    work = Work(
        bytes_read=fetched * row.row_bytes + items * batches[0].indices.itemsize + 8 * (bags + 1),
        bytes_written=4 * bags * row.dim,
        flops=fetched * row.dim * (2 if row.quantized else 1),
        items=items,
    )

    def lookup(turn: int) -> Any:
        batch = batches[turn % len(batches)]
        return api.lookup(tables, batch.indices, batch.offsets, threads=threads)

    def check(output: Any, turn: int) -> None:
        batch = batches[turn % len(batches)]
        reference.check(output, tables, batch.indices, batch.offsets)

    parts = pool.parts_for(items + bags + 1, api.GRAIN, threads)
    footprint_bytes = _distinct_rows(tables, lookups) * row.row_bytes
    rows = gather.Rows(tables._storage, tables._starts, row.row_bytes)
    return Problem(
        ours=lambda: replace(trials.allocating(lookup, check, work), cycle=cycle),
        peers={
            "pytorch": lambda: replace(
                peers.pytorch(tables, batches, threads, check, work), cycle=cycle
            )
        },
        bounds=[
            bounds.gather_bound(device, rows, lookups, parts, cycle),
            bounds.compute_bound(device, "fp32", threads, seed),
            bounds.launch_bound(device, parts),
        ],
        metrics={
            "level": device.info.level(footprint_bytes, threads),
            "footprint_bytes": footprint_bytes,
            "table_bytes": tables.nbytes,
            "batches": len(batches),
        },
    )


def _distinct_rows(tables: Tables, batches: list[gather.Lookups]) -> int:
    distinct = 0
    for table, row_count in enumerate(tables.rows):
        seen = np.zeros(row_count + 1, bool)  # The extra place takes pruned rows, as -1.
        for batch in batches:
            seen[batch.indices[batch.edges[table] : batch.edges[table + 1]]] = True
        distinct += int(np.count_nonzero(seen[:-1]))
    return distinct
