"""A workload beside its peers, sampled in alternation by `roofmark --peers`."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import roofmark
from bench.tables import Row
from roofmark import Result
from roofmark.core.case import OURS
from roofmark.report import labels

BUDGET = "1.5s"


def all_threads() -> int:
    return roofmark.devices()[0].threads


def cases(
    *arguments: str, threads: list[int] | None = None
) -> Iterator[tuple[Result, dict[str, Result]]]:
    """Our result for each case, with the peers that could run it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        options = [
            "--peers",
            "--threads",
            ",".join(map(str, threads or [1, all_threads()])),
            "--device",
            "cpu",
            "--budget",
            BUDGET,
            "--json",
            path,
        ]
        command = [sys.executable, "-m", "roofmark", *arguments, *options]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        results = roofmark.load(path).results
    for _, group in itertools.groupby(results, lambda r: (r.device, r.case, r.params)):
        measured = {result.implementation: result for result in group if result.status == "ok"}
        yield measured.pop(OURS), measured


def row(ours: Result, peers: dict[str, Result], *params: str) -> Row:
    cells = {
        "Case": f"{ours.case}, {labels.params({name: ours.params[name] for name in params})}",
        "roofmark": labels.rate(ours),
    }
    if ours.roof.kind == "limit":
        cells["Share of roof"] = f"{ours.roof.fraction:.0%}"
    return cells | {
        f"vs {name}": f"{peer.median_s / ours.median_s:.2f}x" for name, peer in peers.items()
    }
