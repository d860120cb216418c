"""Each workload beside its peers, sampled in alternation by `roofmark --peers`."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import roofmark
from bench.tables import Row, verdict
from roofmark import Result
from roofmark.core.case import OURS
from roofmark.report import labels

BUDGET = "2s"


def elementwise() -> Iterator[Row]:
    for ours, peers in _cases("elementwise", "--alpha", "1.5"):
        row = _row(ours, peers, "shape", "threads")
        if ours.params["threads"] == _all_threads():
            ratio = peers["pytorch"].median_s / ours.median_s
            row["Target"] = "; ".join(
                [
                    verdict("90% of roof", ours.roof.fraction >= 0.9),
                    verdict("1.3x PyTorch", ratio >= 1.3),
                ]
            )
        yield row


def embedding() -> Iterator[Row]:
    for ours, peers in _cases("embedding", "--dim", "64,128"):
        yield _row(ours, peers, "dtype", "dim", "threads")


def sparse() -> Iterator[Row]:
    for ours, peers in _cases("sparse"):
        yield _row(ours, peers, "tensor", "threads")


def compression() -> Iterator[Row]:
    for ours, peers in _cases("compress", "--chunk-size", "4KiB,64KiB"):
        yield _row(ours, peers, "chunk_size", "threads") | {"Library": ours.metrics["library"]}


def _all_threads() -> int:
    return roofmark.devices()[0].threads


def _cases(*arguments: str) -> Iterator[tuple[Result, dict[str, Result]]]:
    """Our result for each case, with the peers that could run it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        options = [
            "--peers",
            "--threads",
            f"1,{_all_threads()}",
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


def _row(ours: Result, peers: dict[str, Result], *params: str) -> Row:
    row = {
        "Case": f"{ours.case}, {labels.params({name: ours.params[name] for name in params})}",
        "roofmark": labels.rate(ours),
    }
    if ours.roof.kind == "limit":
        row["Share of roof"] = f"{ours.roof.fraction:.0%}"
    return row | {
        f"vs {name}": f"{peer.median_s / ours.median_s:.2f}x" for name, peer in peers.items()
    }
