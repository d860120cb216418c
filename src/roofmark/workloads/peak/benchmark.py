"""Which probes `roofmark peak` runs."""

from collections.abc import Iterator, Sequence

from roofmark.core.case import Case, Target
from roofmark.workloads.peak import cpu, gpu
from roofmark.workloads.peak.cases import TESTS


def plan(target: Target, tests: Sequence[str] = TESTS, brief: bool = False) -> Iterator[Case]:
    """`brief` keeps what heads the default run: the device's own width, and few sizes."""
    return (cpu.plan if target.info.backend == "cpu" else gpu.plan)(target, tests, brief)
