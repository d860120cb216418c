"""The parent's side of a worker: deadlines, restarts, and whom to blame for a crash."""

import ctypes
import multiprocessing
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Any, Self

from roofmark.core import progress
from roofmark.core.case import OURS
from roofmark.core.device import DeviceInfo
from roofmark.core.results import Result, blank_result
from roofmark.runner import worker
from roofmark.runner.execute import PROBE, SETUP, Job

# The deadline leaves out starting and compiling, but neither may take for ever.
_STOPPED_CLOCK_LIMIT_S = 600
_LONGEST_POLL_S = 3600


@dataclass(frozen=True)
class Outcome:
    results: list[Result]
    input_error: str | None = None


class Supervisor:
    """Runs jobs on one device, in a worker that is replaced after any failure."""

    def __init__(self, info: DeviceInfo, timeout_s: float) -> None:
        self._info = info
        self._timeout_s = timeout_s
        # A forked worker would inherit driver state and locks.
        self._context = multiprocessing.get_context("spawn")
        self._stage: Any = self._context.RawArray(ctypes.c_char, worker.STAGE_BYTES)
        self._process: Any = None
        self._connection: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._stop()

    def run(self, job: Job, on_compile: Callable[[bool], None] = lambda active: None) -> Outcome:
        """If one implementation takes the worker down, the others run again without it."""
        failures: list[Result] = []
        while True:
            reply = self._attempt(job, on_compile)
            if isinstance(reply, worker.Finished):
                if any(result.status == "failed" for result in reply.results):
                    self._stop()
                return _outcome(reply.results + failures)
            stage = self._stage.value.decode()
            self._stop()
            shared = stage in (SETUP, PROBE)
            blamed = OURS if shared else stage
            reason = f"{reply.reason} {stage}" if shared and not reply.bad_input else reply.reason
            if blamed not in job.excluded:
                failures.append(blank_result(job.case, self._info.id, blamed, "failed", reason))
            if shared or reply.bad_input or not job.peers:
                return _outcome(failures, reason if reply.bad_input else None)
            job = replace(job, excluded=job.excluded | {blamed})

    def _attempt(
        self, job: Job, on_compile: Callable[[bool], None]
    ) -> worker.Finished | worker.Broke:
        self._stage.value = SETUP.encode()
        if self._process is None:
            self._start()
        left_s, running = self._timeout_s, False
        try:
            self._connection.send(job)
            while left_s > 0:
                started = time.monotonic()
                wait_s = min(left_s, _LONGEST_POLL_S) if running else _STOPPED_CLOCK_LIMIT_S
                ready = self._connection.poll(wait_s)
                if running:
                    left_s -= time.monotonic() - started
                elif not ready:
                    return worker.Broke(f"still starting or compiling after {wait_s:g} s")
                if ready:
                    message = self._connection.recv()
                    if isinstance(message, worker.Finished | worker.Broke):
                        return message
                    if isinstance(message, worker.Note):
                        progress.observer.get()(message.text)
                    else:
                        running = message.running
                        on_compile(not running)
        except (EOFError, ConnectionError):
            self._process.join(5)
            return worker.Broke(_cause_of_death(self._process.exitcode))
        return worker.Broke(f"timed out after {self._timeout_s:g} s; raise --timeout if it is slow")

    def _start(self) -> None:
        self._connection, theirs = self._context.Pipe()
        process = self._context.Process(
            target=worker.serve, args=(self._info, theirs, self._stage), daemon=True
        )
        process.start()
        self._process = process
        theirs.close()

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join(10)
            self._connection.close()
            self._process = None


def _outcome(results: list[Result], input_error: str | None = None) -> Outcome:
    return Outcome(sorted(results, key=lambda row: row.implementation != OURS), input_error)


def _cause_of_death(exit_code: int | None) -> str:
    if exit_code is None or exit_code >= 0:
        return f"the worker crashed with exit status {exit_code}"
    name = next((each.name for each in signal.Signals if each == -exit_code), f"{-exit_code}")
    hint = ", perhaps for want of memory" if name == "SIGKILL" else ""
    return f"the worker crashed with signal {name}{hint}"
