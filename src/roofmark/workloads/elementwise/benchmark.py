"""Elementwise cases."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from roofmark.backends.cpu import fill, memory, pool
from roofmark.backends.cpu.pytorch import on_threads
from roofmark.core.case import Params, Problem, Target, Trial, Work
from roofmark.core.device import Device, require_memory
from roofmark.core.verify import blocks, expect
from roofmark.probes import bounds
from roofmark.workloads.elementwise import api

OPERATIONS, DTYPES, LAYOUTS = ("add",), ("float32",), ("contiguous",)


@dataclass(frozen=True)
class ElementwiseCase:
    workload: ClassVar[str] = "elementwise"
    name: ClassVar[str] = "add"
    shape: tuple[int, ...]
    alpha: float
    threads: int
    seed: int

    @property
    def params(self) -> Params:
        return {
            "shape": "x".join(map(str, self.shape)), "dtype": "float32", "layout": "contiguous",
            "alpha": self.alpha, "threads": self.threads, "seed": self.seed,
        }  # fmt: skip

    def prepare(self, device: Device) -> Problem:
        count, threads, alpha = math.prod(self.shape), self.threads, self.alpha
        require_memory(12 * count, device.available_bytes(), "this shape")
        a, b, out = (fill.random(count, np.float32, (self.seed, n), threads) for n in range(3))
        work = Work(8 * count, 4 * count, 2 * count, count)

        def check(output: Any, turn: int) -> None:
            for block in blocks(count):
                scaled = np.float32(alpha) * b[block]
                tolerance = np.finfo("f4").eps * (abs(a[block]) + 2 * abs(scaled))
                expect(output[block], a[block] + scaled, tolerance, first=block.start)

        def trial(call: Callable[[int], object]) -> Trial:
            return Trial(call, lambda: memory.poison(out), lambda: out, check, work)

        def pytorch() -> Trial:
            import torch

            x, y, z = map(torch.from_numpy, (a, b, out))
            return trial(on_threads(threads, lambda turn: torch.add(x, y, alpha=alpha, out=z)))

        return Problem(
            lambda: trial(lambda turn: api.add(a, b, alpha, out, threads=threads)),
            {"pytorch": pytorch},
            [
                bounds.bandwidth_bound(device, work, 12 * count, threads, self.seed),
                bounds.compute_bound(device, "fp32", threads, self.seed),
                bounds.launch_bound(device, pool.parts_for(count, api.GRAIN, threads)),
            ],
            {"level": device.info.level(12 * count, threads), "footprint_bytes": 12 * count},
        )


@dataclass(frozen=True)
class Sweep:
    """The command's lists of values. An empty one means the default."""

    op: Sequence[str] = ()
    shape: Sequence[tuple[int, ...]] = ()
    dtype: Sequence[str] = ()
    layout: Sequence[str] = ()
    alpha: Sequence[float] = ()

    def __call__(self, target: Target) -> Iterator[ElementwiseCase]:
        rows = 8192
        while 12 * rows * 8192 < target.info.memory_footprint_bytes(target.threads):
            rows *= 2
        usual = target.shrink(rows, lambda rows: 24 * rows * 8192), 8192
        for shape, alpha in itertools.product(self.shape or [usual], self.alpha or [1.0]):
            yield ElementwiseCase(shape, alpha, target.threads, target.seed)
