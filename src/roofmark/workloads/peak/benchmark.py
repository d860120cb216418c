"""Which probes `roofmark peak` runs on a CPU, and at which sizes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, NoReturn

from roofmark.core.case import Params, Problem, Target, Trial
from roofmark.core.device import Device
from roofmark.core.errors import CannotRunError
from roofmark.core.units import KIB
from roofmark.probes import compute, gather, latency, launch, stream

WIDTHS = (1, 2, 4, 8, 16)
GATHER_ROW_BYTES = (64, 128, 256, 512, 1024)
COMPUTE_TESTS = {
    "hp_compute": "fp16",
    "sp_compute": "fp32",
    "dp_compute": "fp64",
    "int_compute": "int32",
}
TESTS = ("global_bw", *COMPUTE_TESTS, "transfer_bw", "kernel_lat", "caches", "gather")


@dataclass(frozen=True)
class PeakCase:
    workload: ClassVar[str] = "peak"
    name: str
    params: Params
    probe: Callable[[Device], Trial] = field(repr=False)

    def prepare(self, device: Device) -> Problem:
        return Problem(lambda: self.probe(device))


def plan(target: Target, tests: Sequence[str] = TESTS, brief: bool = False) -> Iterator[PeakCase]:
    """`brief` keeps what heads the default run: the widest vectors, and one size a level."""
    teams = [target.threads] if target.threads_chosen else sorted({1, target.threads})
    for test in tests:
        if test == "transfer_bw" and not brief:
            reason = "a CPU has no separate memory to transfer to"
            yield PeakCase("transfer", {}, partial(_unsupported, reason))
        elif test == "caches":
            yield from _ladder(target, teams, brief)
        for threads in teams:
            if test in COMPUTE_TESTS:
                yield from _compute(target, COMPUTE_TESTS[test], threads, brief)
            elif test == "global_bw":
                yield from _bandwidth(target, threads, brief)
            elif test == "gather":
                yield from _gather(target, threads, brief)
            elif test == "kernel_lat":
                probe = partial(launch.prepare, threads=threads)
                yield PeakCase("launch/dispatch", {"threads": threads}, probe)


def _compute(target: Target, dtype: str, threads: int, brief: bool) -> Iterator[PeakCase]:
    native = compute.native_width(dtype)
    for width in [native] if brief or not compute.supported(dtype) else sorted({*WIDTHS, native}):
        probe = partial(
            compute.prepare, dtype=dtype, width=width, threads=threads, seed=target.seed
        )
        yield PeakCase(f"compute/{dtype}", {"width": width, "threads": threads}, probe)


def _bandwidth(target: Target, threads: int, brief: bool) -> Iterator[PeakCase]:
    native = compute.native_width("fp32")
    footprints = _level_footprints(target, threads)
    variants = [(mix, size, native) for size in footprints for mix in stream.MIXES]
    if not brief:
        variants += [("read", footprints[-1], width) for width in WIDTHS if width != native]
    for mix, size, width in variants:
        probe = partial(
            stream.prepare, mix=mix, footprint_bytes=size, threads=threads, seed=target.seed,
            width=width,
        )  # fmt: skip
        params = _place(target, size, threads) | {"width": width, "threads": threads}
        yield PeakCase(f"bandwidth/{mix}", params, probe)


def _ladder(target: Target, teams: list[int], brief: bool) -> Iterator[PeakCase]:
    for size in _level_footprints(target, 1) if brief else _rungs(target, 1):
        probe = partial(latency.prepare, footprint_bytes=size, seed=target.seed)
        yield PeakCase("ladder/latency", _place(target, size, 1), probe)
    for threads in [] if brief else teams:
        for size in _rungs(target, threads):
            probe = partial(
                stream.prepare, mix="read", footprint_bytes=size, threads=threads, seed=target.seed
            )
            params = _place(target, size, threads) | {"threads": threads}
            yield PeakCase("ladder/read", params, probe)


def _gather(target: Target, threads: int, brief: bool) -> Iterator[PeakCase]:
    size = _memory_footprint(target, threads)
    for row_bytes in GATHER_ROW_BYTES[:1] if brief else GATHER_ROW_BYTES:
        probe = partial(
            gather.prepare_uniform, row_bytes=row_bytes, footprint_bytes=size, threads=threads,
            seed=target.seed,
        )  # fmt: skip
        params = _place(target, size, threads) | {"row_bytes": row_bytes, "threads": threads}
        yield PeakCase("gather", params, probe)


def _level_footprints(target: Target, threads: int) -> list[int]:
    """A size well inside each cache and well past the one before, then one for memory."""
    sizes, inner = [], 0
    for cache in target.info.caches:
        capacity = cache.capacity_bytes(threads)
        if capacity > inner:
            # Other cores and other tenants share the last level, so stay far inside that one.
            share = 16 if cache is target.info.caches[-1] else 2
            sizes.append(max(capacity // share, min(4 * inner, (inner + capacity) // 2)))
            inner = capacity
    return [*sizes, _memory_footprint(target, threads)]


def _rungs(target: Target, threads: int) -> list[int]:
    top = _memory_footprint(target, threads)
    sizes = (4 * KIB << rung for rung in range(top.bit_length()))
    return [*(size for size in sizes if KIB * threads <= size < top), top]


def _memory_footprint(target: Target, threads: int) -> int:
    size = stream.memory_footprint_bytes(target.info, threads)
    return target.shrink(size, lambda size: size * 5 // 4)


def _place(target: Target, size: int, threads: int) -> dict[str, str | int]:
    return {"level": target.info.level(size, threads), "footprint": size}


def _unsupported(reason: str, device: Device) -> NoReturn:
    raise CannotRunError(reason)
