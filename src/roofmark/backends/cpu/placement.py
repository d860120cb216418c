"""Keeping helper threads off their caller's CPU.

Linux may wake a thread on the CPU of the thread that woke it, and two threads that take turns to
sleep there give the load balancer nothing to move: they then run at the speed of one.
Taking that one CPU out of the helpers' affinity prevents it. The caller's own affinity is never
changed, and the helpers may use any other CPU, so programs that run side by side still spread.
"""

import contextlib
import ctypes
import os
import sys

_current_cpu = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else None


class Helpers:
    """Threads that work alongside their caller, by native id."""

    def __init__(self) -> None:
        self._ids: set[int] = set()
        self._arranged_for: tuple[int, int] | None = None

    def add(self, *thread_ids: int) -> None:
        self._ids.update(thread_ids)
        self._arranged_for = None

    def step_aside(self, team_size: int) -> None:
        """Call before waking them. It makes system calls only if the caller has moved."""
        if _current_cpu is None or self._arranged_for == (now := (_current_cpu(), team_size)):
            return
        self._arranged_for = now
        cpus = os.sched_getaffinity(0)
        if 1 < team_size <= len(cpus):
            cpus.discard(now[0])
        elif len(cpus) == 1:
            cpus = os.sched_getaffinity(os.getpid())  # A pinned caller says nothing of the rest.
        for thread_id in self._ids:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(thread_id, cpus)
