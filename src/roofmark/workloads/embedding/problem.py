"""From a case's inputs to its work, its implementations and the bounds on them."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.backends.gpu.device import Gpu
from roofmark.core.case import Metrics, Problem, Timer, Trial, Work
from roofmark.core.device import Device
from roofmark.probes import bounds, rows
from roofmark.probes.cpu import gather
from roofmark.probes.gpu import touch
from roofmark.probes.rows import Reads
from roofmark.workloads.embedding import batches, gpu_tables, on_cpu, peers, trials
from roofmark.workloads.embedding.inputs import Inputs
from roofmark.workloads.embedding.request import OUT_DTYPES, Batch
from roofmark.workloads.embedding.tables import Group

IN_CACHE = (
    "The rows that these lookups read fit in cache, wholly or in part, so this is not a memory "
    "rate. More tables, a larger batch or a larger dim would run from memory."
)
_SAMPLED_LOOKUPS = 1 << 20  # The share of distinct rows comes from about this many.


def build(device: Device, inputs: Inputs, threads: int, requests: int, seed: int) -> Problem:
    tables = inputs.tables
    reads = read_rows(inputs)
    work = count_work(inputs, reads)
    parts = on_cpu.parts_for(work.items, len(inputs.rounds[0][0].offsets), threads)
    metrics = _metrics(device, inputs, reads, threads)
    probe: Callable[[], Trial]
    if isinstance(device, Gpu):
        held = gpu_tables.resident(device, tables)
        metrics["table_bytes"] = held.storage.size_bytes
        probe = functools.partial(
            touch.prepare, device, held.storage, held.placements, reads, inputs.cycle
        )
    else:
        probe = functools.partial(gather.prepare, device, reads, parts, inputs.cycle)
    limits = [
        bounds.gather_bound(probe),
        bounds.compute_bound(device, "fp32", threads, seed),
        bounds.launch_bound(device, parts),
    ]
    if 2 * work.bytes_written > work.bytes_read:  # Short bags: writing may outlast the gather.
        written = Work(bytes_written=work.bytes_written)
        writing = bounds.bandwidth_bound(device, written, work.bytes_written, threads, seed)
        limits.append(replace(writing, floor_s=_writing_floor_s))
    return Problem(
        ours=lambda: trials.ours(device, inputs, work, threads, requests),
        peers={
            name: functools.partial(trials.peer, library, device, inputs, work, threads)
            for name, library in peers.LIBRARIES.items()
            if device.info.backend in ("cpu", "cuda")
        },
        bounds=limits,
        metrics=metrics,
        warnings=warnings(device, inputs, metrics["footprint_bytes"], threads),
        latency=host_timer(device),
    )


def host_timer(device: Device) -> Timer:
    """What a caller waits for: on a GPU, the launch and the wait as well as the kernel."""
    return device.host_time if isinstance(device, Gpu) else device.time


def warnings(device: Device, inputs: Inputs, footprint_bytes: int, threads: int) -> list[str]:
    """Generated tables that were asked to be small are known to be in cache."""
    least_bytes = device.info.memory_footprint_bytes(threads)
    small = inputs.metrics.get("synthetic") and inputs.tables.nbytes < least_bytes
    return [*inputs.warnings, *[IN_CACHE] * (footprint_bytes < least_bytes and not small)]


def footprint(reads: list[Reads]) -> int:
    """The bytes of the distinct rows that all rounds read."""
    size_bytes = 0
    for each in reads:
        seen = np.zeros(len(each.matrix), bool)
        for numbers in each.batches:
            seen[numbers] = True
        size_bytes += int(np.count_nonzero(seen)) * each.matrix.shape[1]
    return size_bytes


def read_rows(inputs: Inputs) -> list[Reads]:
    """For each row format, the rows that each round reads."""
    return [
        Reads(group.matrix, [_rows_of(inputs, group, *each) for each in inputs.rounds])
        for group in inputs.tables._groups
    ]


def count_work(inputs: Inputs, reads: list[Reads]) -> Work:
    """Of the mean round."""
    tables, output, count = inputs.tables, inputs.output, len(inputs.rounds)
    every = [batch for each in inputs.rounds for batch in each]
    vectors = sum(each.nbytes for b in every for each in vars(b).values() if each is not None)
    values = sum(int(np.prod(output.shape(tables, batch))) for batch in every)
    weighted = every[0].weights is not None
    flops = sum(
        sum(map(len, each.batches)) * group.format.dim * (1 + (group.format.quantized or weighted))
        for group, each in zip(tables._groups, reads, strict=True)
    )
    return Work(
        bytes_read=rows.work(reads).bytes_read + round(vectors / count),
        bytes_written=round(values * OUT_DTYPES[output.dtype].itemsize / count),
        flops=round(flops / count),
        items=round(sum(len(batch.indices) for batch in every) / count),
    )


def _writing_floor_s(work: Work, probe: Work, probe_s: float) -> float:
    """By each implementation's own output, since a peer's may be narrower."""
    return probe_s * work.bytes_written / probe.bytes_written


def _rows_of(inputs: Inputs, group: Group, *some: Batch) -> NDArray[Any]:
    numbers = np.concatenate([batches.renumbered(b, inputs.tables, group).indices for b in some])
    return numbers if numbers.min(initial=0) >= 0 else numbers[numbers >= 0]


def _metrics(device: Device, inputs: Inputs, reads: list[Reads], threads: int) -> dict[str, Any]:
    footprint_bytes = footprint(reads)
    return {
        "level": device.info.level(footprint_bytes, threads),
        "footprint_bytes": footprint_bytes,
        "table_bytes": inputs.tables.nbytes,
        **_distinct_share(inputs),
        **inputs.metrics,
    }


def _distinct_share(inputs: Inputs) -> Metrics:
    """Within one batch, the distinct rows as a share of the rows read."""
    distinct = read = 0
    for batch, *_ in inputs.rounds[:256]:
        for group in inputs.tables._groups:
            numbers = np.sort(_rows_of(inputs, group, batch))
            distinct += int(np.count_nonzero(np.diff(numbers, prepend=-1)))
            read += len(numbers)
        if read > _SAMPLED_LOOKUPS:
            break
    return {"distinct_share": distinct / read if read else None}
