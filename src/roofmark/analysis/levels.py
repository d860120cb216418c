"""The memory levels that a latency ladder shows, whatever the system claims."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from roofmark.core.results import Result

_SAME_LEVEL = 1.5  # A rung within this factor of a plateau's first latency belongs to it.


@dataclass(frozen=True)
class Level:
    up_to_bytes: int
    latency_s: float


def levels_found(results: Iterable[Result]) -> list[Level]:
    """Plateaus of two rungs or more. A lone rung lies between two levels."""
    rungs = sorted(
        (result.params["footprint"], result.median_s / result.items)
        for result in results
        if result.case == "ladder/latency" and result.median_s
    )
    plateaus: list[list[tuple[int, float]]] = []
    for size, latency_s in rungs:
        if not plateaus or latency_s > _SAME_LEVEL * plateaus[-1][0][1]:
            plateaus.append([])
        plateaus[-1].append((size, latency_s))
    return [
        Level(plateau[-1][0], statistics.median(latency_s for _, latency_s in plateau))
        for plateau in plateaus
        if len(plateau) > 1
    ]
