"""A whole run: every planned case in turn, with the run file replaced after each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from roofmark.core import runfile
from roofmark.core.case import Case
from roofmark.core.device import DeviceInfo
from roofmark.core.results import Result, Run
from roofmark.runner.environment import describe_environment
from roofmark.runner.execute import Job
from roofmark.runner.supervisor import Supervisor

DEFAULT_BUDGET_S = 0.5
PEAK_BUDGET_S = 0.15  # Probes are short and many.
DEFAULT_TIMEOUT_S = 300


@dataclass(frozen=True)
class Settings:
    peers: bool = False
    budget_s: float | None = None
    timeout_s: float | None = None
    path: Path | None = None


class Observer(Protocol):
    def started(self, case: Case) -> None: ...

    def compiling(self, active: bool) -> None: ...

    def finished(self, results: list[Result]) -> None: ...


class Session:
    """`run` and `input_errors` hold what has finished, even if `measure` is interrupted."""

    def __init__(self, plan: Mapping[DeviceInfo, Sequence[Case]], settings: Settings) -> None:
        if settings.path:
            runfile.check_writable(settings.path)
        self._replacing = bool(settings.path and settings.path.exists())
        self._plan = plan
        self._settings = settings
        self.run = Run(describe_environment(), list(plan))
        self.input_errors: list[str] = []

    def measure(self, observer: Observer) -> None:
        settings = self._settings
        timeout_s = settings.timeout_s or DEFAULT_TIMEOUT_S + 20 * (settings.budget_s or 0)
        for info, cases in self._plan.items():
            with Supervisor(info, timeout_s) as supervisor:
                for case in cases:
                    observer.started(case)
                    usual_s = PEAK_BUDGET_S if case.workload == "peak" else DEFAULT_BUDGET_S
                    job = Job(case, settings.budget_s or usual_s, settings.peers)
                    outcome = supervisor.run(job, observer.compiling)
                    self.run.results.extend(outcome.results)
                    if outcome.input_error:
                        self.input_errors.append(outcome.input_error)
                    if settings.path and self._worth_saving():
                        runfile.write(self.run, settings.path)
                    observer.finished([] if outcome.input_error else outcome.results)

    def only_bad_input(self) -> bool:
        return len(self.run.results) == len(self.input_errors)

    def anything_ran(self) -> bool:
        attempted = sum(result.status != "skipped" for result in self.run.results)
        return attempted > len(self.input_errors)

    def _worth_saving(self) -> bool:
        """A run with nothing to show must not replace an earlier run's file."""
        return self.anything_ran() or not (self._replacing or self.only_bad_input())
