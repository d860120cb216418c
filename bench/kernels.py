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
from roofmark.core.units import format_seconds
from roofmark.report import labels

BUDGET = "1.5s"


def elementwise() -> Iterator[Row]:
    sweeps = ["--layout", "contiguous,transposed,broadcast,sliced"], ["--dtype", "float16"]
    for sweep in sweeps:
        for ours, peers in _cases(
            "elementwise", "--alpha", "1.5", *sweep, threads=[_all_threads()]
        ):
            over_pytorch = peers["pytorch"].median_s / ours.median_s
            over_best = min(peer.median_s for peer in peers.values()) / ours.median_s
            targets = {
                ("float32", "contiguous"): [
                    verdict("90% of roof", ours.roof.fraction >= 0.9),
                    verdict("1.3x PyTorch", over_pytorch >= 1.3),
                ],
                ("float32", "transposed"): [verdict("4x PyTorch", over_pytorch >= 4)],
            }.get((ours.params["dtype"], ours.params["layout"]))
            target = "; ".join(targets or [verdict("1.2x the best", over_best >= 1.2)])
            yield _row(ours, peers, "shape", "dtype", "layout") | {"Target": target}
    for ours, peers in _cases("elementwise", "--alpha", "1.5", "--shape", "1000", threads=[1]):
        figure = {"roofmark": format_seconds(ours.median_s)}
        target = {"Target": verdict("under 10 us", ours.median_s < 10e-6)}
        yield _row(ours, peers, "shape", "dtype", "layout") | figure | target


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


def _cases(
    *arguments: str, threads: list[int] | None = None
) -> Iterator[tuple[Result, dict[str, Result]]]:
    """Our result for each case, with the peers that could run it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        options = [
            "--peers",
            "--threads",
            ",".join(map(str, threads or [1, _all_threads()])),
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
