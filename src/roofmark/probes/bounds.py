"""The bounds that a workload can declare, each with its probe and its floor."""

from collections.abc import Sequence

from roofmark.core.case import Bound, RoofKind, Work
from roofmark.core.device import Device
from roofmark.probes import compute, gather, launch, stream


def compute_bound(device: Device, dtype: str, threads: int, seed: int) -> Bound:
    return Bound(
        f"compute/{dtype}",
        lambda: compute.prepare(device, dtype, compute.native_width(dtype), threads, seed),
        lambda work, probe, probe_s: probe_s * work.flops / probe.flops,
    )


def bandwidth_bound(
    device: Device,
    work: Work,
    footprint_bytes: int,
    threads: int,
    seed: int,
    kind: RoofKind = "limit",
) -> Bound:
    """Streaming at the case's footprint, in the mix nearest to the case's own."""
    mix = stream.nearest_mix(work.bytes_read, work.bytes_written)
    # Far past the caches, a larger footprint costs memory and changes nothing.
    probed_bytes = min(footprint_bytes, 2 * stream.memory_footprint_bytes(device.info, threads))
    return Bound(
        f"bandwidth/{mix}",
        lambda: stream.prepare(device, mix, probed_bytes, threads, seed, may_bypass_cache=True),
        lambda work, probe, probe_s: probe_s * _moved_bytes(work) / _moved_bytes(probe),
        kind,
    )


def gather_bound(
    device: Device, rows: gather.Rows, batches: Sequence[gather.Lookups], threads: int
) -> Bound:
    return Bound("gather", lambda: gather.prepare(device, rows, batches, threads), _one_call)


def launch_bound(device: Device, parts: int) -> Bound:
    return Bound("launch", lambda: launch.prepare(device, parts), _one_call)


def _one_call(work: Work, probe: Work, probe_s: float) -> float:
    return probe_s


def _moved_bytes(work: Work) -> int:
    return work.bytes_read + work.bytes_written
