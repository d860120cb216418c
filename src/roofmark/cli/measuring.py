"""What every measuring command shares: its common options, the run itself, and the exit status."""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from roofmark.cli.options import Values, integer, option, single, sweep
from roofmark.core import runfile
from roofmark.core.case import OURS, Planner
from roofmark.core.errors import InputError
from roofmark.core.units import parse_seconds

if TYPE_CHECKING:
    from roofmark.runner.session import Session

INTERRUPTED = 130
_OVERSUBSCRIBED = (
    "--threads is above the {} CPUs that may be used, so roofs and shares will be off."
)
JsonOption = Annotated[
    str | None, option("PATH", "Write the run file. With -, print only it on stdout.", "--json")
]


def measuring(command: Callable[..., Planner]) -> Callable[..., None]:
    """Turn a function from a workload's own options to its planner into a whole command.

    The function may also name a common option, to be told its value.
    """
    _, *common = inspect.signature(_measure).parameters.values()
    asked = inspect.signature(command).parameters
    own = {name: each for name, each in asked.items() if name not in {c.name for c in common}}

    @functools.wraps(command)
    def whole(**arguments: Any) -> None:
        planner = command(**{name: arguments[name] for name in asked})
        _measure(planner, **{each.name: arguments[each.name] for each in common})

    whole.__signature__ = inspect.Signature([*own.values(), *common])  # type: ignore[attr-defined]
    whole.__annotations__ = {each.name: each.annotation for each in (*own.values(), *common)}
    return whole


def _measure(
    planner: Planner,
    device: Annotated[
        Values, option("ID", "From `roofmark devices`, or all. Default: the first GPU, else cpu.")
    ] = None,
    threads: Annotated[Values, option("N", "CPU threads. Default: all that it may use.")] = None,
    seed: Annotated[Values, option("N", "Seed of the generated inputs. Default: 0.")] = None,
    peers: Annotated[bool, typer.Option("--peers", help="Time other libraries too.")] = False,
    budget: Annotated[
        str | None,
        option("TIME", "Sampling time for each row. Default: 0.5s, or 0.15s for a roof."),
    ] = None,
    timeout: Annotated[
        str | None, option("TIME", "Deadline for a case, compilation apart. Default: 300s.")
    ] = None,
    json: JsonOption = None,
) -> None:
    from roofmark.analysis import frontier
    from roofmark.backends import discovery, host
    from roofmark.backends.cpu.pool import MAX_THREADS
    from roofmark.cli.progress import Progress
    from roofmark.report import terminal
    from roofmark.runner.plan import Selection, plan
    from roofmark.runner.session import Session, Settings

    selection = Selection(
        devices=sweep("--device", device, str.lower),
        threads=sweep("--threads", threads, integer(1, MAX_THREADS)),
        seeds=sweep("--seed", seed, integer(0, 2**63 - 1)),
        run_file=None if json is None or json == "-" else Path(json),
    )
    settings = Settings(
        peers=peers,
        budget_s=None if budget is None else single("--budget", budget, parse_seconds),
        timeout_s=None if timeout is None else single("--timeout", timeout, parse_seconds),
        path=selection.run_file,
    )
    cases = plan(planner, selection)
    if max(selection.threads, default=0) > host.default_threads():
        terminal.print_notices([_OVERSUBSCRIBED.format(host.default_threads())])
    if not selection.devices or "all" in selection.devices:
        terminal.print_notices(discovery.inventory().warnings())
    session = Session(cases, settings)
    interrupted = False
    try:
        with Progress(sum(map(len, cases.values()))) as progress:
            session.measure(progress)
    except KeyboardInterrupt:
        interrupted = True
    finally:
        if frontier.mark(session.run.results) and settings.path:
            runfile.write(session.run, settings.path)
        _show(session, as_json=json == "-")
    if interrupted:
        print("roofmark: interrupted; the rows that had finished are kept", file=sys.stderr)
        raise typer.Exit(INTERRUPTED)
    raise typer.Exit(_status(session))


def _show(session: "Session", as_json: bool) -> None:
    from roofmark.report import terminal

    if as_json and not session.only_bad_input():
        sys.stdout.write(runfile.dumps(session.run))
    elif session.anything_ran():
        terminal.print_run(session.run)
    terminal.print_warnings(session.run)


def _status(session: "Session") -> int:
    results = session.run.results
    if session.input_errors:
        raise InputError("; ".join(dict.fromkeys(session.input_errors)))
    if not session.anything_ran():
        reason = next(result.reason for result in results if result.implementation == OURS)
        raise InputError(f"nothing could run: {reason}")
    return int(any(result.status == "failed" for result in results))
