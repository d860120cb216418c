"""From a workload's planner and the common options to each device's list of cases."""

import itertools
import json
from dataclasses import dataclass, field

from roofmark.backends import discovery, host
from roofmark.core.case import Case, Planner, Target
from roofmark.core.device import DeviceInfo
from roofmark.core.errors import InputError

MAX_CASES = 2000
_DEFAULT_SHARE_OF_MEMORY = 0.7
_WORKER_BYTES = 300 << 20  # The worker's interpreter and compiler.


@dataclass(frozen=True)
class Selection:
    """The options that every workload shares. An empty list means the default."""

    devices: list[str] = field(default_factory=list)
    threads: list[int] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)


def plan(planner: Planner, selection: Selection) -> dict[DeviceInfo, list[Case]]:
    room_bytes = int((host.available_bytes() - _WORKER_BYTES) * _DEFAULT_SHARE_OF_MEMORY)
    return {
        info: _cases(planner, selection, info, room_bytes)
        for info in discovery.select(selection.devices)
    }


def _cases(planner: Planner, selection: Selection, info: DeviceInfo, room_bytes: int) -> list[Case]:
    planned = (
        case
        for threads in selection.threads or [info.threads]
        for seed in selection.seeds or [0]
        for case in planner(Target(info, threads, seed, room_bytes, bool(selection.threads)))
    )
    cases = list(itertools.islice(planned, MAX_CASES + 1))
    if len(cases) > MAX_CASES:
        raise InputError(f"this sweep has more than {MAX_CASES} cases; split it into several runs")
    # Sweeping a parameter that does not apply to a case repeats that case.
    distinct: dict[str, Case] = {}
    for case in cases:
        distinct.setdefault(json.dumps([case.workload, case.name, dict(case.params)]), case)
    return list(distinct.values())
