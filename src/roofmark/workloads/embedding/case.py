"""One embedding case, and how its parameters and files become inputs."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from roofmark.backends.cpu import pool
from roofmark.backends.gpu.device import Gpu
from roofmark.core.case import Params, Problem
from roofmark.core.device import Device, DeviceInfo, require_memory
from roofmark.core.errors import InputError
from roofmark.workloads.embedding import faults, generate, gpu_tables, problem, table_file, traces
from roofmark.workloads.embedding.formats import RowFormat
from roofmark.workloads.embedding.inputs import Inputs
from roofmark.workloads.embedding.model import MAX_ROWS, MAX_TABLES, Bag, Entry, Table
from roofmark.workloads.embedding.request import OUT_DTYPES, Batch, Output
from roofmark.workloads.embedding.traces import Trace

MAX_LOOKUPS_AT_ONCE = 4096  # Requests times nodes.
_MAX_BATCHES = {"cpu": 1 << 15, "gpu": 1 << 13}  # On a GPU, each has a launch bound beforehand.
# By whether the tables are generated, and whether the indices are.
_SYNTHETIC = {
    (True, True): "synthetic",
    (True, False): "synthetic_tables",
    (False, True): "synthetic_indices",
}
_SHARED_INDICES = (
    "The trace gives fewer batches than requests times nodes, so some lookups repeat another's "
    "indices and may find its rows in cache. Slice it into smaller batches."
)
_PART_REPLAYED = "Only the first {:.1%} of the trace's lookups are replayed, in batches of {}."


@dataclass(frozen=True)
class LookupCase:
    """Each field is a flag. One that is None does not apply, or comes from a file."""

    workload: ClassVar[str] = "embedding"
    name: ClassVar[str] = "lookup"
    trace: Path | None = None
    subset: str | None = None
    model: Path | None = None
    table: Path | None = None
    tensor: str | None = None
    dtype: str | None = None
    dim: int | None = None
    tables: int | None = None
    rows: int | None = None
    batch: int | None = None
    bag: Bag | None = None
    indices: str | None = None
    sorted: bool = False
    pruned: float = 0.0
    pooling: str = "sum"
    weights: str = "none"
    index_dtype: str | None = None
    offset_dtype: str | None = None
    out_dtype: str = "float32"
    clip: bool = False
    requests: int = 1
    nodes: int = 1
    threads: int | None = None
    seed: int | None = None
    entries: tuple[Entry, ...] = ()  # The model file's. Not a flag.

    @property
    def params(self) -> Params:
        """Those that differ from the defaults above."""
        given: dict[str, Any] = {
            each.name: str(value) if isinstance(value, Path) else value
            for each in dataclasses.fields(self)
            if (value := getattr(self, each.name)) != each.default and each.name != "entries"
        }
        if self.bag:
            given["bag"] = self.bag[0] if len(set(self.bag)) == 1 else "{}:{}".format(*self.bag)
        return given

    def prepare(self, device: Device) -> Problem:
        threads = self.threads or device.info.threads
        return problem.build(device, self.inputs(device), threads, self.requests, self.seed or 0)

    def inputs(self, device: Device) -> Inputs:
        """Made after checking that they fit."""
        seed, count = self.seed or 0, self.requests * self.nodes
        if count > MAX_LOOKUPS_AT_ONCE:
            raise InputError(f"the limit is {MAX_LOOKUPS_AT_ONCE} for requests times nodes")
        most_rows = max([self.rows or 0, *(entry.rows or 0 for entry in self.entries)])
        if (self.tables or 0) > MAX_TABLES or most_rows > MAX_ROWS:
            raise InputError(f"the limits are {MAX_TABLES} tables and {MAX_ROWS} rows")
        matrix, tensor = table_file.read(self.table, self.tensor) if self.table else (None, None)
        if matrix is not None:
            if (self.rows or 0) > len(matrix):
                raise InputError(f"--rows is {self.rows}, but {self.table} has {len(matrix)}")
            matrix = matrix[: self.rows]
        trace = traces.read(self.trace) if self.trace else None
        with _naming(self.trace):
            trace = trace and self._chosen(trace)
            model = self._model(trace, None if matrix is None else matrix.shape)
            self._require(device, model, trace)
            batches = self._replayed(trace, model) if trace else self._generated(device.info, model)
        random = np.random.default_rng([seed, 2])
        batches = [self._typed(batch, random) for batch in batches]
        if matrix is None:
            tables = generate.random_tables(model, seed, self.threads or pool.thread_count(None))
        else:
            with _naming(self.table):
                tables = table_file.copies(matrix, model[0].format.dtype, len(model))
        rounds = [
            [batches[(first + each) % len(batches)] for each in range(count)]
            for first in range(0, len(batches), count)
        ]
        label = _SYNTHETIC.get((matrix is None, trace is None))
        metrics: dict[str, Any] = {"batches": len(batches), **({label: True} if label else {})}
        warnings = [_SHARED_INDICES] if len(batches) < count else []
        if tensor:
            metrics["tensor"] = tensor
        if trace:
            share = sum(len(each.indices) for each in batches) / len(trace.whole.indices)
            metrics.update(trace_share=share, batch=batches[0].size(len(model)))
            warnings += [_PART_REPLAYED.format(share, metrics["batch"])] * (share < 0.9)
        return Inputs(
            tables, rounds, Output(self.pooling, self.out_dtype, self.clip),
            len(rounds) if trace else 1, matrix, metrics, warnings,
        )  # fmt: skip

    def needed_bytes(self, info: DeviceInfo) -> int:
        """On the host, for a case that reads no trace or table."""
        return sum(self._sizes(info, self._model(None, None), None))

    def _chosen(self, trace: Trace) -> Trace:
        """Its tables that were asked for, folded into the rows that a model or the flag gives."""
        if self.subset or self.tables:
            chosen = traces.parse_subset(self.subset) if self.subset else range(self.tables or 0)
            trace = trace.subset(chosen)
        if len(self.entries) not in (0, trace.tables):
            raise InputError(
                f"it has {trace.tables} tables and {self.model} has {len(self.entries)}; "
                "choose as many with --subset"
            )
        entries = self.entries or [Entry()] * trace.tables
        return trace.folded([entry.rows or self.rows for entry in entries])

    def _model(self, trace: Trace | None, shape: tuple[int, ...] | None) -> list[Table]:
        """A model file's entry comes first, then a real table's shape, the flags and the trace."""
        count = trace.tables if trace else len(self.entries) or self.tables or 1
        recorded = trace.row_counts() if trace else [0] * count
        rows, dim = shape or (self.rows, self.dim)
        return [
            Table(
                RowFormat(entry.dtype or self.dtype or "", entry.dim or dim or 0),
                entry.rows or rows or needed,
                entry.bag or self.bag or (0, 0),
            )
            for entry, needed in zip(self.entries or [Entry()] * count, recorded, strict=True)
        ]

    def _replayed(self, trace: Trace, model: Sequence[Table]) -> list[Batch]:
        try:
            faults.check_indices(trace.whole, np.array([table.rows for table in model]))
        except InputError as error:
            raise InputError(f"{error}; --rows folds ids into a table") from error
        return trace.sliced(self.batch or trace.usual_size(), 2 * self.requests * self.nodes)

    def _generated(self, info: DeviceInfo, model: Sequence[Table]) -> list[Batch]:
        batches = generate.random_batches(
            model, self.batch or 1, self._batch_count(info, model), self.seed or 0,
            self.indices or "uniform", self.pruned, self.sorted,
        )  # fmt: skip
        return list(batches)

    def _typed(self, batch: Batch, random: np.random.Generator) -> Batch:
        count = len(batch.indices)
        if self.offset_dtype == "int32" and count >= 2**31:
            raise InputError(f"int32 offsets cannot count the {count} lookups of a batch")
        if self.weights != "none":
            batch = replace(batch, weights=generate.random_weights(count, self.weights, random))
        return replace(
            batch,
            indices=batch.indices.astype(self.index_dtype or batch.indices.dtype, copy=False),
            offsets=batch.offsets.astype(self.offset_dtype or batch.offsets.dtype, copy=False),
        )

    def _batch_count(self, info: DeviceInfo, model: Sequence[Table]) -> int:
        """Whole rounds, and enough that a row has left the cache before its batch returns."""
        held = sum(table.rows * table.format.row_bytes for table in model)
        wanted = min(3 * info.memory_footprint_bytes(self.threads or info.threads), 4 * held)
        read = (self.batch or 1) * sum(sum(t.bag) / 2 * t.format.row_bytes for t in model)
        read *= 1 - self.pruned
        count = self.requests * self.nodes
        most = _MAX_BATCHES["cpu" if info.backend == "cpu" else "gpu"] // count
        return count * max(2, min(most, int(wanted / read / count) + 1))

    def _sizes(self, info: DeviceInfo, model: Sequence[Table], trace: Trace | None) -> list[int]:
        """The bytes of the tables, of the batches with the probe's copy, and of the outputs."""
        size = self.batch or (trace.usual_size() if trace else 1)
        if trace:
            count = trace.batch_count(size, 2 * self.requests * self.nodes)
            lookups = len(trace.whole.indices) * size // trace.size
        else:
            count = self._batch_count(info, model)
            lookups = size * sum(table.bag[1] for table in model)
        rows = lookups if self.pooling == "none" else size * len(model)
        values = rows * sum(table.format.dim for table in model) // len(model)
        at_once = self.requests * self.nodes
        return [
            sum(table.rows * (table.format.row_bytes + 1) for table in model),
            (max(count, at_once) + 2) * (16 * lookups + 8 * size * len(model)),
            at_once * values * OUT_DTYPES[self.out_dtype].itemsize,
        ]

    def _require(self, device: Device, model: Sequence[Table], trace: Trace | None) -> None:
        sizes = self._sizes(device.info, model, trace)
        if not isinstance(device, Gpu):
            require_memory(sum(sizes), device.available_bytes(), "this case")
            return
        resident = sum(table.rows * gpu_tables.row_bytes(table.format) for table in model)
        device.require(resident + sum(sizes[1:]), sum(sizes), "this case")


@contextlib.contextmanager
def _naming(path: Path | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}" if path else str(error)) from error
